#pragma once

#include <weft/schedules/rules/view.h>

namespace weft::rules {

/// The arithmetic of a formula, leaving out that of indices. Cases of a `select` count for their mean.
double count_operations(const Formula& formula);

/// The part of that which makes the factors of a sum of products, by the loops that it depends on.
std::vector<FactorWork> count_factor_work(const Formula& formula, const std::vector<Axis>& variables);

/// The operations of transcendental functions that each wait for the one before.
double longest_chain(const Formula& formula);

}  // namespace weft::rules
