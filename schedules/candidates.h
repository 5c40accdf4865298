#pragma once

#include <weft/schedules/auto_schedule.h>

#include <functional>
#include <string>
#include <vector>

namespace weft {

/// One way to settle a decision of the automatic rules.
struct Option {
  std::string description;
  double seconds;                ///< predicted, for the stages that the decision concerns
  std::vector<double> features;  ///< the option's own numbers (tile sizes and so on), as many for each of a decision
};

/// Picks one of a decision's options, which are sorted by predicted time. Later decisions depend on earlier picks.
using Chooser = std::function<size_t(const std::string& decision, const std::vector<Option>& options)>;

struct Candidate {
  Schedule schedule;
  double predicted_seconds;
};

/// The automatic rules with `choose` making their decisions. Always picking 0 gives `auto_schedule`.
Candidate auto_candidate(const std::vector<Tensor>& outputs, const AutoScheduleOptions& options, const Chooser& choose);

}  // namespace weft
