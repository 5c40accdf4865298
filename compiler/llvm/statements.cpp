#include <weft/compiler/llvm/statements.h>

namespace weft {

void StatementEmitter::emit(const Stmt& stmt) {
  if (const auto* store = as<Store>(stmt)) {
    exprs_->emit(*store);
  } else if (const auto* block = as<Block>(stmt)) {
    for (const Stmt& statement : block->statements) emit(statement);
  } else if (const auto* branch = as<If>(stmt)) {
    const auto arm = [&](const Stmt& body) { return [&] { exprs_->scoped([&] { emit(body); }); }; };
    out_->branch(exprs_->emit(branch->condition), arm(branch->then),
                 branch->otherwise ? arm(branch->otherwise) : std::function<void()>());
  } else if (const auto* loop = as<For>(stmt)) {
    emit_loop(*loop);
    overwrite_all(loop->body);
  } else if (stmt) {
    emit_other(stmt);
  }
}

std::array<Value, 2> StatementEmitter::enter(const For& loop) {
  const std::array bounds = {exprs_->emit(loop.begin), exprs_->emit(loop.end)};
  overwrite_all(loop.body);
  return bounds;
}

void StatementEmitter::overwrite_all(const Stmt& stmt) {
  if (const auto* store = as<Store>(stmt)) {
    for (const Expr& target : store->targets) exprs_->overwrite(*as<Load>(target)->storage);
  }
  for_each_child(stmt, [&](const Stmt& child) { overwrite_all(child); });
}

}  // namespace weft
