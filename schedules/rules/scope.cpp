#include <weft/ir/sparsity.h>
#include <weft/ir/words.h>
#include <weft/schedules/rewrites/rewrites.h>
#include <weft/schedules/rules/scope.h>

#include <algorithm>

namespace weft::rules {

Scope::Scope(Schedule& schedule, const Target& target, std::set<int> open)
    : schedule_(&schedule), target_(&target), open_(std::move(open)), first_new_(schedule.graph().size()) {
  for (int id = 0; id < first_new_; ++id) {
    const StageState& state = (*this)[id];
    if (state.kind == Definition::Kind::parameter) parameter_bytes_ += size_of(id) * byte_size(state.types[0]);
  }
}

void Scope::enter(Strip strip) {
  one_thread_ = *target_;
  one_thread_.threads = 1;
  regions_ = std::make_unique<StripRegions>(graph(), bound_, std::move(strip));
}

double Scope::sharers(int id) const {
  return regions_ && regions_->need(id).repeats > most_recomputed ? regions_->need(id).repeats : 1;
}

View Scope::view(int id, Guess guess) const {
  return view_of(graph(), id, guess, regions_ ? regions_->need(id).region : Extents{});
}

void Scope::close(int id) {
  closed_.insert(id);
  if (regions_) regions_->settle(id);
}

bool Scope::is_open(int id) const {
  const StageState& state = (*this)[id];
  return state.is_computed() && state.status == StageState::Status::live && (id >= first_new_ || open_.contains(id)) &&
         !closed_.contains(id);
}

std::vector<int> Scope::open_stages() const {
  // As `Graph::order`, but through open stages alone, since a scope may be one layer of a large graph.
  std::vector<int> starts, stages;
  for (const Graph::Output& output : graph().outputs()) starts.push_back(output.stage);
  starts.insert(starts.end(), open_.begin(), open_.end());
  for (int id = first_new_; id < graph().size(); ++id) starts.push_back(id);
  std::vector<bool> seen(graph().size());
  std::vector<std::pair<int, size_t>> path;  // a stage, and how many of its producers are done
  const auto enter = [&](int id) {
    if (!seen[id] && is_open(id)) path.emplace_back(id, 0);
    seen[id] = true;
  };
  for (const int start : starts) {
    for (enter(start); !path.empty();) {
      auto& [id, done] = path.back();
      if (done < (*this)[id].producers.size()) {
        enter((*this)[id].producers[done++]);
      } else {
        stages.push_back(id);
        path.pop_back();
      }
    }
  }
  return stages;
}

double Scope::size_of(int id) const {
  return region_size(graph(), id, regions_ ? regions_->need(id).region : Extents((*this)[id].shape.size()));
}

double Scope::work_of(int id) const {
  double work = size_of(id);
  const Formula& formula = (*this)[id].formula;
  for (const Axis& axis : formula.reduce_axes) work *= real(estimate(graph(), axis.extent()));
  // A term of a sparse reduction has one index along these.
  for (const std::vector<Axis>& axes : {scattered_axes(formula), rows_of(formula).rows}) {
    for (const Axis& axis : axes) work /= real(std::max<int64_t>(estimate(graph(), axis.extent()), 1));
  }
  return work;
}

bool Scope::is_contraction(int id) const {
  const StageState& state = (*this)[id];
  if (!state.formula.combiner || !is_product(state.formula.values[0])) return false;
  const auto is_reused = [&](int producer) { return is_bound(producer) || 2 * size_of(producer) <= work_of(id); };
  std::vector<rewrites::Factor> factors = rewrites::factors_of(state.formula.values[0], state.formula);
  std::erase_if(factors, [](const rewrites::Factor& factor) { return !factor.value->reads; });
  const auto differs = [&](const rewrites::Factor& factor) { return !equal(factor.value, factors[0].value); };
  return std::ranges::any_of(factors, differs) && std::ranges::any_of(state.producers, is_reused);
}

int Scope::reduction_behind(int id) const {
  const StageState& state = (*this)[id];
  int best = -1;
  for (const int producer : state.formula.combiner ? std::vector<int>{} : state.producers) {
    const StageState& candidate = (*this)[producer];
    if (!is_open(producer) || !candidate.formula.combiner || candidate.is_output || candidate.consumers.size() > 1)
      continue;
    if (is_bound(producer) || !is_inside(producer) || 1.5 * size_of(producer) < size_of(id)) continue;
    if (best < 0 || work_of(producer) > work_of(best)) best = producer;
  }
  return best;
}

}  // namespace weft::rules
