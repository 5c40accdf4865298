#pragma once

#include <weft/runtime/target.h>
#include <weft/schedules/schedule.h>

#include <vector>

namespace weft {

struct AutoScheduleOptions {
  Target target = Target::host();
  bool inexact = true;  ///< allow alternatives that round differently or spread NaN
};

/// A schedule chosen by structural rules and an analytic cost model. Nothing is measured.
Schedule auto_schedule(const std::vector<Tensor>& outputs, const AutoScheduleOptions& options = {});

}  // namespace weft
