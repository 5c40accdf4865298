#pragma once

#include <weft/schedules/auto_schedule.h>
#include <weft/schedules/option.h>

#include <vector>

namespace weft {

struct Candidate {
  Schedule schedule;
  double predicted_seconds;
};

/// The automatic rules with `choose` making their decisions. Always picking 0 gives `auto_schedule`.
Candidate auto_candidate(const std::vector<Tensor>& outputs, const AutoScheduleOptions& options, const Chooser& choose);

}  // namespace weft
