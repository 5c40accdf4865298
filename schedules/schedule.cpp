#include <weft/runtime/fail.h>
#include <weft/schedules/graph.h>
#include <weft/schedules/layout.h>
#include <weft/schedules/primitives.h>
#include <weft/schedules/schedule.h>

#include <algorithm>
#include <ostream>

namespace weft {
namespace {

bool was_split_or_fused(const LoopNest& nest, const Axis& loop) {
  return std::ranges::any_of(nest.relations, [&](const auto& relation) {
    if (const auto* split = std::get_if<Split>(&relation)) return split->whole.same_as(loop);
    return std::get<Fuse>(relation).outer.same_as(loop) || std::get<Fuse>(relation).inner.same_as(loop);
  });
}

/// Where a loop that stage `asked` lacks comes from. Its name doesn't tell, since many stages have an 'i'.
std::string provenance(const Graph& graph, int asked, const Axis& loop) {
  const auto has_it = [&](int id) { return graph[id].nest.position(loop) >= 0; };
  const auto had_it = [&](int id) {
    const Tensor& origin = graph[id].origin;
    return was_split_or_fused(graph[id].nest, loop) ||
           (origin.defined() && LoopNest(origin->formula).position(loop) >= 0);
  };
  if (was_split_or_fused(graph[asked].nest, loop)) return "has been split or fused";
  for (const int id : graph.order()) {
    if (has_it(id)) return fmt::format("belongs to stage '{}'", graph[id].name);
  }
  if (had_it(asked)) return "was replaced by an earlier step";
  for (int id = 0; id < graph.size(); ++id) {
    if (has_it(id) || had_it(id)) return fmt::format("belonged to stage '{}'", graph[id].name);
  }
  return "belongs to no stage of this schedule";
}

/// Records the loops by position, and applies the step.
const Step& take(Graph& graph, Step step, const std::vector<Axis>& loops = {}) {
  const int owner = primitive_named(step.primitive).loops_of_other ? step.stages[0] : step.stage;
  for (const Axis& loop : loops) {
    step.loops.push_back(graph[owner].nest.position(loop));
    if (step.loops.back() >= 0) continue;
    const std::string refused = fmt::format("cannot apply {} to stage '{}'", step.primitive, graph[step.stage].name);
    if (!loop.defined()) fail<ScheduleError>("{}: it was passed an undefined Axis.", refused);
    fail<ScheduleError>("{0}: '{1}' is not a loop of '{2}'. Its loops are: {3}. The '{1}' that was passed {4}.",
                        refused, loop.name(), graph[owner].name, primitives::loop_names(graph[owner].nest),
                        provenance(graph, owner, loop));
  }
  return apply_step(graph, std::move(step));
}

/// The result of `call`, with `std::bad_alloc` turned into an `Error`.
template <class Call>
auto guarded(const Call& call) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    fail_out_of_memory();
  }
}

Graph& graph_of(const std::shared_ptr<Graph>& graph) {
  if (!graph) fail<ScheduleError>("this schedule has been moved from. Use the one that it was moved to.");
  return *graph;
}

}  // namespace

Stage::Stage(Graph& graph, int id) : graph_(graph.weak_from_this()), id_(id) {}

Graph& Stage::graph() const {
  const std::shared_ptr<Graph> graph = graph_.lock();
  if (!graph) {
    fail<ScheduleError>(
        "the schedule of stage {} no longer exists. Keep the Schedule in a variable while you use its stages.", id_);
  }
  if (id_ >= graph->size()) {
    fail<ScheduleError>("stage {} no longer exists: its schedule was assigned another, which has {} stages", id_,
                        graph->size());
  }
  return *graph;
}

int Stage::id_of(const Stage& other) const {
  if (&other.graph() != &graph())
    fail<ScheduleError>("stages '{}' and '{}' belong to different schedules", name(), other.name());
  return other.id_;
}

std::string Stage::name() const { return graph()[id_].name; }
std::vector<Axis> Stage::axes() const { return graph()[id_].formula.axes; }
std::vector<Axis> Stage::reduce_axes() const { return graph()[id_].formula.reduce_axes; }

std::vector<Axis> Stage::loops() const {
  std::vector<Axis> variables;
  for (const Loop& loop : graph()[id_].nest.loops) variables.push_back(loop.variable);
  return variables;
}

std::vector<Axis> Stage::counted_axes(size_t count) const {
  if (!graph()[id_].is_computed()) {
    fail<ScheduleError>("stage '{}' is an input, and has no axes to schedule. Call cache_read() for a copy that has.",
                        name());
  }
  if (axes().size() != count) fail<ScheduleError>("stage '{}' has {} axes, not {}", name(), axes().size(), count);
  return axes();
}

std::array<Axis, 2> Stage::split(const Axis& loop, int64_t factor) {
  return guarded([&] {
    const auto& made = take(graph(), {.primitive = "split", .stage = id_, .numbers = {factor}}, {loop}).new_loops;
    return std::array{made[0], made[1]};
  });
}

std::array<Axis, 4> Stage::tile(const Axis& x, const Axis& y, int64_t x_factor, int64_t y_factor) {
  return guarded([&] {
    const auto& made =
        take(graph(), {.primitive = "tile", .stage = id_, .numbers = {x_factor, y_factor}}, {x, y}).new_loops;
    return std::array{made[0], made[1], made[2], made[3]};
  });
}

Axis Stage::fuse(const Axis& outer, const Axis& inner) {
  return guarded([&] { return take(graph(), {"fuse", id_}, {outer, inner}).new_loops[0]; });
}

