#include <weft/ir/print.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/bindings.h>
#include <weft/schedules/placement.h>
#include <weft/schedules/primitives.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace weft {
namespace {

using primitives::refuse;

bool is_live(const StageState& stage) { return stage.status == StageState::Status::live; }

int depth_of(const Graph& graph, const Site& site) { return graph[site.stage].nest.position(site.loop); }

/// The sites that enclose a stage, innermost first.
std::vector<Site> enclosing_sites(const Graph& graph, int id) {
  std::vector<Site> sites;
  for (int inner = id; graph[inner].at; inner = sites.back().stage) {
    sites.push_back(*graph[inner].at);
    if (sites.back().stage == id) refuse("'{}' would be computed inside itself.", graph[id].name);
    if (sites.size() > limits::loops) refuse("loops would nest deeper than the limit of {}.", limits::loops);
  }
  return sites;
}

/// How many of the loops of `host`, from the outermost, enclose stage `id`.
int enclosing_loops(const Graph& graph, int id, int host) {
  if (id == host) return static_cast<int>(graph[host].nest.loops.size());
  for (const Site& site : enclosing_sites(graph, id)) {
    if (site.stage == host) return depth_of(graph, site) + 1;
  }
  return 0;
}

void check_attached(const Graph& graph, int id) {
  const StageState& stage = graph[id];
  const Site& site = *stage.at;
  if (!is_live(graph[site.stage]) || depth_of(graph, site) < 0) {
    refuse("'{}' is computed at loop '{}' of '{}', which would be gone. Move it first.", stage.name, site.loop.name(),
           graph[site.stage].name);
  }
  for (const int reader : stage.consumers) {
    if (enclosing_loops(graph, reader, site.stage) > depth_of(graph, site)) continue;
    refuse(
        "'{}' would be computed at loop '{}' of '{}', but its reader '{}' would lie outside that loop. {}"
        "The legal places for '{}' are: {}.",
        stage.name, site.loop.name(), graph[site.stage].name, graph[reader].name,
        graph[reader].is_output ? "" : "Place readers first. ", stage.name, legal_sites(graph, id));
  }
}

/// The loop that runs for a site: that of another stage, if the site's stage shares it.
Site running_loop(const Graph& graph, const Site& site) {
  const std::optional<Site>& with = graph[site.stage].with;
  const int depth = depth_of(graph, site);
  return with && depth <= depth_of(graph, *with) ? Site{with->stage, graph[with->stage].nest.loops[depth].variable}
                                                 : site;
}

LoopKind kind_of(const Graph& graph, const Site& site) {
  const Site running = running_loop(graph, site);
  return graph[running.stage].nest.loops[depth_of(graph, running)].kind;
}

bool runs_at_once(const Graph& graph, const Site& site) {
  const LoopKind kind = kind_of(graph, site);
  return kind == LoopKind::parallel || is_bound(kind);
}

/// As `legal_sites`, for the storage of a placed stage.
std::string legal_storage_sites(const Graph& graph, int id) {
  std::string result;
  for (const Site& site : enclosing_sites(graph, id)) {
    LoopNest legal;
    bool is_parallel = false;
    for (int depth = depth_of(graph, site); depth >= 0 && !is_parallel; --depth) {
      legal.loops.insert(legal.loops.begin(), graph[site.stage].nest.loops[depth]);
      is_parallel = runs_at_once(graph, {site.stage, legal.loops[0].variable});
    }
    result += fmt::format("'{}' at {}", graph[site.stage].name, primitives::loop_names(legal));
    if (is_parallel) return result;
    result += "; ";
  }
  return result + "the root";
}

/// The depth of the innermost loop that a stage shares with another, or -1.
int last_shared(const Graph& graph, int id) {
  int last = graph[id].with ? depth_of(graph, *graph[id].with) : -1;
  for (const int guest : graph[id].guests) last = std::max(last, depth_of(graph, *graph[guest].with));
  return last;
}

void check_stored(const Graph& graph, int id) {
  const StageState& stage = graph[id];
  for (const Site& around : enclosing_sites(graph, id)) {
    const int last = last_shared(graph, around.stage);
    if (depth_of(graph, around) >= last) continue;
    refuse(
        "'{0}' would slide inside loop '{1}' of '{2}', but what is placed there runs inside all the loops that '{2}' "
        "shares. Compute it at '{3}', the last of those, or further in.",
        stage.name, around.loop.name(), graph[around.stage].name,
        graph[around.stage].nest.loops.at(last).variable.name());
  }
  const Site& site = *stage.stored;
  if (site.stage != Site::root) {
    const int depth = depth_of(graph, site);
    if (depth < 0 || site.stage == id || enclosing_loops(graph, id, site.stage) <= depth) {
      refuse(
          "'{0}' would be stored at loop '{1}' of '{2}', but computed outside it. The legal places to store '{0}' are: "
          "{3}.",
          stage.name, site.loop.name(), graph[site.stage].name, legal_storage_sites(graph, id));
    }
  }
  for (const Site& between : loops_inside_storage(graph, id)) {
    if (!runs_at_once(graph, between)) continue;
    const Site shared = running_loop(graph, between);
    refuse(
        "'{0}' would be stored outside the {4} loop '{1}' of '{2}' and computed inside it, so threads would "
        "overwrite each other's rows. Split that loop into parallel strips, and store '{0}' at the strip. With these "
        "loops, the legal places are: {3}.",
        stage.name, shared.loop.name(), graph[shared.stage].name, legal_storage_sites(graph, id),
        graph.is_for_gpus() ? "bound" : "parallel");
  }
}

void check_limits(const Graph& graph, int id) {
  int64_t depth = 0, copies = 1;
  const auto count = [&](const LoopNest& nest, int loops) {
    depth += loops;
    for (const Loop& loop : std::span(nest.loops).first(loops)) {
      if (loop.kind == LoopKind::unrolled) copies *= std::max<int64_t>(*loop.variable.extent().as_integer(), 1);
      if (copies <= limits::unrolled_copies) continue;
      refuse("'{}' would be unrolled into more copies than the limit of {}. Unroll fewer or shorter loops.",
             graph[id].name, limits::unrolled_copies);
    }
  };
  count(graph[id].nest, static_cast<int>(graph[id].nest.loops.size()));
  for (const Site& site : enclosing_sites(graph, id)) count(graph[site.stage].nest, depth_of(graph, site) + 1);
  if (depth > limits::loops) refuse("loops would nest deeper than the limit of {}.", limits::loops);
}

void check_guest(const Graph& graph, int id) {
  const StageState &guest = graph[id], &host = graph[guest.with->stage];
  if (!is_live(guest) || !is_live(host) || host.with || !guest.guests.empty() || &guest == &host) {
    refuse("'{}' shares the loops of '{}', so the two must be different stored stages, and '{}' must own its loops.",
           guest.name, host.name, host.name);
  }
  if (guest.is_output && host.at) {
    refuse("'{}' is an output, and is needed whole, so it can share only the loops of a root stage.", guest.name);
  }
  const int last = depth_of(graph, *guest.with);
  if (last < 0 || static_cast<size_t>(last) >= guest.nest.loops.size()) {
    refuse("'{}' must have a loop for each that it shares with '{}', down to '{}'.", guest.name, host.name,
           guest.with->loop.name());
  }
  for (int i = 0; i <= last; ++i) {
    const Loop &own = guest.nest.loops[i], &shared = host.nest.loops[i];
    const auto can_share = [](const Loop& loop) { return !loop.is_reduction() && loop.kind != LoopKind::vectorized; };
    // The regions of placed stages are not known before lowering, which runs the longer loop.
    const bool fits =
        (host.at && shared.kind != LoopKind::unrolled) || equal(own.variable.extent(), shared.variable.extent());
    if (can_share(own) && can_share(shared) && fits) continue;
    refuse(
        "loop '{}' of '{}' (extent {}) would be shared with '{}' of '{}' (extent {}). Shared loops need equal extents "
        "at the root or when unrolled, and can be neither vectorized nor over a reduction.",
        own.variable.name(), guest.name, brief(own.variable.extent()), shared.variable.name(), host.name,
        brief(shared.variable.extent()));
  }
}

bool can_be_ordered(const Graph& graph) {
  for (const int id : graph.order()) {
    const std::optional<Site>& site = graph[id].at;
    if (site && !graph[id].guests.empty() && !order_at(graph, *site, stages_inside(graph, site->stage))) return false;
  }
  return root_order(graph).has_value();
}

/// Gives a stage its own loops, and moves it and its guests. Each is then stored where it is computed.
void move_to(Graph& graph, int id, const std::optional<Site>& site) {
  StageState& stage = graph.edit(id);
  if (stage.with) std::erase(graph.edit(stage.with->stage).guests, id);
  stage.with.reset();
  stage.stored.reset();
  stage.at = site;
  for (const int guest : stage.guests) {
    graph.edit(guest).at = site;
    graph.edit(guest).stored.reset();
  }
}

void store(Graph& graph, int id, const Site& site) {
  if (!graph[id].at) refuse("it is computed and stored whole, at the root. Call compute_at first.");
  graph.edit(id).stored = site;
}

}  // namespace

