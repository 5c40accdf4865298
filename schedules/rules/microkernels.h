#pragma once

#include <weft/schedules/rules/plans.h>

namespace weft::rules {

/// The few best ways to compute a tile of the group's core, of as many kinds as there are.
std::vector<Microkernel> best_microkernels(const Scope& scope, const Group& group, size_t most_of_a_kind);

/// How many terms a tile takes at a time: all, unless a held panel must be cut to fit the first cache level.
int64_t terms_at_a_time(const View& core, const Microkernel& kernel, const Target& target);

/// Into how many parts that cuts the terms.
double term_parts(const View& core, const Microkernel& kernel, const Target& target);

}  // namespace weft::rules
