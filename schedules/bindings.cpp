// A bound loop means what a parallel one does, so its iterations are independent. These rules only keep the shape that
// lowering maps to a launch: blocks outermost, and each stage's threads in one run of loops.

#include <weft/ir/print.h>
#include <weft/runtime/gpu/device.h>
#include <weft/schedules/bindings.h>
#include <weft/schedules/primitives.h>

#include <algorithm>

namespace weft {
namespace {

using primitives::refuse;

bool is_threads(const Loop& loop) { return loop.kind == LoopKind::threads; }

bool has_bound_loop(const StageState& stage) {
  return std::ranges::any_of(stage.nest.loops, [](const Loop& loop) { return is_bound(loop.kind); });
}

/// The threads of a warp each take some of the terms, and then combine their totals.
void check_warp_reduction(const StageState& stage, size_t position) {
  const std::span<const Loop> loops = stage.nest.loops;
  const Axis& lane = loops[position].variable;
  if (lane.extent().as_integer().value_or(INT64_MAX) > gpu::warp_threads) {
    refuse("loop '{}' runs over a reduction, and has the extent {}. At most the {} threads of a warp can share terms.",
           lane.name(), brief(lane.extent()), gpu::warp_threads);
  }
  const auto is_in_tile = [](const Loop& loop) {
    return !is_threads(loop) &&
           (loop.is_reduction() || loop.kind == LoopKind::unrolled || loop.kind == LoopKind::vectorized);
  };
  if (std::ranges::none_of(loops.first(position), &Loop::is_reduction) &&
      std::ranges::all_of(loops.subspan(position + 1), is_in_tile))
    return;
  refuse(
      "threads would share the terms of '{}' along '{}', which must then be its outermost loop over terms, with only "
      "unbound loops over terms and unrolled ones inside it. Its loops are: {}.",
      stage.name, lane.name(), primitives::loop_names(stage.nest));
}

void check_loops(const Graph& graph, int id) {
  const StageState& stage = graph[id];
  const std::vector<Loop>& loops = stage.nest.loops;
  if (stage.with || !stage.guests.empty())
    refuse("'{}' shares loops with another stage, so none can be bound.", stage.name);
  if (is_in_thread(graph, id)) {
    refuse("'{}' would be computed by each thread for itself, inside a loop over threads, so it can bind no loop.",
           stage.name);
  }
  bool has_threads = false;
  for (size_t i = 0; i < loops.size(); ++i) {
    const std::string& name = loops[i].variable.name();
    if (loops[i].kind == LoopKind::blocks && stage.at)
      refuse("loop '{}' of '{}' is bound to blocks, which only a stage at the root can have.", name, stage.name);
    const bool follows_its_kind = i == 0 || loops[i - 1].kind == loops[i].kind;
    if (loops[i].kind == LoopKind::blocks && !follows_its_kind) {
      refuse("loop '{}' of '{}' is bound to blocks, so all loops around it must be too. Its loops are: {}.", name,
             stage.name, primitives::loop_names(stage.nest));
    }
    if (!is_threads(loops[i])) continue;
    if (std::exchange(has_threads, true) && !follows_its_kind) {
      refuse("the loops of '{}' that are bound to threads must be next to each other, but '{}' lies before '{}'.",
             stage.name, loops[i - 1].variable.name(), name);
    }
    if (loops[i].is_reduction()) check_warp_reduction(stage, i);
  }
}

void check_site(const Graph& graph, int id, const Site& site) {
  if (site.stage == Site::root) return;
  const LoopNest& nest = graph[site.stage].nest;
  const size_t next = nest.position(site.loop) + 1;
  if (next == 0 || next == nest.loops.size() || !is_bound(nest.loops[next].kind) ||
      nest.loops[next].kind != nest.loops[next - 1].kind)
    return;
  refuse("'{}' would lie between '{}' and '{}' of '{}', which are bound together. Place it inside or outside both.",
         graph[id].name, site.loop.name(), nest.loops[next].variable.name(), graph[site.stage].name);
}

void check_memory(const Graph& graph, int id) {
  const StageState& stage = graph[id];
  if (stage.memory == GpuMemory::registers && !is_in_thread(graph, id))
    refuse("'{}' can be in registers only if it is computed inside a loop that is bound to threads.", stage.name);
  if (stage.memory == GpuMemory::shared && (!stage.at || is_in_thread(graph, id))) {
    refuse("'{}' can be in shared memory only if it is computed at a loop of another stage, outside those of threads.",
           stage.name);
  }
}

}  // namespace

bool is_in_thread(const Graph& graph, int id) {
  for (; graph[id].at; id = graph[id].at->stage) {
    const LoopNest& nest = graph[graph[id].at->stage].nest;
    if (std::ranges::any_of(std::span(nest.loops).first(nest.position(graph[id].at->loop) + 1), is_threads))
      return true;
  }
  return false;
}

void check_bindings(const Graph& graph, int id) {
  if (has_bound_loop(graph[id])) check_loops(graph, id);
  for (const std::optional<Site>& site : {graph[id].at, graph[id].stored}) {
    if (site) check_site(graph, id, *site);
  }
  check_memory(graph, id);
}

void primitives::store_in(Graph& graph, Step& step) {
  if (step.text != "shared" && step.text != "registers") refuse("the memory must be shared or registers.");
  graph.edit(step.stage).memory = step.text == "shared" ? GpuMemory::shared : GpuMemory::registers;
}

}  // namespace weft
