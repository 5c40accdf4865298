#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weft {

/// One way to settle a decision about a schedule.
struct Option {
  std::string description;
  double seconds;                ///< predicted, for the stages that the decision concerns
  std::vector<double> features;  ///< the option's own numbers (tile sizes and so on), as many for each of a decision
};

/// Picks one of a decision's options, which are sorted by predicted time. Later decisions depend on earlier picks.
using Chooser = std::function<size_t(const std::string& decision, const std::vector<Option>& options)>;

}  // namespace weft
