#pragma once

#include <weft/schedules/candidates.h>
#include <weft/schedules/rules/group.h>

/// The automatic rules for GPUs. They share the views and groups of the CPU's, and make each root stage one kernel.
/// Their numbers come from NVIDIA's published figures. None has been fitted to timings.
namespace weft::rules::gpu {

/// Picks one of a stage's plans, which are sorted by predicted time.
using PlanChooser = std::function<size_t(int stage, const std::vector<Option>& plans)>;

/// Schedules all stages.
void schedule_kernels(Schedule& schedule, const AutoScheduleOptions& options, const PlanChooser& choose);

// Each of these schedules a group whose root has an element for each of its anchor's, or returns false and changes
// nothing.

/// Both operands pass through shared memory, and each thread has a tile of the result in registers.
bool schedule_contraction(Scope& scope, const Group& group, const PlanChooser& choose);

/// The threads of a warp share the terms of one result.
bool schedule_rows(Scope& scope, const Group& group);

/// A block copies what its box of results needs to shared memory. This serves windows, strides and transpositions.
bool schedule_boxes(Scope& scope, const Group& group, const PlanChooser& choose);

void schedule_scan(Scope& scope, int id);
void schedule_scatter(Scope& scope, int id);

}  // namespace weft::rules::gpu
