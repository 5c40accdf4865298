#pragma once

#include <weft/compiler/kernel.h>
#include <weft/runtime/stopwatch.h>

#include <string_view>
#include <vector>

namespace weft {

/// Times the phases of some work, one after the other.
class Laps {
 public:
  explicit Laps(std::vector<Timing>& timings) : timings_(&timings) {}

  void finish(std::string_view phase) {
    timings_->push_back({std::string(phase), stopwatch_.seconds()});
    stopwatch_ = {};
  }

 private:
  std::vector<Timing>* timings_;
  Stopwatch stopwatch_;
};

}  // namespace weft
