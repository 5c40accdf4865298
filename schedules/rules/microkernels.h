#pragma once

#include <weft/schedules/rules/plans.h>

namespace weft::rules {

/// The few best ways to compute a tile of the group's core, of as many kinds as there are.
std::vector<Microkernel> best_microkernels(const Scope& scope, const Group& group, size_t most_of_a_kind);

/// The cycles for one vector of a stage that is no anchor, without its memory traffic.
double vector_cycles(const View& view, bool transposes);

}  // namespace weft::rules
