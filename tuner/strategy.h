#pragma once

#include <weft/schedules/option.h>
#include <weft/tuner/trial.h>

#include <memory>
#include <string>
#include <vector>

namespace weft {

/// Decides which candidates are tried. For each, the tuner calls `start`, then `choose` for every decision that the
/// space meets, then `learn`. A strategy serves one search.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// For the log and the report.
  virtual std::string name() const { return "custom"; }

  /// Returns false to end the search.
  virtual bool start() { return true; }

  /// Returns a place in `options`, which is not empty. No two decisions of a candidate have the same name.
  virtual size_t choose(const std::string& decision, const std::vector<Option>& options) = 0;

  /// A schedule that was tried before is not measured again: its trial has the earlier result.
  virtual void learn(const Trial& /*trial*/) {}
};

/// Every candidate once, the last decision changing fastest.
std::shared_ptr<Strategy> exhaustive_search();

/// Each option of a decision with equal chance.
std::shared_ptr<Strategy> random_search(uint64_t seed = 0);

/// Starts from the predicted times, learns how measurements depart from them, and tries the change to a good
/// candidate that promises most. In a network it searches the layers side by side, the slow ones most often.
std::shared_ptr<Strategy> guided_search(uint64_t seed = 0);

}  // namespace weft