bool same_site(const std::optional<Site>& a, const std::optional<Site>& b) {
  return a && b ? a->stage == b->stage && a->loop.same_as(b->loop) : !a && !b;
}

std::string legal_sites(const Graph& graph, int id) {
  const std::vector<int>& readers = graph[id].consumers;
  std::vector<int> hosts = {readers[0]};
  for (int inner = readers[0]; graph[inner].at && hosts.size() < limits::loops; inner = hosts.back()) {
    hosts.push_back(graph[inner].at->stage);
  }
  std::string result;
  for (const int host : hosts) {
    LoopNest common = graph[host].nest;
    for (const int reader : readers)
      common.loops.resize(std::min<size_t>(common.loops.size(), enclosing_loops(graph, reader, host)));
    if (!common.loops.empty()) result += fmt::format("'{}' at {}; ", graph[host].name, primitives::loop_names(common));
  }
  return result + "the root";
}

std::vector<int> stages_inside(const Graph& graph, int id) {
  std::vector<int> order;
  std::unordered_set<int> seen;
  std::vector<std::pair<int, size_t>> path = {{id, 0}};
  while (!path.empty()) {
    auto& [stage, done] = path.back();
    if (done == graph[stage].producers.size()) {
      order.push_back(stage);
      path.pop_back();
    } else if (const int producer = graph[stage].producers[done++];
               graph[producer].at && seen.insert(producer).second) {
      path.emplace_back(producer, 0);
    }
  }
  return {order.rbegin() + 1, order.rend()};
}

