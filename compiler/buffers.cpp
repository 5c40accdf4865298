#include <weft/compiler/buffers.h>
#include <weft/ir/simplify.h>

namespace weft {

Placement place(const StageState& stage, int component, const Region& region, Storage::Scope scope) {
  constexpr int64_t conflict_bytes = 1024, line_bytes = 64;
  const DType type = stage.types[component];
  const bool own = scope != Storage::Scope::argument && scope != Storage::Scope::table;
  std::vector<Expr> strides(region.extents.size());
  Expr size = make_integer(i64, 1);
  for (size_t axis = strides.size(); axis-- > 0;) {
    const int64_t bytes = size.as_integer().value_or(0) * byte_size(type);
    if (own && bytes > 0 && bytes % conflict_bytes == 0 && region.extents[axis].as_integer() != 1) {
      size = simplify(size + line_bytes / byte_size(type));
    }
    strides[axis] = size;
    size = simplify(size * region.extents[axis]);
  }
  const std::string name = stage.types.size() > 1 ? stage.name + "." + std::to_string(component) : stage.name;
  const auto table = scope == Storage::Scope::table ? stage.origin->table : std::nullopt;
  return {std::make_shared<const Storage>(Storage{name, type, size, scope, table}), region.mins, strides};
}

Stmt flatten_accesses(const Stmt& stmt, const Placements& placements) {
  Rewriter flatten([&](const Expr& node) {
    const auto* access = as<Access>(node);
    if (access == nullptr) return node;
    const Placement& placement = placements.at(access->stage)[access->component];
    Expr position = make_zero(i64);
    for (size_t axis = 0; axis < node->args.size(); ++axis) {
      const Expr offset = make_op(Op::sub, i64, {node->args[axis], placement.mins[axis]});
      position = make_op(Op::add, i64, {position, make_op(Op::mul, i64, {offset, placement.strides[axis]})});
    }
    return make_load(placement.storage, position);
  });
  return map_exprs(stmt, std::ref(flatten));
}

}  // namespace weft