Stage Stage::reorder(const std::vector<Axis>& loops) {
  return guarded([&] { return Stage{graph(), take(graph(), {"reorder", id_}, loops).stage}; });
}
Stage Stage::vectorize(const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"vectorize", id_}, {loop}).stage}; });
}
Stage Stage::unroll(const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"unroll", id_}, {loop}).stage}; });
}
Stage Stage::parallel(const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"parallel", id_}, {loop}).stage}; });
}

Stage Stage::bind(const Axis& loop, GpuUnit unit) {
  return guarded([&] {
    Step step{.primitive = "bind", .stage = id_, .text = unit == GpuUnit::blocks ? "blocks" : "threads"};
    return Stage{graph(), take(graph(), std::move(step), {loop}).stage};
  });
}

Stage Stage::store_in(GpuMemory memory) {
  return guarded([&] {
    Step step{.primitive = "store_in", .stage = id_, .text = memory == GpuMemory::shared ? "shared" : "registers"};
    return Stage{graph(), take(graph(), std::move(step)).stage};
  });
}

Stage Stage::compute_at(const Stage& consumer, const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"compute_at", id_, {id_of(consumer)}}, {loop}).stage}; });
}

Stage Stage::store_at(const Stage& consumer, const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"store_at", id_, {id_of(consumer)}}, {loop}).stage}; });
}

Stage Stage::store_root() {
  return guarded([&] { return Stage{graph(), take(graph(), {"store_root", id_}).stage}; });
}

Stage Stage::compute_root() {
  return guarded([&] { return Stage{graph(), take(graph(), {"compute_root", id_}).stage}; });
}

void Stage::compute_inline() {
  guarded([&] { take(graph(), {"compute_inline", id_}); });
}

Stage Stage::compute_with(const Stage& sibling, const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"compute_with", id_, {id_of(sibling)}}, {loop}).stage}; });
}

Stage Stage::cache_read(const std::vector<Stage>& readers) {
  return guarded([&] {
    Step step{"cache_read", id_};
    for (const Stage& reader : readers) step.stages.push_back(id_of(reader));
    return Stage{graph(), take(graph(), std::move(step)).new_stage};
  });
}

Stage Stage::cache_write() {
  return guarded([&] { return Stage{graph(), take(graph(), {"cache_write", id_}).new_stage}; });
}

Stage Stage::reindex(const Stage& producer) {
  return guarded([&] { return Stage{graph(), take(graph(), {"reindex", id_, {id_of(producer)}}).new_stage}; });
}

Stage Stage::rfactor(const Axis& loop) {
  return guarded([&] { return Stage{graph(), take(graph(), {"rfactor", id_}, {loop}).new_stage}; });
}

std::vector<Axis> Stage::lay_out(const std::vector<Expr>& indices, double fill) {
  return guarded([&] {
    Step step{.primitive = "transform_layout", .stage = id_, .fill = fill};
    try {
      step.numbers = encode(parse_layout(indices, axes()));
    } catch (const ScheduleError& reason) {
      fail<ScheduleError>("cannot apply transform_layout() to stage '{}': {}", name(), reason.what());
    }
    return take(graph(), std::move(step)).new_loops;
  });
}

Stage Stage::prefetch(const Stage& producer, const Axis& loop, int64_t distance) {
  return guarded([&] {
    Step step{.primitive = "prefetch", .stage = id_, .stages = {id_of(producer)}, .numbers = {distance}};
    return Stage{graph(), take(graph(), std::move(step), {loop}).stage};
  });
}

Stage Stage::use_alternative(const std::string& name) {
  return guarded([&] {
    return Stage{graph(), take(graph(), {.primitive = "use_alternative", .stage = id_, .text = name}).stage};
  });
}

Stage Stage::rewrite(const std::string& rule) {
  return guarded([&] {
    const int added = take(graph(), {.primitive = "rewrite", .stage = id_, .text = rule}).new_stage;
    return Stage{graph(), added >= 0 ? added : id_};
  });
}

Schedule::Schedule(const std::vector<Tensor>& outputs)
    : graph_(guarded([&] { return std::make_shared<Graph>(outputs); })) {}
Schedule::Schedule(const Schedule& other) : graph_(guarded([&] { return std::make_shared<Graph>(other.graph()); })) {}
Schedule::Schedule(Schedule&& other) noexcept = default;
Schedule::~Schedule() = default;

Schedule& Schedule::operator=(Schedule other) noexcept {
  // Stage handles point at the graph, so it keeps its address.
  if (graph_ && other.graph_) {
    std::swap(*graph_, *other.graph_);
  } else {
    graph_ = std::move(other.graph_);
  }
  return *this;
}

Graph& Schedule::graph() { return graph_of(graph_); }
const Graph& Schedule::graph() const { return graph_of(graph_); }

Stage Schedule::operator[](const Tensor& tensor) {
  const int id = graph().find(tensor);
  if (id < 0) fail<ScheduleError>("tensor '{}' is not part of this schedule: no output depends on it", tensor.name());
  return {graph(), id};
}

Stage Schedule::stage(int id) {
  if (id < 0 || id >= graph().size())
    fail<ScheduleError>("there is no stage {}: the schedule has {}", id, graph().size());
  return {graph(), id};
}

std::vector<Stage> Schedule::stages() {
  std::vector<Stage> live;
  for (const int id : graph().order()) live.emplace_back(graph(), id);
  return live;
}

const std::vector<Tensor>& Schedule::outputs() const { return graph().output_tensors(); }

Target Schedule::target() const { return graph().target().value_or(Target::host()); }

std::ostream& operator<<(std::ostream& out, const Schedule& schedule) { return out << schedule.to_cpp(); }

}  // namespace weft
