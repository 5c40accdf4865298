#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/schedules/candidates.h>
#include <weft/schedules/rules/gpu/schedule_kernels.h>
#include <weft/schedules/rules/outline.h>
#include <weft/schedules/rules/schedule_stages.h>
#include <weft/schedules/rules/shortlist_algorithms.h>
#include <weft/schedules/rules/spelling.h>

#include <algorithm>
#include <unordered_map>

namespace weft {
namespace {

using rules::Scope;

constexpr size_t most_options = 400;
/// An algorithm that is predicted to take this many times as long as the best would only waste a tuner's time.
constexpr double hopeless = 4;

/// Picks an option for one aspect of a stage. If it is empty, the first is taken.
using StageChooser = std::function<size_t(const std::string& aspect, int stage, const std::vector<Option>& options)>;

/// The best plans of the groups that have been searched, by their outlines.
class KnownPlans {
 public:
  const std::vector<rules::RankedPlan>& best(const Scope& scope, const rules::PlanSearch& search, size_t most) {
    std::vector<rules::RankedPlan>& plans = plans_[{rules::outline_of(scope, search.group()), most}];
    if (plans.empty()) plans = search.best(most);
    return plans;
  }

 private:
  std::map<std::pair<uint64_t, size_t>, std::vector<rules::RankedPlan>> plans_;
};

/// A plan of an equal group, with the operands of this one.
rules::Plan adapted(rules::Plan plan, const rules::Group& group) {
  rules::Microkernel kernel = *plan.microkernel;
  for (size_t i = 0; i < kernel.patterns.size(); ++i) kernel.patterns[i].stage = group.core().reads.at(i).stage;
  plan.microkernel = std::make_shared<const rules::Microkernel>(std::move(kernel));
  return plan;
}

/// Schedules the open stages, and returns their predicted seconds.
double schedule_scope(Scope& scope, KnownPlans& known, const StageChooser& choose, bool inexact) {
  const auto planner = [&](const rules::PlanSearch& search, bool) {
    const std::vector<rules::RankedPlan>& plans = known.best(scope, search, choose ? most_options : 1);
    if (!choose) return adapted(plans.at(0).plan, search.group());
    std::vector<Option> options;
    for (const auto& [plan, seconds] : plans)
      options.push_back({plan.describe(search.group()), seconds, plan.features()});
    return adapted(plans.at(choose("loops", search.group().root.stage, options)).plan, search.group());
  };
  const rules::Predictor predictor(scope.target());
  double seconds = 0;
  for (const rules::Counts& counts : rules::schedule_stages(scope, planner, inexact))
    seconds += predictor.seconds(counts);
  return seconds;
}

std::set<int> live_stages(const Graph& graph) {
  const std::vector<int> order = graph.order();
  return {order.begin(), order.end()};
}

/// A way to compute a stage, with the predicted seconds of the stages that only it needs.
struct RankedAlgorithm {
  std::optional<std::string> name;  ///< nothing for the definition
  double seconds;
};

/// Ranks the shortlist by scheduling each entry in a copy. Empty if only the definition can be used.
std::vector<RankedAlgorithm> rank_algorithms(const Schedule& schedule, int id, const rules::AlgorithmShortlist& list,
                                             const AutoScheduleOptions& options, KnownPlans& known) {
  std::vector<RankedAlgorithm> ranked;
  std::set<int> plain_stages = {id};
  const auto add = [&](std::optional<std::string> name, Schedule trial, std::set<int> stages) {
    Scope scope(trial, options.target, std::move(stages));
    if (!name) rules::normalize_spelling(scope, options.inexact);
    ranked.push_back({std::move(name), schedule_scope(scope, known, {}, false)});
  };
  for (const std::string& name : list.names) {
    Schedule trial = schedule;
    try {
      trial.stage(id).use_alternative(name);
    } catch (const ScheduleError&) {
      continue;  // It reads a stage that another alternative has replaced, or passes a limit.
    }
    if (list.names.size() == 1 && !list.has_definition) return {{name, 0}};
    std::set<int> stages = {id};
    for (int other = 0; other < trial.graph().size(); ++other) {
      if (other >= schedule.graph().size()) {
        stages.insert(other);
      } else if (trial.graph()[other].status != schedule.graph()[other].status) {
        plain_stages.insert(other);
      }
    }
    add(name, std::move(trial), std::move(stages));
  }
  if (ranked.empty()) return {};
  if (list.has_definition) add({}, schedule, plain_stages);
  std::ranges::stable_sort(ranked, {}, &RankedAlgorithm::seconds);
  std::erase_if(ranked, [most = hopeless * ranked[0].seconds](const auto& entry) { return entry.seconds > most; });
  return ranked;
}

/// A chooser gets a wider list than `auto_schedule` plans, but its first option must be what that would choose.
void put_default_first(std::vector<RankedAlgorithm>& ranked, const rules::AlgorithmShortlist& narrow) {
  const auto first = std::ranges::find_if(ranked, [&](const RankedAlgorithm& entry) {
    return entry.name ? std::ranges::count(narrow.names, *entry.name) > 0 : narrow.has_definition;
  });
  if (first == ranked.end()) return;
  first->seconds = ranked[0].seconds;
  std::rotate(ranked.begin(), first, first + 1);
}

void choose_algorithms(Schedule& schedule, const AutoScheduleOptions& options, KnownPlans& known,
                       const StageChooser& choose) {
  const Scope whole(schedule, options.target, {});
  std::unordered_map<uint64_t, std::vector<RankedAlgorithm>> rankings;  // by outline
  for (const int id : schedule.graph().order()) {
    if (whole[id].status != StageState::Status::live || !whole[id].origin.defined()) continue;
    const rules::AlgorithmShortlist list = rules::shortlist_algorithms(whole, id, options.inexact, choose != nullptr);
    if (list.names.empty()) continue;
    const auto outline = rules::outline_of_alternatives(whole, id, list.names);
    const auto earlier = outline ? rankings.find(*outline) : rankings.end();
    std::vector<RankedAlgorithm> ranked =
        earlier != rankings.end() ? earlier->second : rank_algorithms(schedule, id, list, options, known);
    if (outline) rankings.try_emplace(*outline, ranked);
    if (ranked.empty()) continue;
    if (choose) put_default_first(ranked, rules::shortlist_algorithms(whole, id, options.inexact, false));
    std::vector<Option> offered;
    for (const auto& [name, seconds] : ranked) {
      const auto place = name ? std::ranges::find(list.names, *name) : list.names.end();
      offered.push_back({name.value_or("as defined"), seconds, {static_cast<double>(place - list.names.begin())}});
    }
    const RankedAlgorithm& chosen = ranked.at(choose ? choose("algorithm", id, offered) : 0);
    if (chosen.name) schedule.stage(id).use_alternative(*chosen.name);
  }
}

Candidate candidate_for_gpu(Schedule& schedule, const AutoScheduleOptions& options, const StageChooser& choose) {
  double seconds = 0;
  rules::gpu::schedule_kernels(schedule, options, [&](int stage, const std::vector<Option>& plans) {
    const size_t pick = choose ? choose("loops", stage, plans) : 0;
    seconds += plans.at(pick).seconds;
    return pick;
  });
  return {std::move(schedule), seconds};
}

}  // namespace

Candidate auto_candidate(const std::vector<Tensor>& outputs, const AutoScheduleOptions& options, const Chooser& choose,
                         const StageNamer& name) try {
  const StandardFloats floats;
  Schedule schedule(outputs);
  schedule.graph().set_target(options.target);
  const auto ask = [&](const std::string& aspect, int stage, const std::vector<Option>& offered) {
    return choose(aspect + " of " + (name ? name(schedule.graph(), stage) : schedule.graph()[stage].name), offered);
  };
  const StageChooser decide = choose ? StageChooser(ask) : StageChooser();
  if (options.target.is_gpu()) return candidate_for_gpu(schedule, options, decide);
  KnownPlans known;
  choose_algorithms(schedule, options, known, decide);
  Scope scope(schedule, options.target, live_stages(schedule.graph()));
  rules::normalize_spelling(scope, options.inexact);
  const double seconds = schedule_scope(scope, known, decide, options.inexact);
  return {std::move(schedule), seconds};
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

Schedule auto_schedule(const std::vector<Tensor>& outputs, const AutoScheduleOptions& options) {
  return auto_candidate(outputs, options, {}).schedule;
}

}  // namespace weft
