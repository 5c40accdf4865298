#include <weft/runtime/stopwatch.h>

#include <algorithm>

namespace weft {

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

double median_seconds(const std::function<void()>& action, double budget) {
  const Stopwatch total;
  do {
    action();
  } while (total.seconds() < budget / 4);

  std::vector<double> times;
  do {
    const Stopwatch call;
    action();
    times.push_back(call.seconds());
  } while (total.seconds() < budget);
  return median(std::move(times));
}

}  // namespace weft
