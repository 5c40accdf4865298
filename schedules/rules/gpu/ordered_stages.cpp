// Scans and scatters.

#include <weft/ir/shape.h>
#include <weft/ir/sparsity.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rules/gpu/schedule_kernels.h>
#include <weft/schedules/rules/gpu/threads.h>
#include <weft/schedules/rules/ordered_stages.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>

namespace weft::rules::gpu {
namespace {

// Limits on what is tried.
/// The threads that a scatter aims for, and the least work of each.
constexpr double wanted_threads = 1 << 16, least_terms = 64;
/// The elements of all private copies, for each term.
constexpr double most_copied = 8;
constexpr int64_t sequential_threads = 64;

}  // namespace

void schedule_scan(Scope& scope, int id) {
  const Formula formula = scope[id].formula;
  Stage stage = scope.stage(id);
  std::vector<Axis> apart, coupled;
  for (size_t axis = 0; axis < formula.axes.size(); ++axis) {
    if (static_cast<int>(axis) != formula.scan->axis)
      (formula.scan->is_coupled[axis] ? coupled : apart).push_back(formula.axes[axis]);
  }
  const auto is_own_step = [&](int other) { return scope[other].is_step() && scope[other].past == scope[id].past; };
  if (coupled.empty() && std::ranges::none_of(scope[id].producers, is_own_step)) {
    spread(scope, id, apart, sequential_threads);
    return;
  }
  // A block goes through time together, with barriers between its steps.
  if (coupled.empty() && !apart.empty()) {
    const auto [outer, inner] = stage.split(apart.back(), sequential_threads);
    apart.back() = outer;
    coupled = {inner};
  }
  std::vector<Axis> order = apart;
  order.push_back(formula.axes[formula.scan->axis]);
  order.insert(order.end(), coupled.begin(), coupled.end());
  stage.reorder(order);
  if (!apart.empty()) stage.bind(fuse_all(stage, apart), GpuUnit::blocks);
  if (!coupled.empty()) {
    const auto [turn, thread] = stage.split(fuse_all(stage, coupled), usual_threads);
    stage.reorder({thread, turn}).bind(thread, GpuUnit::threads);
  }
  scope.close(id);
}

// No two threads add to one element. Shares of the terms get private copies of the result, and within a copy, each
// thread owns a range and looks at all the share's terms.
void schedule_scatter(Scope& scope, int id) {
  const auto dense_axes = [&] {
    std::vector<Axis> axes = scope[id].formula.axes;
    const std::vector<Axis> scattered = scattered_axes(scope[id].formula);
    std::erase_if(axes, [&](const Axis& axis) { return is_among(scattered, axis); });
    return axes;
  };
  const auto room = [&] { return wanted_threads / std::max(iterations_of(scope, dense_axes()), 1.0); };
  const double terms = iterations_of(scope, scope[id].formula.reduce_axes);
  const double shares =
      std::min({room(), terms / least_terms, most_copied * scope.work_of(id) / std::max(scope.size_of(id), 1.0)});
  if (shares >= 2 && !scattered_axes(scope[id].formula).empty() && scope[id].shape.size() < limits::rank)
    id = with_private_copies(scope, id, static_cast<int64_t>(shares), static_cast<int64_t>(least_terms));

  const Formula formula = scope[id].formula;
  const std::vector<Axis> scattered = scattered_axes(formula);
  std::vector<Axis> own = dense_axes();
  if (!scattered.empty()) {
    const Axis axis = std::ranges::max(scattered, {}, [&](const Axis& each) { return iterations_of(scope, {each}); });
    const double work = std::max(iterations_of(scope, formula.reduce_axes), least_terms);
    const double owners = std::min({room(), iterations_of(scope, {axis}), iterations_of(scope, scattered) / work});
    if (owners >= 2)
      own.insert(own.begin(),
                 cut_into_shares(scope.stage(id), axis, static_cast<int64_t>(owners), static_cast<int64_t>(least_terms))
                     .first);
  }
  spread(scope, id, own, sequential_threads);
}

}  // namespace weft::rules::gpu
