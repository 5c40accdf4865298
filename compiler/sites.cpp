#include <weft/compiler/sites.h>
#include <weft/ir/simplify.h>
#include <weft/schedules/bindings.h>
#include <weft/schedules/placement.h>

#include <algorithm>

namespace weft {
namespace {

/// One of the stages that share loops.
struct Member {
  int id;
  Slide slide;
  Surroundings around;
  size_t shared = 0;  ///< how many of its loops
  Nest nest = {};
};

std::vector<int> with_guests(const Graph& graph, int host) {
  std::vector<int> stages = graph[host].guests;
  stages.insert(stages.begin(), host);
  return stages;
}

/// A variable for each shared loop, as long as the longest of the loops that it stands for.
std::vector<Axis> share_loops(const Graph& graph, int host, std::vector<Member>& members) {
  const LoopNest& nest = graph[host].nest;
  std::vector<Expr> extents;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    member->shared = member->id == host ? extents.size() : nest.position(graph[member->id].with->loop) + 1;
    if (member->shared == 0) continue;
    const std::vector<Axis> own = unfold_over(graph[member->id], member->slide.computed).variables;
    for (size_t i = 0; i < member->shared; ++i) {
      if (i == extents.size()) extents.push_back(own[i].extent());
      if (!equal(extents[i], own[i].extent())) extents[i] = simplify(max(extents[i], own[i].extent()));
    }
  }
  std::vector<Axis> shared;
  for (size_t i = 0; i < extents.size(); ++i)
    shared.push_back(make_axis(nest.loops[i].variable.name(), Variable::Role::spatial, extents[i]));
  return shared;
}

/// Builds the nest of each member, the host first, and joins them in their shared loops.
Stmt build_together(NestContext& context, int host, std::vector<Member>& members) {
  std::vector<Axis> shared = share_loops(*context.graph, host, members);
  for (Stmt body;;) {
    for (Member& member : members) {
      if (member.shared != shared.size()) continue;
      member.nest = build_nest(context, member.id, member.slide, member.around, shared);
      body = make_stmt(Block{{body, member.nest.loops}});
    }
    if (shared.empty()) return body;
    const Axis variable = shared.back();
    shared.pop_back();
    const LoopKind kind = (*context.graph)[host].nest.loops[shared.size()].kind;
    body = make_stmt(For{variable, make_zero(i64), variable.extent(), kind, body});
    body = with_kept_storage(context, members[0].around.loops.size() + shared.size(), body);
  }
}

/// In a loop that warms up, a stage is needed as soon as one of its readers runs.
Surroundings from_first_use(const Graph& graph, int id, Surroundings around) {
  if (!around.warms_up) return around;
  Enclosure& loop = around.loops.back();
  for (int reader : graph[id].consumers) {
    while (graph[reader].at && !around.starts.contains(reader)) reader = graph[reader].at->stage;
    if (!around.starts.contains(reader)) continue;
    loop.first = std::min(loop.first, around.starts.at(reader));
    around.body_runs = true;
  }
  return around;
}

/// A part of a scan needs all of time, and all of the axes that are coupled.
Region with_its_past(const Region& needed, const Scan& scan, const Shape& shape) {
  Region region = Region::whole(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (static_cast<int>(axis) == scan.axis || scan.is_coupled[axis]) continue;
    region.mins[axis] = needed.mins[axis];
    region.extents[axis] = needed.extents[axis];
  }
  return region;
}

}  // namespace

Stmt build_root(const Graph& graph, int root, Placements& placements) {
  NestContext context{&graph, &placements};
  std::vector<Member> members;
  for (const int id : with_guests(graph, root)) members.push_back({id, {Region::whole(graph[id].shape)}, {}});
  Stmt nest = build_together(context, root, members);
  // Only now, since a warm-up moves the placements inside it.
  for (const Member& member : members) {
    std::vector<int> stages = stages_inside(graph, member.id);
    stages.push_back(member.id);
    for (const int id : stages) {
      if (graph[id].formula.scan && graph[id].past >= 0 && placements.contains(id))
        placements[graph[id].past] = placements.at(id);
    }
  }
  return nest;
}

Stmt with_producers(NestContext& context, int host, const Stmt& body, Surroundings& around) {
  const Graph& graph = *context.graph;
  std::vector<Member> members;
  for (const int id : with_guests(graph, host)) {
    Surroundings own = from_first_use(graph, id, around);
    auto slide = slide_for(body, id, graph[id].shape, own, loops_inside_storage(graph, id).size());
    if (!slide) continue;
    if (const auto& scan = graph[id].formula.scan)
      slide->computed = with_its_past(slide->computed, *scan, graph[id].shape);
    if (slide->start) around.starts[id] = own.loops.back().first = *slide->start;
    members.push_back({id, std::move(*slide), std::move(own)});
  }
  if (members.empty()) return body;

  Stmt result = make_stmt(Block{{build_together(context, host, members), body}});
  for (const Member& member : members) {
    const Slide& slide = member.slide;
    const auto scope =
        graph.is_for_gpus() && !is_in_thread(graph, member.id) ? Storage::Scope::shared : Storage::Scope::local;
    const auto [stored, fold, slack] =
        storage_for(slide, member.nest.written, result, member.id, graph[member.id].shape);
    for (size_t i = 0; i < graph[member.id].types.size(); ++i) {
      Placement placement = place(graph, member.id, static_cast<int>(i), stored, scope, slack);
      placement.fold = fold;
      if (slide.loops.empty()) result = make_stmt(Allocate{placement.storage, result});
      if (!slide.loops.empty()) context.kept.push_back({around.loops.size() - slide.loops.size(), placement.storage});
      (*context.placements)[member.id].push_back(std::move(placement));
    }
  }
  return result;
}

Stmt with_kept_storage(NestContext& context, size_t depth, Stmt loop) {
  for (const NestContext::Kept& kept : context.kept) {
    if (kept.depth == depth) loop = make_stmt(Allocate{kept.storage, loop});
  }
  std::erase_if(context.kept, [&](const NestContext::Kept& kept) { return kept.depth == depth; });
  return loop;
}

}  // namespace weft
