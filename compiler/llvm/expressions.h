#pragma once

#include <weft/compiler/llvm/builder.h>
#include <weft/ir/stmt.h>
#include <weft/ir/traverse.h>

#include <array>
#include <span>
#include <unordered_map>

namespace weft {

/// Booleans are bits in registers and bytes in memory.
inline DType stored_type(DType type) { return type == boolean ? u8 : type; }

/// Emits expressions and stores. It reuses a value for as long as the value dominates and nothing that it read has been
/// overwritten, which is how the copies of an unrolled loop share their loads.
class ExpressionEmitter {
 public:
  /// `context` points to the `CallContext`.
  ExpressionEmitter(const Builder& builder, Value context) : builder_(&builder), context_(context) {}
  virtual ~ExpressionEmitter() = default;

  Value emit(const Expr& expr);

  /// The same, broadcast if it is a scalar.
  Value emit(const Expr& expr, int lanes);

  /// Of what a `Load` reads.
  Value address(const Expr& load);

  void emit(const Store& store);

  /// Makes stale all that was read from the storage.
  void overwrite(const Storage& storage);

  /// Runs `emit_inside`, then forgets the values that it made, since they don't dominate what follows.
  void scoped(const std::function<void()>& emit_inside);

  void define(const Expr& variable, Value value) { remember(variable, {value, 0, 0}); }

  /// The address of each storage that is in scope.
  std::unordered_map<const Storage*, Value> bases;

 protected:
  // What a GPU does in another way.

  /// Of the type in memory.
  virtual Value read(const Expr& load, Value pointer);
  virtual void write(const Expr& target, Value value, Value pointer, Value mask);

  /// What stands for a `Failure`'s message. It is never zero.
  virtual Value failure_code(const std::string& message);

  /// Where the code and the index go.
  virtual std::array<Value, 2> failure_fields();

  const Builder* builder_;
  Value context_;

 private:
  struct Known {
    Value value;
    uint64_t sources;  ///< the `bit` of each storage that it was read from
    int64_t time;
  };

  uint64_t bit(const Storage& storage);
  const Known* recall(const Expr& key) const;
  void remember(const Expr& key, const Known& known);

  /// Notes a store to an accumulator, so that later loads of it, and of its other parts, find their values.
  void forward(const Expr& target, Value value);
  Value memoized(const Expr& key, const std::function<Value()>& compute);

  Value compute(const Expr& expr);
  Value emit_sum(const Expr& expr);
  Value emit_operation(const Expr& expr);
  Value emit_dot(const Expr& dot, const Expr& total, int lanes);
  Value emit_expanded(const Expr& expr);
  Value emit_power(const Expr& power, std::span<const double> likely_exponents);
  Value emit_shuffle(const Expr& expr);
  Value emit_load(const Expr& load);
  Value emit_failure(const Expr& failure);
  Value address(const StoragePtr& storage, const Expr& position);

  ExprMap<Known> known_;
  std::vector<Expr> learned_;  ///< the keys of `known_`, in order
  ExprMap<std::pair<Expr, std::vector<Expr>>> expansions_;

  std::unordered_map<const Storage*, std::vector<Expr>> forwarded_;
  std::unordered_map<const Storage*, uint64_t> bits_;
  std::array<int64_t, 64> overwritten_ = {};  ///< when, for each bit
  int64_t time_ = 0;
  uint64_t sources_ = 0;  ///< of the value being computed
};

}  // namespace weft
