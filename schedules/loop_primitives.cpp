#include <weft/ir/print.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/placement.h>
#include <weft/schedules/primitives.h>

#include <algorithm>

namespace weft::primitives {
namespace {

Loop& serial_loop(Graph& graph, int id, const Axis& variable) {
  LoopNest& nest = graph.edit(id).nest;
  Loop& loop = nest.loops[nest.position(variable)];
  constexpr std::array kinds = {"", "unrolled", "vectorized", "parallel", "bound to blocks", "bound to threads"};
  if (loop.kind != LoopKind::serial) {
    refuse("loop '{}' is already {}. Split and fuse a loop first, and give it one kind.", variable.name(),
           kinds[static_cast<size_t>(loop.kind)]);
  }
  return loop;
}

Axis derived(const Axis& from, std::string name, const Expr& extent) {
  return make_axis(std::move(name), as<Variable>(from)->role, simplify(extent));
}

/// What was placed in loop `from` is now in loop `to`.
void move_sites(Graph& graph, int id, const Axis& from, const Axis& to) {
  for (const int inner : stages_inside(graph, id)) {
    for (const auto site : {&StageState::at, &StageState::stored}) {
      if (same_site(graph[inner].*site, Site{id, from})) graph.edit(inner).*site = Site{id, to};
    }
  }
  for (const int guest : graph[id].guests) {
    if (graph[guest].with->loop.same_as(from)) graph.edit(guest).with->loop = to;
  }
  for (PrefetchRequest& request : graph.edit(id).prefetches) {
    if (request.loop.same_as(from)) request.loop = to;
  }
}

std::array<Axis, 2> split_loop(Graph& graph, int id, const Axis& whole, int64_t factor) {
  if (factor < 1 || factor > limits::elements) refuse("a factor must be between 1 and {}.", limits::elements);
  factor = std::clamp<int64_t>(whole.extent()->range.high, 1, factor);
  const Axis outer = derived(whole, whole.name() + ".outer", (whole.extent() + (factor - 1)) / factor);
  const Axis inner = derived(whole, whole.name() + ".inner", factor);
  serial_loop(graph, id, whole).variable = outer;
  LoopNest& nest = graph.edit(id).nest;
  nest.loops.insert(nest.loops.begin() + nest.position(outer) + 1, {inner});
  nest.relations.emplace_back(Split{whole, outer, inner, factor});
  move_sites(graph, id, whole, inner);
  return {outer, inner};
}

LoopNest time_loops(LoopNest nest) {
  std::erase_if(nest.loops, [](const Loop& loop) { return !loop.is_time(); });
  return nest;
}

void reorder_loops(LoopNest& nest, const std::vector<Axis>& order) {
  std::vector<int> places;
  std::vector<Loop> loops;
  for (const Axis& variable : order) {
    const int position = nest.position(variable);
    if (std::ranges::find(places, position) != places.end()) refuse("loop '{}' is listed twice.", variable.name());
    places.push_back(position);
    loops.push_back(nest.loops[position]);
  }
  std::ranges::sort(places);
  const LoopNest times = time_loops(nest);
  for (size_t i = 0; i < places.size(); ++i) nest.loops[places[i]] = loops[i];
  const auto same = [](const Loop& a, const Loop& b) { return a.variable.same_as(b.variable); };
  if (!std::ranges::equal(times.loops, time_loops(nest).loops, same))
    refuse("the loops along a scan must keep their order: {}.", loop_names(times));
}

void require_spatial(const Graph& graph, const Step& step) {
  const Axis& variable = step.used_loops[0];
  if (Loop{variable}.is_time()) {
    refuse(
        "loop '{}' runs along a scan, so each iteration needs the ones before it. Choose another loop, or see "
        "whether use_alternative(\"blocks\") applies.",
        variable.name());
  }
  if (!Loop{variable}.is_reduction()) return;
  const std::string others = loops_that_take(graph, step);
  refuse(
      "loop '{0}' runs over a reduction, so its iterations add to the same elements. Call rfactor({0}) first and use "
      "the last axis of the stage that it returns{1}.",
      variable.name(), others.empty() ? "" : ", or choose one of: " + others);
}

void require_constant_extent(const Axis& variable, int64_t limit) {
  const auto extent = variable.extent().as_integer();
  if (extent && *extent <= limit) return;
  refuse(
      "loop '{}' has the extent {}, but needs a constant one within the limit of {}. Split it, and use the inner loop.",
      variable.name(), brief(variable.extent()), limit);
}

}  // namespace

std::string loop_names(const LoopNest& nest) {
  std::string names;
  for (const Loop& loop : nest.loops) names += (names.empty() ? "" : ", ") + loop.variable.name();
  return names.empty() ? "none" : names;
}

std::string loops_that_take(const Graph& graph, const Step& step) {
  const std::vector<Loop>& loops = graph[step.stage].nest.loops;
  LoopNest willing;
  for (int position = 0; position < std::ssize(loops); ++position) {
    if (loops[position].is_reduction() == loops[step.loops[0]].is_reduction()) continue;
    Graph trial = graph;
    try {
      apply_step(trial, {.primitive = step.primitive, .stage = step.stage, .loops = {position}, .text = step.text});
    } catch (const ScheduleError&) {
      continue;
    }
    willing.loops.push_back(loops[position]);
  }
  return willing.loops.empty() ? "" : loop_names(willing);
}

void require_plain_loops(const Graph& graph, int id) {
  if (graph[id].nest.is_plain(graph[id].formula)) return require_unused_loops(graph, id);
  refuse("it replaces the stage's loops, which other steps have already changed. Take this step before those.");
}

void require_unused_loops(const Graph& graph, int id) {
  const StageState& stage = graph[id];
  const auto in_own_loop = [&](int inner) { return graph[inner].at->stage == id; };
  if (!stage.prefetches.empty() || stage.with || !stage.guests.empty() ||
      std::ranges::any_of(stages_inside(graph, id), in_own_loop))
    refuse("it replaces the stage's loops, which other steps have already used. Take this step before those.");
}

void split(Graph& graph, Step& step) {
  const auto [outer, inner] = split_loop(graph, step.stage, step.used_loops[0], step.numbers[0]);
  step.new_loops = {outer, inner};
}

void tile(Graph& graph, Step& step) {
  if (step.loops[0] == step.loops[1]) refuse("it needs two different loops.");
  const auto [x_outer, x_inner] = split_loop(graph, step.stage, step.used_loops[0], step.numbers[0]);
  const auto [y_outer, y_inner] = split_loop(graph, step.stage, step.used_loops[1], step.numbers[1]);
  step.new_loops = {x_outer, y_outer, x_inner, y_inner};
  reorder_loops(graph.edit(step.stage).nest, step.new_loops);
}

void fuse(Graph& graph, Step& step) {
  const Axis &outer = step.used_loops[0], &inner = step.used_loops[1];
  if (step.loops[0] == step.loops[1]) refuse("it needs two different loops.");
  if (Loop{outer}.is_reduction() != Loop{inner}.is_reduction()) {
    refuse("one loop runs over a reduction and the other does not. Fuse loops of the same sort.");
  }
  if (Loop{outer}.is_time() != Loop{inner}.is_time()) {
    refuse("one loop runs along the scan and the other does not. Fuse loops of the same sort.");
  }
  if (step.loops[1] != step.loops[0] + 1) {
    refuse("'{}' is not directly inside '{}': the loops are {}. Reorder them first.", inner.name(), outer.name(),
           loop_names(graph[step.stage].nest));
  }
  const Axis fused = derived(outer, outer.name() + "." + inner.name(), outer.extent() * inner.extent());
  if (outer.extent().as_integer() && inner.extent().as_integer() && !(outer->range * inner->range).is_moderate()) {
    refuse("the fused loop would have more iterations than an index can count.");
  }
  serial_loop(graph, step.stage, inner);
  serial_loop(graph, step.stage, outer).variable = fused;
  LoopNest& nest = graph.edit(step.stage).nest;
  nest.loops.erase(nest.loops.begin() + step.loops[1]);
  nest.relations.emplace_back(Fuse{outer, inner, fused});
  move_sites(graph, step.stage, outer, fused);
  move_sites(graph, step.stage, inner, fused);
  step.new_loops = {fused};
}

void reorder(Graph& graph, Step& step) { reorder_loops(graph.edit(step.stage).nest, step.used_loops); }

void vectorize(Graph& graph, Step& step) {
  require_spatial(graph, step);
  Loop& loop = serial_loop(graph, step.stage, step.used_loops[0]);
  for (const Loop& other : graph[step.stage].nest.loops) {
    if (other.kind != LoopKind::vectorized) continue;
    refuse(
        "loop '{}' is vectorized already, and a stage has one such loop. Unroll this one, or fuse the two before "
        "vectorizing either.",
        other.variable.name());
  }
  require_constant_extent(loop.variable, limits::vector_lanes);
  loop.kind = LoopKind::vectorized;
}

void unroll(Graph& graph, Step& step) {
  Loop& loop = serial_loop(graph, step.stage, step.used_loops[0]);
  require_constant_extent(loop.variable, limits::unrolled_copies);
  loop.kind = LoopKind::unrolled;
}

void parallel(Graph& graph, Step& step) {
  require_spatial(graph, step);
  serial_loop(graph, step.stage, step.used_loops[0]).kind = LoopKind::parallel;
}

void bind(Graph& graph, Step& step) {
  if (step.text != "blocks" && step.text != "threads") refuse("a loop can be bound to blocks or to threads.");
  const bool to_threads = step.text == "threads";
  if (!to_threads || !Loop{step.used_loops[0]}.is_reduction()) require_spatial(graph, step);
  serial_loop(graph, step.stage, step.used_loops[0]).kind = to_threads ? LoopKind::threads : LoopKind::blocks;
}

void prefetch(Graph& graph, Step& step) {
  const int producer = step.stages[0];
  if (graph[producer].kind == Definition::Kind::past)
    refuse("scan '{}' has only just written what it reads of itself.", graph[producer].name);
  std::vector<int> readers = stages_inside(graph, step.stage);
  readers.push_back(step.stage);
  const auto reads = [&](int id) { return std::ranges::count(graph[id].producers, producer) > 0; };
  if (std::ranges::none_of(readers, reads))
    refuse("neither it nor a stage computed inside it reads '{}'.", graph[producer].name);
  if (step.numbers[0] < 0 || step.numbers[0] > (1 << 20)) refuse("the distance must be between 0 and {}.", 1 << 20);
  graph.edit(step.stage).prefetches.push_back({producer, step.used_loops[0], step.numbers[0]});
}

}  // namespace weft::primitives