std::optional<std::vector<int>> root_order(const Graph& graph) {
  const std::vector<int> stages = graph.order();
  std::vector<int> root(graph.size()), rank(graph.size());
  for (size_t i = stages.size(); i-- > 0;) {
    const int id = stages[i];
    root[id] = graph[id].at ? root[graph[id].at->stage] : id;
    rank[id] = static_cast<int>(i);
  }
  const auto unit = [&](int id) { return graph[root[id]].with ? graph[root[id]].with->stage : root[id]; };

  std::vector<std::vector<int>> readers(graph.size());
  std::vector<int> waiting(graph.size());
  size_t units = 0;
  for (const int id : stages) {
    if (graph[id].is_computed() && unit(id) == id) ++units;
    for (const int producer : graph[id].producers) {
      if (!graph[producer].is_computed() || root[producer] == root[id]) continue;
      readers[unit(producer)].push_back(unit(id));
      ++waiting[unit(id)];
    }
  }
  std::set<std::pair<int, int>> ready;
  for (const int id : stages) {
    if (graph[id].is_computed() && unit(id) == id && waiting[id] == 0) ready.emplace(rank[id], id);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value().second);
    for (const int reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.emplace(rank[reader], reader);
    }
  }
  return order.size() == units ? std::optional(order) : std::nullopt;
}

