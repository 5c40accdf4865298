#pragma once

#include <chrono>
#include <functional>
#include <vector>

namespace weft {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// The middle one of `values`, which must not be empty; of two, the greater.
double median(std::vector<double> values);

/// The median time of `action`, called back to back for about `budget` seconds. The first quarter of that, and at
/// least one call, only warms caches and wakes threads.
double median_seconds(const std::function<void()>& action, double budget);

}  // namespace weft
