#include <weft/schedules/placement.h>
#include <weft/schedules/rules/apply_plan.h>
#include <weft/schedules/rules/choose_strip.h>
#include <weft/schedules/rules/narrow_operands.h>
#include <weft/schedules/rules/normalize.h>
#include <weft/schedules/rules/ordered_stages.h>
#include <weft/schedules/rules/plans/tile_loops.h>
#include <weft/schedules/rules/schedule_stages.h>
#include <weft/schedules/rules/stencils.h>

#include <algorithm>

namespace weft::rules {
namespace {

/// Iterations of a stage at bind from which it is worth waking threads.
constexpr double least_shared_work = 1e5;

/// A stage that runs once, at bind, gets threads and nothing that would cost compile time.
void schedule_bound_stage(Scope& scope, int id) {
  Stage stage = scope.stage(id);
  std::vector<Axis> outer = stage.axes();
  outer.resize(std::min<size_t>(outer.size() / 2 + outer.size() % 2, 2));
  if (!outer.empty() && scope.work_of(id) > least_shared_work) stage.parallel(fuse_all(stage, outer));
  scope.close(id);
}

class StageScheduler {
 public:
  StageScheduler(Scope& scope, const Planner& planner, OrderedStages ordered)
      : scope_(&scope),
        planner_(&planner),
        pending_(scope.open_stages()),
        counts_(std::move(ordered.counts)),
        steps_(std::move(ordered.steps)) {}

  std::vector<Counts> run() {
    while (!pending_.empty()) {
      const int root = pending_.back();
      pending_.pop_back();
      if (!scope_->is_open(root)) continue;
      const int first_new = scope_->graph().size();
      if (scope_->is_bound(root)) {
        schedule_bound_stage(*scope_, root);
      } else if ((*scope_)[root].is_step()) {
        schedule_step(root);
      } else if (const auto strip = counted_.contains(root) ? std::nullopt : choose_strip(*scope_, root)) {
        schedule_strip(*strip);
      } else {
        schedule_group(root);
      }
      for (int id = first_new; id < scope_->graph().size(); ++id) pending_.push_back(id);
    }
    return std::move(counts_);
  }

 private:
  Axis schedule_group(int root) {
    const int first_new = scope_->graph().size();
    const Group group = form_group(*scope_, root);
    const PlanSearch search(*scope_, group);
    const bool is_counted = !counted_.contains(root);
    const Plan plan = (*planner_)(search, is_counted);
    if (is_counted) {
      const PlanCounts counted_plan = search.counter().count(plan);
      counts_.push_back(counted_plan.own);
      if (counted_plan.separate) counts_.push_back(*counted_plan.separate);
      for (const View& feeder : group.feeders) counted_.insert(feeder.stage);
    }
    Axis strip_loop = apply_plan(*scope_, group, plan);
    for (int id = first_new; id < scope_->graph().size(); ++id) counted_.insert(id);
    return strip_loop;
  }

  void schedule_strip(const Strip& strip) {
    const size_t first_count = counts_.size();
    scope_->enter(strip);
    const Axis loop = schedule_group(strip.root);
    std::vector<int> inside = {strip.root};
    const auto has = [&](int id) { return std::ranges::count(inside, id) > 0; };
    for (size_t next = 0; loop.defined() && next < inside.size(); ++next) {
      for (const int id : std::vector((*scope_)[inside[next]].producers)) {
        if (has(id) || !std::ranges::all_of((*scope_)[id].consumers, has) || !scope_->is_inside(id)) continue;
        if (scope_->is_open(id)) schedule_group(id);
        if (!(*scope_)[id].at) scope_->stage(id).compute_at(scope_->stage(strip.root), loop);
        inside.push_back(id);
      }
    }
    scope_->leave();
    const bool is_parallel = loop.defined() && scope_->target().threads > 1;
    if (is_parallel) scope_->stage(strip.root).parallel(loop);

    repeat_counts(first_count, strip, count_strips(scope_->graph(), strip.root, strip.box));
    if (counts_.size() > first_count) ++counts_.back()[is_parallel ? Count::launches : Count::stages];
  }

  /// A group in a scan's step is planned as one in a strip is, for what one step needs.
  void schedule_step(int root) {
    const size_t first_count = counts_.size();
    const int scan = (*scope_)[(*scope_)[root].past].scan;
    Strip strip{scan, steps_.at(scan).box, {}};
    for (const int id : stages_inside(scope_->graph(), scan)) strip.members.insert(id);
    scope_->enter(strip);
    schedule_group(root);
    scope_->leave();
    repeat_counts(first_count, strip, steps_.at(scan).tasks);
  }

  /// The counts from `first` on are those of one box.
  void repeat_counts(size_t first, const Strip& strip, double tasks) {
    for (Counts& counts : std::span(counts_).subspan(first)) {
      counts[Count::blocks] += std::exchange(counts[Count::stages], 0);
      counts.scale(count_strips(scope_->graph(), strip.root, strip.box));
      counts.tasks = tasks;
    }
  }

  Scope* scope_;
  const Planner* planner_;
  std::vector<int> pending_;  ///< producers first
  std::vector<Counts> counts_;
  std::map<int, OrderedStages::Step> steps_;
  std::set<int> counted_;  ///< stages that another's counts include
};

}  // namespace

std::vector<Counts> schedule_stages(Scope& scope, const Planner& planner, bool inexact) {
  inline_elementwise(scope);
  OrderedStages ordered = schedule_ordered_stages(scope);
  inline_into_stencils(scope);
  respell_stencils(scope, inexact);
  keep_channels_innermost(scope);
  inline_words(scope);
  align_operands_with_cases(scope);
  align_stencil_operands(scope);
  factor_reductions(scope);
  share_reductions(scope);
  block_long_reductions(scope);
  return StageScheduler(scope, planner, std::move(ordered)).run();
}

}  // namespace weft::rules
