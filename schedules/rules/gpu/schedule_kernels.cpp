#include <weft/algorithms/alternatives.h>
#include <weft/ir/sparsity.h>
#include <weft/schedules/rules/gpu/schedule_kernels.h>
#include <weft/schedules/rules/gpu/threads.h>
#include <weft/schedules/rules/normalize.h>
#include <weft/schedules/rules/ordered_stages.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>
#include <ranges>

namespace weft::rules::gpu {
namespace {

// Limits on what is tried.
/// A reduction with too few results for this many groups of threads is cut into shares of its terms.
constexpr int busy_groups = 1024;
/// A scan with fewer rows than this, and more steps, is cut into blocks if it can be.
constexpr double few_rows = 1024, many_steps = 4096;

void cut_long_scans(Schedule& schedule, const AutoScheduleOptions& options) {
  const Scope scope(schedule, options.target, {});
  for (const int id : schedule.graph().order()) {
    const Formula formula = scope[id].formula;
    const Tensor origin = scope[id].origin;
    if (!formula.scan || !origin.defined() || scope[id].status != StageState::Status::live) continue;
    const double steps = iterations_of(scope, {formula.axes[formula.scan->axis]});
    if (steps < many_steps || scope.size_of(id) >= few_rows * steps ||
        std::ranges::count(alternative_names(origin), "blocks") == 0)
      continue;
    if (options.inexact || alternative_named(origin, "blocks").error_bound == 0)
      schedule.stage(id).use_alternative("blocks");
  }
}

/// Each phase of a transposed window is a small window with no tests.
void separate_phases(Schedule& schedule, const Target& target) {
  const Scope scope(schedule, target, {});
  for (const int id : schedule.graph().order()) {
    const Tensor origin = scope[id].origin;
    if (origin.defined() && scope[id].formula.combiner && scope[id].status == StageState::Status::live &&
        std::ranges::count(alternative_names(origin), "phases") > 0)
      schedule.stage(id).use_alternative("phases");
  }
}

void schedule_ordered(Scope& scope) {
  const std::vector<int> stages = scope.open_stages();
  for (const int id : std::views::reverse(stages)) {
    const Formula formula = scope[id].formula;
    if (scope[id].at) {
      // A step of a scan. One with loops of its own order gets one thread.
      Stage step = scope.stage(id);
      if (!formula.axes.empty() && !has_own_loops(formula)) step.bind(fuse_all(step, step.axes()), GpuUnit::threads);
      scope.close(id);
    } else if (formula.scan) {
      gpu::schedule_scan(scope, id);
    } else if (has_own_loops(formula) && (formula.is_scatter || rows_of(formula).terms.empty())) {
      gpu::schedule_scatter(scope, id);
    } else if (has_own_loops(formula)) {
      spread(scope, id, formula.axes);
    }
  }
}

/// Whether the root reads one element of the reduction behind it, at indices that no data decides.
bool can_fuse(const Scope& scope, int root, int anchor) {
  const std::vector<Expr> reads = reads_of(scope[root], anchor);
  const auto same_place = [&](const Expr& read) { return std::ranges::equal(read->args, reads[0]->args, equal); };
  return scope[anchor].nest.is_plain(scope[anchor].formula) && std::ranges::all_of(reads, same_place) &&
         std::ranges::none_of(reads[0]->args, [](const Expr& index) { return index->reads; });
}

bool is_paired(const Group& group) {
  for (size_t d = 0; group.epilogue && d < group.root_dims.size(); ++d) {
    const int paired = group.root_dims[d];
    if (paired >= 0 && !equal(group.anchor->dims[d].loop.extent(), group.root.dims[paired].loop.extent())) return false;
  }
  return group.epilogue.has_value() && group.anchor->elements * group.anchor->terms > 0;
}

void schedule_root(Scope& scope, int root, const PlanChooser& choose) {
  const bool reduces = scope[root].formula.combiner != nullptr;
  const int behind = scope.reduction_behind(root);
  if (scope.is_bound(root) || !scope[root].nest.is_plain(scope[root].formula) ||
      (behind >= 0 && !can_fuse(scope, root, behind))) {
    spread_elements(scope, root, false);
    return;
  }
  if (!reduces && behind < 0) {
    if (!schedule_boxes(scope, {.root = scope.view(root), .anchor = {}, .feeders = {}, .root_dims = {}, .epilogue = {}},
                        choose))
      spread_elements(scope, root, true);
    return;
  }
  const Group group = form_group(scope, root, false);  // a merged dimension's regions would be no boxes
  if (is_paired(group) && (schedule_contraction(scope, group, choose) || schedule_rows(scope, group) ||
                           schedule_boxes(scope, group, choose)))
    return;
  const int anchor = reduces ? scope[root].producers.at(0) : behind;
  const Axis thread = spread_elements(scope, root, false);
  // An anchor that the root crops or shuffles does better as a root of its own.
  if (!reduces && !is_paired(group)) return;
  inline_cheap_feeders(scope, anchor);
  unroll_window(scope, scope.view(anchor));
  if (thread.defined()) scope.stage(anchor).compute_at(scope.stage(root), thread);
  scope.close(anchor);
}

}  // namespace

void schedule_kernels(Schedule& schedule, const AutoScheduleOptions& options, const PlanChooser& choose) {
  cut_long_scans(schedule, options);
  separate_phases(schedule, options.target);
  Target target = options.target;
  target.threads = busy_groups;
  const std::vector<int> live = schedule.graph().order();
  Scope scope(schedule, target, {live.begin(), live.end()});
  inline_elementwise(scope);
  schedule_ordered(scope);
  share_reductions(scope);
  share_reductions(scope);  // the shares of a long one may be many
  block_long_reductions(scope);
  for (std::vector<int> pending = scope.open_stages(); !pending.empty();) {
    const int root = pending.back(), first_new = scope.graph().size();
    pending.pop_back();
    if (scope.is_open(root)) schedule_root(scope, root, choose);
    for (int id = first_new; id < scope.graph().size(); ++id) pending.push_back(id);
  }
}

}  // namespace weft::rules::gpu
