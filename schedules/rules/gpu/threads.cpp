#include <weft/ir/congruence.h>
#include <weft/ir/linear.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/gpu/device.h>
#include <weft/schedules/rules/gpu/threads.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>
#include <ranges>

namespace weft::rules::gpu {
namespace {

using weft::gpu::widest_access;

// Limits on what is tried.
/// A longer formula is not unrolled, nor computed again by each block that needs it.
constexpr double most_unrolled_operations = 64, most_repeated_operations = 2;
constexpr int64_t most_unrolled_terms = 64;
/// The threads that fill shared memory across its rows take this many elements of each, which is a sector of floats.
constexpr int64_t run_across_rows = 8;

/// `first` in this order, and then the stage's other loops.
void put_first(Stage stage, std::vector<Axis> first) {
  for (const Axis& loop : stage.loops()) {
    if (!is_among(first, loop)) first.push_back(loop);
  }
  if (!std::ranges::equal(first, stage.loops(), [](const Axis& a, const Axis& b) { return a.same_as(b); }))
    stage.reorder(first);
}

}  // namespace

int64_t wide_lanes(const Scope& scope, int id) {
  return std::min(widest_access / byte_size(std::ranges::max(scope[id].types, {}, byte_size)), 4);
}

bool is_wide(const Scope& scope, int id, const std::vector<Axis>& axes, int64_t lanes) {
  const Shape extents = extents_of(axes);
  if (axes.empty() || !prove(element_count(extents) % lanes == 0)) return false;
  if (!std::all_of(extents.begin() + 1, extents.end(), is_constant) || element_count(extents).as_integer() == 0)
    return false;
  const Axis run = make_axis("run", Variable::Role::spatial, simplify(element_count(extents) / lanes));
  const Axis lane = make_axis("lane", Variable::Role::spatial, make_integer(i64, lanes));
  ExprMap<Expr> digits;
  Expr rest = run * lanes + lane;
  for (size_t i = axes.size(); i-- > 0;)
    digits[axes[i]] = simplify(i == 0 ? rest : std::exchange(rest, rest / extents[i]) % extents[i]);
  bool result = true;
  for (const Expr& value : scope[id].formula.values) {
    visit(simplify(value, {}, digits), [&](const Expr& node) {
      if (node->type == boolean && !node->reads && depends_on(node, lane)) result = false;
      if (as<Access>(node) == nullptr) return;
      Linear position = Linear::of(simplify(flatten(node->args, scope[as<Access>(node)->stage].shape)));
      if (!depends_on(position.expr(), lane)) return;
      position.add(Linear::of(lane), -1);
      result =
          result && !depends_on(position.expr(), lane) && position.gcd() % lanes == 0 && position.constant % lanes == 0;
    });
  }
  return result;
}

Axis spread(Scope& scope, int id, const std::vector<Axis>& loops, int64_t threads) {
  scope.close(id);
  if (loops.empty()) return {};
  Stage stage = scope.stage(id);
  put_first(stage, loops);
  const auto [block, thread] = stage.split(fuse_all(stage, loops), threads);
  stage.bind(block, GpuUnit::blocks).bind(thread, GpuUnit::threads);
  return thread;
}

Axis spread_elements(Scope& scope, int id, bool in_runs) {
  Stage stage = scope.stage(id);
  const std::vector<Axis> axes = stage.axes();
  std::vector<Axis> loops = stage.loops();
  const bool is_plain = scope[id].nest.is_plain(scope[id].formula);
  std::erase_if(loops, [](const Axis& loop) { return Loop{loop}.is_reduction(); });
  if (!in_runs || loops.empty() || scope[id].formula.combiner || scope.view(id).operations > most_unrolled_operations)
    return spread(scope, id, loops);
  // Runs are longer than usual where all types are narrow.
  int64_t bytes = byte_size(std::ranges::max(scope[id].types, {}, byte_size));
  for (const AccessPattern& read : scope.view(id).reads) bytes = std::max<int64_t>(bytes, read.element_bytes);
  const int64_t usual = wide_lanes(scope, id);
  for (int64_t lanes = std::max(widest_access / bytes, usual); is_plain && lanes >= usual; lanes /= 2) {
    if (!is_wide(scope, id, axes, lanes) && !is_wide(scope, id, {axes.back()}, lanes)) continue;
    const auto [runs, lane] = stage.split(fuse_all(stage, loops), lanes);
    stage.unroll(lane);
    spread(scope, id, {runs});
    return lane;
  }
  // A thread keeps several loads in flight, and its neighbours still take neighbouring elements.
  const auto [block, within] = stage.split(fuse_all(stage, loops), usual * usual_threads);
  const Axis turn = share_block(stage, {block}, {within}, 1, usual_threads)[1];
  stage.unroll(turn);
  scope.close(id);
  return turn;
}

std::array<Axis, 2> share_block(Stage root, std::vector<Axis> blocks, std::vector<Axis> within, int64_t lanes,
                                int64_t threads) {
  const size_t outer = blocks.size();
  blocks.insert(blocks.end(), within.begin(), within.end());
  put_first(root, blocks);
  blocks.resize(outer);
  if (lanes > 1) {
    const auto [runs, lane] = root.split(within.back(), lanes);
    root.unroll(lane);
    within.back() = runs;
  }
  const auto [turn, thread] = root.split(fuse_all(root, within), threads);
  const Axis block = fuse_all(root, blocks);
  root.reorder({thread, turn}).bind(block, GpuUnit::blocks).bind(thread, GpuUnit::threads);
  return {block, turn};
}

void fill_together(Scope& scope, int id, bool is_aligned, bool is_across) {
  scope.close(id);
  Stage stage = scope.stage(id);
  std::vector<Axis> loops = stage.loops();
  if (loops.empty()) return;
  const size_t last = loops.size() - 1;
  const int64_t lanes = wide_lanes(scope, id);
  const bool in_runs = is_aligned && is_wide(scope, id, {loops[is_across ? last - 1 : last]}, lanes);
  if (is_across) {
    const auto [outer, inner] = stage.split(loops[last - 1], run_across_rows);
    loops[last - 1] = outer;
    loops.push_back(inner);
    stage.reorder(loops);
  }
  if (in_runs) {
    const auto [runs, lane] = stage.split(loops.back(), lanes);
    stage.unroll(lane);
    loops.back() = runs;
  }
  stage.bind(fuse_all(stage, loops), GpuUnit::threads);
}

std::optional<Stage> packed_along(Scope& scope, const View& reader, const Reach& reach, size_t dim) {
  const auto along = std::ranges::find(reach.axes, static_cast<int>(dim), &Reach::Along::same_dim);
  if (!scope.is_bound(reach.stage) || along == reach.axes.end() || along + 1 == reach.axes.end()) return {};
  Stage packed = scope.stage(reach.stage).cache_read({scope.stage(reader.stage)});
  packed.transform_layout([&](std::vector<Expr> indices) {
    const auto moved = indices.begin() + (along - reach.axes.begin());
    std::rotate(moved, moved + 1, indices.end());
    return indices;
  });
  return packed;
}

bool is_cheap_feeder(const Scope& scope, int id) {
  const StageState& stage = scope[id];
  return scope.is_open(id) && !scope.is_bound(id) && !stage.is_output && !stage.formula.combiner &&
         !stage.formula.scan && stage.consumers.size() == 1 && stage.types.size() == 1 &&
         scope.reduction_behind(id) < 0 && stage.nest.is_plain(stage.formula) &&
         scope.view(id).operations <= most_repeated_operations;
}

void inline_cheap_feeders(Scope& scope, int id) {
  for (const int operand : std::vector(scope[id].producers)) {
    if (is_cheap_feeder(scope, operand)) scope.stage(operand).compute_inline();
  }
}

const AccessPattern* largest_read(const View& view) {
  const auto size = [&](const AccessPattern& pattern) { return pattern.footprint(view.extents()); };
  return view.reads.empty() ? nullptr : &*std::ranges::max_element(view.reads, {}, size);
}

void unroll_window(Scope& scope, const View& view) {
  const std::vector<Expr> tests = conjuncts(scope[view.stage].formula.where);
  double copies = 1;
  for (const Dim& dim : std::views::reverse(view.dims)) {
    if (!dim.reduction) break;
    const auto picks = [&](const Expr& test) { return solve_congruence(test, dim.loop).has_value(); };
    copies *= real(std::max<int64_t>(dim.extent, 1));
    if (dim.symbolic || copies > most_unrolled_terms || std::ranges::any_of(tests, picks)) break;
    scope.stage(view.stage).unroll(dim.loop);
  }
}

std::vector<size_t> joinable(const View& view, std::vector<size_t> dims) {
  const auto last = std::find_if(dims.rbegin(), dims.rend(), [&](size_t d) { return view.dims[d].symbolic; });
  if (last != dims.rend()) dims.erase(dims.begin(), last.base() - 1);
  return dims;
}

std::vector<Axis> join_sides(Scope& scope, const Group& group, const std::vector<std::vector<size_t>>& sides) {
  const View& anchor = *group.anchor;
  const auto is_in_side = [&](size_t d) {
    return std::ranges::any_of(sides, [&](const std::vector<size_t>& side) { return std::ranges::count(side, d) > 0; });
  };
  scope.stage(anchor.stage).transform_layout([&](const std::vector<Expr>& old) {
    std::vector<Expr> indices;
    for (size_t d = 0; d < old.size(); ++d) {
      if (!is_in_side(d)) indices.push_back(old[d]);
    }
    for (const std::vector<size_t>& side : sides) {
      Expr& index = indices.emplace_back(old[side[0]]);
      for (const size_t d : std::span(side).subspan(1)) index = index * anchor.dims[d].extent + old[d];
    }
    return indices;
  });

  std::vector<std::vector<Axis>> joined;
  std::vector<Axis> inner;
  for (const std::vector<size_t>& side : sides) {
    joined.emplace_back();
    for (const size_t d : side) joined.back().push_back(inner.emplace_back(group.root.dims[group.root_dims[d]].loop));
  }
  Stage root = scope.stage(group.root.stage);
  std::vector<Axis> loops = root.loops();
  std::erase_if(loops, [&](const Axis& loop) { return is_among(inner, loop); });
  inner.insert(inner.begin(), loops.begin(), loops.end());
  put_first(root, inner);
  for (const std::vector<Axis>& side : joined) loops.push_back(fuse_all(root, side));
  return loops;
}

}  // namespace weft::rules::gpu
