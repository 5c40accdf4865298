#include <weft/schedules/placement.h>
#include <weft/schedules/primitives.h>
#include <weft/schedules/scans.h>

#include <algorithm>
#include <array>

namespace weft {
namespace {

using primitives::refuse;

constexpr int list = Primitive::list;

constexpr std::array<Primitive, 23> table = {{
    {"split", primitives::split, 0, 1, 1},
    {"tile", primitives::tile, 0, 2, 2},
    {"fuse", primitives::fuse, 0, 2, 0},
    {"reorder", primitives::reorder, 0, list, 0},
    {"vectorize", primitives::vectorize, 0, 1, 0},
    {"unroll", primitives::unroll, 0, 1, 0},
    {"parallel", primitives::parallel, 0, 1, 0},
    {"bind", primitives::bind, 0, 1, 0},
    {"prefetch", primitives::prefetch, 1, 1, 1},
    {"compute_at", primitives::compute_at, 1, 1, 0, true},
    {"compute_root", primitives::compute_root, 0, 0, 0},
    {"compute_with", primitives::compute_with, 1, 1, 0, true},
    {"store_at", primitives::store_at, 1, 1, 0, true},
    {"store_root", primitives::store_root, 0, 0, 0},
    {"store_in", primitives::store_in, 0, 0, 0},
    {"compute_inline", primitives::compute_inline, 0, 0, 0},
    {"cache_read", primitives::cache_read, list, 0, 0},
    {"cache_write", primitives::cache_write, 0, 0, 0},
    {"reindex", primitives::reindex, 1, 0, 0},
    {"rfactor", primitives::rfactor, 0, 1, 0},
    {"use_alternative", primitives::use_alternative, 0, 0, 0},
    {"rewrite", primitives::rewrite, 0, 0, 0},
    {"transform_layout", primitives::transform_layout, 0, 0, list},
}};

void require_live(const Graph& graph, int id) {
  if (id < 0 || id >= graph.size()) refuse("there is no stage {}: the schedule has {}.", id, graph.size());
  if (graph[id].status == StageState::Status::inlined) refuse("stage '{}' has been inlined.", graph[id].name);
  if (graph[id].status == StageState::Status::unused) refuse("nothing reads stage '{}' any more.", graph[id].name);
}

/// Checks what a saved step might get wrong, and finds its loops.
void resolve(const Graph& graph, const Primitive& primitive, Step& step) {
  const auto fits = [](int expected, size_t given) {
    return expected == list || static_cast<size_t>(expected) == given;
  };
  if (!fits(primitive.stages, step.stages.size()) || !fits(primitive.loops, step.loops.size()) ||
      !fits(primitive.numbers, step.numbers.size())) {
    refuse("it has the wrong number of arguments.");
  }
  require_live(graph, step.stage);
  for (const int id : step.stages) require_live(graph, id);
  if (!graph[step.stage].is_computed() && primitive.apply != primitives::cache_read) {
    refuse("it is an input, and has no loops. Call cache_read() for a copy that has.");
  }
  const StageState& owner = graph[primitive.loops_of_other ? step.stages[0] : step.stage];
  for (const int position : step.loops) {
    if (position < 0 || static_cast<size_t>(position) >= owner.nest.loops.size()) {
      refuse("stage '{}' has no loop {}: its loops are {}.", owner.name, position, primitives::loop_names(owner.nest));
    }
    step.used_loops.push_back(owner.nest.loops[position].variable);
  }
}

/// "split(k, 8) to stage 'y'"
std::string describe(const Graph& graph, const Step& step) {
  const auto name = [&](int id) { return id >= 0 && id < graph.size() ? graph[id].name : std::to_string(id); };
  std::string args = step.text;
  const auto append = [&](const std::string& arg) { args += (args.empty() ? "" : ", ") + arg; };
  for (const int id : step.stages) append(name(id));
  for (const Axis& loop : step.used_loops) append(loop.name());
  if (primitive_named(step.primitive).numbers != list) {
    for (const int64_t number : step.numbers) append(std::to_string(number));
  }
  return fmt::format("{}({}) to stage '{}'", step.primitive, args, name(step.stage));
}

}  // namespace

const Primitive& primitive_named(std::string_view name) {
  const auto* found = std::ranges::find(table, name, &Primitive::name);
  if (found == table.end())
    fail<ScheduleError>("there is no schedule primitive named '{}'. A later release of weft may have saved it.", name);
  return *found;
}

const Step& apply_step(Graph& graph, Step step) {
  const Primitive& primitive = primitive_named(step.primitive);
  graph.begin();
  try {
    resolve(graph, primitive, step);
    check_step_on_scan(graph, step);
    primitive.apply(graph, step);
    check_scans(graph, graph.edited());
    check_placements(graph, graph.edited());
    return graph.commit(std::move(step));
  } catch (const Error& reason) {
    graph.roll_back();
    fail<ScheduleError>("cannot apply {}: {}", describe(graph, step), reason.what());
  } catch (...) {
    graph.roll_back();
    throw;
  }
}

}  // namespace weft
