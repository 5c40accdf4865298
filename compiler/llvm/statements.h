#pragma once

#include <weft/compiler/llvm/expressions.h>

namespace weft {

/// Emits the statements that mean the same on every machine.
class StatementEmitter {
 public:
  StatementEmitter(const Builder& builder, std::unique_ptr<ExpressionEmitter> exprs)
      : out_(&builder), module_(&builder.module()), exprs_(std::move(exprs)) {}
  virtual ~StatementEmitter() = default;

  void emit(const Stmt& stmt);

 protected:
  virtual void emit_loop(const For& loop) = 0;

  /// Whatever is no store, block, branch or loop.
  virtual void emit_other(const Stmt& stmt) = 0;

  /// Returns its bounds, and forgets what its body overwrites, since the next iteration may read that.
  std::array<Value, 2> enter(const For& loop);

  const Builder* out_;
  Module* module_;
  std::unique_ptr<ExpressionEmitter> exprs_;

 private:
  void overwrite_all(const Stmt& stmt);
};

}  // namespace weft
