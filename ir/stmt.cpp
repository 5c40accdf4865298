#include <weft/ir/stmt.h>

namespace weft {
namespace {

template <class Kind>
Stmt wrap(Kind kind) {
  return std::make_shared<const StmtNode>(StmtNode{std::move(kind)});
}

/// The one list of each statement's children. `kind` is const for visiting and a copy for rebuilding.
template <class Kind, class OnStmt, class OnExpr>
void children(Kind& kind, const OnStmt& stmt, const OnExpr& expr) {
  using Plain = std::remove_const_t<Kind>;
  if constexpr (std::is_same_v<Plain, For>) {
    expr(kind.begin);
    expr(kind.end);
    stmt(kind.body);
  } else if constexpr (std::is_same_v<Plain, If>) {
    expr(kind.condition);
    stmt(kind.then);
    stmt(kind.otherwise);
  } else if constexpr (std::is_same_v<Plain, Store>) {
    for (auto& value : kind.values) expr(value);
    for (auto& target : kind.targets) expr(target);
  } else if constexpr (std::is_same_v<Plain, Block>) {
    for (auto& statement : kind.statements) stmt(statement);
  } else if constexpr (std::is_same_v<Plain, Allocate>) {
    stmt(kind.body);
  } else if constexpr (std::is_same_v<Plain, Exchange>) {
    expr(kind.value);
    expr(kind.target);
  } else if constexpr (std::is_same_v<Plain, Prefetch>) {
    expr(kind.target);
  }
}

}  // namespace

Expr make_load(StoragePtr storage, Expr position, Expr mask, int lanes) {
  const DType type = storage->type;
  return make_node(Load{std::move(storage)}, {std::move(position), std::move(mask)}, type, lanes);
}

Stmt make_stmt(For loop) { return loop.body ? wrap(std::move(loop)) : nullptr; }

Stmt make_stmt(If branch) {
  if (is_true(branch.condition)) return branch.then;
  if (is_false(branch.condition)) return branch.otherwise;
  return branch.then || branch.otherwise ? wrap(std::move(branch)) : nullptr;
}

Stmt make_stmt(Store store) { return store.targets.empty() ? nullptr : wrap(std::move(store)); }

Stmt make_stmt(const Block& block) {
  Block flat;
  for (const Stmt& statement : block.statements) {
    if (const auto* inner = as<Block>(statement)) {
      flat.statements.insert(flat.statements.end(), inner->statements.begin(), inner->statements.end());
    } else if (statement) {
      flat.statements.push_back(statement);
    }
  }
  if (flat.statements.size() > 1) return wrap(std::move(flat));
  return flat.statements.empty() ? nullptr : flat.statements[0];
}

Stmt make_stmt(Allocate allocate) { return allocate.body ? wrap(std::move(allocate)) : nullptr; }

Stmt make_stmt(Prefetch prefetch) { return wrap(std::move(prefetch)); }

Stmt make_stmt(Barrier barrier) { return wrap(barrier); }

Stmt make_stmt(Exchange exchange) { return wrap(std::move(exchange)); }

Stmt map_children(const Stmt& stmt, const StmtRule& on_stmt, const ExprRule& on_expr) {
  if (!stmt) return stmt;
  const auto rebuild_stmt = [&](Stmt& child) {
    if (child && on_stmt) child = on_stmt(child);
  };
  const auto rebuild_expr = [&](Expr& child) {
    if (on_expr) child = on_expr(child);
  };
  return std::visit(
      [&](auto copy) {
        children(copy, rebuild_stmt, rebuild_expr);
        return make_stmt(std::move(copy));
      },
      stmt->kind);
}

void for_each_child(const Stmt& stmt, const std::function<void(const Stmt&)>& on_stmt,
                    const std::function<void(const Expr&)>& on_expr) {
  if (!stmt) return;
  const auto visit_stmt = [&](const Stmt& child) {
    if (child && on_stmt) on_stmt(child);
  };
  const auto visit_expr = [&](const Expr& child) {
    if (on_expr) on_expr(child);
  };
  std::visit([&](const auto& kind) { children(kind, visit_stmt, visit_expr); }, stmt->kind);
}

Stmt map_exprs(const Stmt& stmt, const ExprRule& rule) {
  return map_children(stmt, [&](const Stmt& child) { return map_exprs(child, rule); }, rule);
}

void for_each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& visitor) {
  for_each_child(stmt, [&](const Stmt& child) { for_each_expr(child, visitor); }, visitor);
}

}  // namespace weft
