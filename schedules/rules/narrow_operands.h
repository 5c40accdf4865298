#pragma once

#include <weft/schedules/rules/scope.h>

namespace weft::rules {

// Rules for sums of products whose operands are narrower than their arithmetic.

/// Has an integer sum take its terms from words, in the form that the target has an instruction for.
void take_terms_in_words(Scope& scope, int id);

/// Inlines the words that lie in memory as they are needed, or are used once.
void inline_words(Scope& scope);

/// Widens a contraction's weights in registers, instead of storing them wide at `bind`, where that costs less.
void keep_weights_narrow(Scope& scope, int id);

/// Where groups of weights each have a scale, sums each group first. This rounds differently.
void hoist_scales_of_groups(Scope& scope, int id);

}  // namespace weft::rules
