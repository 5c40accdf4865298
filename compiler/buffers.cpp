#include <weft/compiler/buffers.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/gpu/device.h>

#include <algorithm>

namespace weft {
namespace {

/// Undoes what a fused loop makes of two neighbouring axes: (f / w, f % w) becomes (0, f) where rows hold w elements.
/// The simplifier does this only for a constant w, since it doesn't hold for w = 0, when nothing is accessed.
std::vector<Expr> join_digits(std::vector<Expr> indices, const Placement& placement) {
  if (placement.fold || std::ranges::all_of(placement.strides, is_constant)) return indices;
  for (size_t low = 1; low < indices.size(); ++low) {
    if (!is_op(indices[low], Op::mod)) continue;
    const Expr whole = indices[low]->args[0], row = indices[low]->args[1];
    const Expr quotient = simplify(whole / row), stride = simplify(placement.strides[low] * row);
    for (size_t high = 0; high < low; ++high) {
      if (!equal(indices[high], quotient) || !equal(placement.strides[high], stride)) continue;
      indices[high] = make_zero(i64);
      indices[low] = whole;
      break;
    }
  }
  return indices;
}

/// The distance between rows of so many bytes that keeps them from crowding a few cache sets, or banks of shared
/// memory.
int64_t spread_rows(int64_t bytes, Storage::Scope scope, bool is_for_gpus) {
  constexpr int64_t conflict_bytes = 1024, line_bytes = 64;
  if (scope == Storage::Scope::shared) return gpu::shared_stride(bytes);
  return !is_for_gpus && bytes % conflict_bytes == 0 ? bytes + line_bytes : bytes;
}

}  // namespace

Placement place(const Graph& graph, int id, int component, const Region& region, Storage::Scope scope, int64_t slack) {
  const StageState& stage = graph[id];
  const DType type = stage.types[component];
  const bool own = scope != Storage::Scope::argument && scope != Storage::Scope::table;
  std::vector<Expr> strides(region.extents.size());
  Expr size = make_integer(i64, 1);
  for (size_t axis = strides.size(); axis-- > 0;) {
    const int64_t bytes = size.as_integer().value_or(0) * byte_size(type);
    if (own && bytes > 0 && region.extents[axis].as_integer() != 1)
      size = make_integer(i64, spread_rows(bytes, scope, graph.is_for_gpus()) / byte_size(type));
    strides[axis] = size;
    size = simplify(size * region.extents[axis]);
  }
  if (slack > 0) size = simplify(size + slack);
  const std::string name = stage.types.size() > 1 ? stage.name + "." + std::to_string(component) : stage.name;
  const auto table = scope == Storage::Scope::table ? stage.origin->table : std::nullopt;
  const bool is_contended = graph.is_for_gpus() && stage.formula.scan;
  return {std::make_shared<const Storage>(
              Storage{name, type, size, scope, table, id, stage.memory.has_value(), is_contended}),
          region.mins, strides};
}

Expr position_in(const Placement& placement, const std::vector<Expr>& indices) {
  const std::vector<Expr> joined = join_digits(indices, placement);
  Expr position = make_zero(i64);
  for (size_t axis = 0; axis < joined.size(); ++axis) {
    Expr offset = make_op(Op::sub, i64, {joined[axis], placement.mins[axis]});
    if (placement.fold && placement.fold->axis == axis)
      offset = make_op(Op::mod, i64, {offset, make_integer(i64, placement.fold->rows)});
    position = make_op(Op::add, i64, {position, make_op(Op::mul, i64, {offset, placement.strides[axis]})});
  }
  return position;
}

Stmt flatten_accesses(const Stmt& stmt, const Placements& placements) {
  Rewriter flatten([&](const Expr& node) {
    const auto* access = as<Access>(node);
    if (access == nullptr) return node;
    const Placement& placement = placements.at(access->stage)[access->component];
    return make_load(placement.storage, position_in(placement, node->args));
  });
  return map_exprs(stmt, std::ref(flatten));
}

}  // namespace weft
