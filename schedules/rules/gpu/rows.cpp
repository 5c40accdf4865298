#include <weft/ir/congruence.h>
#include <weft/runtime/gpu/device.h>
#include <weft/schedules/rules/gpu/schedule_kernels.h>
#include <weft/schedules/rules/gpu/threads.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>
#include <bit>

namespace weft::rules::gpu {
namespace {

using weft::gpu::warp_threads;

// Limits on what is tried.
constexpr double least_run = 16;
/// With fewer results than this, lanes take terms even where those are not neighbours.
constexpr double few_results = 1024, many_terms = 64;

double length_of(const View& view, const std::vector<size_t>& dims) {
  double length = 1;
  for (const size_t d : dims) length *= real(view.dims[d].extent);
  return length;
}

/// The terms that the largest operand is stored along, outermost first.
std::vector<size_t> run_of_terms(const Scope& scope, const View& view) {
  const AccessPattern* largest = largest_read(view);
  if (largest == nullptr || largest->order.empty()) return {};
  const size_t last = largest->order[0];
  // In a window, neighbouring results read neighbours too.
  if (!view.dims[last].reduction || std::ranges::count(largest->strides, 1) != 1) return {};
  std::vector run = {last};
  for (size_t d = last; d > 0 && view.dims[d - 1].reduction && can_merge(scope.graph(), view, d - 1); --d)
    run.insert(run.begin(), d - 1);
  return run;
}

}  // namespace

bool schedule_rows(Scope& scope, const Group& group) {
  const View& view = *group.anchor;
  std::vector<size_t> run = run_of_terms(scope, view), results;
  const bool is_dense = length_of(view, run) >= least_run;
  if (!is_dense && view.elements < few_results && view.terms >= many_terms)
    run = {static_cast<size_t>(longest_term(view))};
  if (length_of(view, run) < least_run || std::ranges::any_of(view.dims, &Dim::is_phase)) return false;

  const bool in_runs = is_dense && !view.dims[run.back()].symbolic &&
                       length_of(view, run) >= real(warp_threads * wide_lanes(scope, view.stage)) &&
                       static_cast<int64_t>(length_of(view, run)) % wide_lanes(scope, view.stage) == 0;
  const auto lanes =
      static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::min<double>(length_of(view, run), warp_threads))));
  for (size_t d = 0; d < view.dims.size(); ++d) {
    if (!view.dims[d].reduction && group.root_dims[d] >= 0) results.push_back(d);
  }
  for (const Reach& reach : view.reaches) {
    if (scope[reach.stage].types.size() == 1) packed_along(scope, view, reach, run.back());
  }
  inline_cheap_feeders(scope, view.stage);
  Stage root = scope.stage(group.root.stage), anchor = scope.stage(view.stage);
  std::vector<Axis> order = anchor.axes();
  if (results.empty()) {
    // A lone result is its own kernel's root.
    spread(scope, root.id(), root.loops());
  } else {
    std::vector<Axis> blocks = join_sides(scope, group, {joinable(view, results)});
    const auto [outer, rows] = root.split(blocks.back(), usual_threads / lanes);
    blocks.back() = outer;
    anchor.compute_at(root, share_block(root, blocks, {rows}, 1, usual_threads)[0]);
    order = anchor.axes();
    const auto [others, row] = anchor.split(order.back(), usual_threads / lanes);
    order.back() = others;
    order.push_back(row);
  }
  std::vector<Axis> joined;
  for (const size_t d : run) joined.push_back(view.dims[d].loop);
  Axis terms = fuse_all(anchor, joined);
  if (in_runs) {
    const auto [runs, neighbour] = anchor.split(terms, wide_lanes(scope, view.stage));
    anchor.unroll(neighbour);
    terms = runs;
  }
  const Axis lane = anchor.split(terms, lanes)[1], row = results.empty() ? Axis() : order.back();
  order.push_back(lane);
  std::ranges::copy_if(anchor.loops(), std::back_inserter(order),
                       [&](const Axis& loop) { return Loop{loop}.is_reduction() && !loop.same_as(lane); });
  anchor.reorder(order).bind(lane, GpuUnit::threads);
  if (row.defined()) anchor.bind(row, GpuUnit::threads);
  scope.close(root.id());
  scope.close(anchor.id());
  return true;
}

}  // namespace weft::rules::gpu