std::optional<std::vector<int>> order_at(const Graph& graph, const Site& site, const std::vector<int>& inside) {
  std::vector<int> waiting, order;
  std::ranges::copy_if(inside, std::back_inserter(waiting),
                       [&](int id) { return same_site(graph[id].at, site) && !graph[id].with; });
  if (!graph.has_guests()) return waiting;
  const auto is_waiting = [&](int id) {
    while (graph[id].at && !same_site(graph[id].at, site)) id = graph[id].at->stage;
    return std::ranges::count(waiting, graph[id].with ? graph[id].with->stage : id) > 0;
  };
  // A stage at the site is never read by another that is computed inside it, so this also finds a guest's host.
  const auto is_awaited = [&](int id) { return std::ranges::any_of(graph[id].consumers, is_waiting); };
  while (!waiting.empty()) {
    const auto next = std::ranges::find_if(
        waiting, [&](int id) { return !is_awaited(id) && std::ranges::none_of(graph[id].guests, is_awaited); });
    if (next == waiting.end()) return {};
    order.push_back(*next);
    waiting.erase(next);
  }
  return order;
}

std::vector<Site> loops_inside_storage(const Graph& graph, int id) {
  std::vector<Site> loops;
  if (!graph[id].stored) return loops;
  for (const Site& site : enclosing_sites(graph, id)) {
    for (int depth = depth_of(graph, site); depth >= 0; --depth) {
      const Loop& loop = graph[site.stage].nest.loops[depth];
      if (same_site(graph[id].stored, Site{site.stage, loop.variable})) return loops;
      if (loop.kind != LoopKind::vectorized) loops.push_back({site.stage, loop.variable});
    }
  }
  return loops;
}

void check_placements(const Graph& graph, const std::vector<int>& edited) {
  std::set<int> changed(edited.begin(), edited.end());
  for (const int id : edited) changed.insert(graph[id].guests.begin(), graph[id].guests.end());
  std::set<int> affected = changed;
  for (const int id : changed) {
    for (const int inner : stages_inside(graph, id)) affected.insert(inner);
  }
  for (const int id : affected) {
    if (graph[id].with) check_guest(graph, id);
  }
  for (const int id : affected) {
    if (is_live(graph[id]) && graph[id].at) check_attached(graph, id);
  }
  for (const int id : affected) {
    if (is_live(graph[id])) check_limits(graph, id);
    if (is_live(graph[id]) && graph[id].stored) check_stored(graph, id);
    if (is_live(graph[id])) check_bindings(graph, id);
  }
  if (graph.has_guests() && !can_be_ordered(graph)) {
    refuse("stages that share loops would depend on each other's results. Only independent stages can share loops.");
  }
}

namespace primitives {

void compute_root(Graph& graph, Step& step) { move_to(graph, step.stage, {}); }

void compute_at(Graph& graph, Step& step) {
  if (graph[step.stage].is_output) {
    refuse(
        "it is an output, and is needed whole. Call cache_write() before its loop steps, and compute the stage that "
        "this returns at a loop of '{}'.",
        graph[step.stage].name);
  }
  move_to(graph, step.stage, Site{step.stages[0], step.used_loops[0]});
}

void store_at(Graph& graph, Step& step) { store(graph, step.stage, {step.stages[0], step.used_loops[0]}); }

void store_root(Graph& graph, Step& step) { store(graph, step.stage, {Site::root, {}}); }

void compute_with(Graph& graph, Step& step) {
  const std::optional<Site> site = graph[step.stages[0]].at;
  const std::optional<Site> stored = same_site(graph[step.stage].at, site) ? graph[step.stage].stored : std::nullopt;
  move_to(graph, step.stage, site);
  graph.edit(step.stage).stored = stored;
  graph.edit(step.stage).with = Site{step.stages[0], step.used_loops[0]};
  graph.edit(step.stages[0]).guests.push_back(step.stage);
  graph.note_guest();
}

}  // namespace primitives
}  // namespace weft
