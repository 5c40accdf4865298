#include <weft/compiler/abi.h>
#include <weft/compiler/expand_operations.h>
#include <weft/compiler/llvm/dots.h>
#include <weft/compiler/llvm/expressions.h>
#include <weft/ir/linear.h>
#include <weft/ir/print.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <bit>
#include <cstddef>

namespace weft {
namespace {

/// A sum as rest + last, where `last` is its constant or else its newest term. Emitting sums in this order lets
/// neighbouring accesses share the rest, and LLVM hoist what outer loops contribute.
std::pair<Expr, Expr> split_last(const Expr& sum) {
  Linear rest = Linear::of(sum), last{{}, std::exchange(rest.constant, 0)};
  if (last.constant == 0 && !rest.terms.empty()) {
    last.terms.push_back(rest.terms.back());
    rest.terms.pop_back();
  }
  return {rest.expr(), last.expr()};
}

bool is_partly_constant(const Expr& mask) {
  const auto has_constants = [](const Expr& arg) {
    return arg->type == boolean && (as<Lanes>(arg) != nullptr || is_partly_constant(arg));
  };
  return mask->tree_size > 1000 || std::ranges::any_of(mask->args, has_constants);
}

}  // namespace

uint64_t ExpressionEmitter::bit(const Storage& storage) {
  return bits_.try_emplace(&storage, uint64_t{1} << (bits_.size() % 64)).first->second;
}

void ExpressionEmitter::overwrite(const Storage& storage) { overwritten_[std::countr_zero(bit(storage))] = ++time_; }

const ExpressionEmitter::Known* ExpressionEmitter::recall(const Expr& key) const {
  const auto found = known_.find(key);
  if (found == known_.end()) return nullptr;
  for (uint64_t rest = found->second.sources; rest != 0; rest &= rest - 1) {
    if (overwritten_[std::countr_zero(rest)] > found->second.time) return nullptr;
  }
  return &found->second;
}

void ExpressionEmitter::remember(const Expr& key, const Known& known) {
  known_.insert_or_assign(key, known);
  learned_.push_back(key);
  if (learned_.size() % 4096 == 0) prepare_llvm();
}

void ExpressionEmitter::forward(const Expr& target, Value value) {
  const Storage& storage = *as<Load>(target)->storage;
  auto& held = forwarded_[&storage];
  const int64_t position = *target->args[0].as_integer();
  std::erase_if(held, [&](const Expr& other) {
    return recall(other) == nullptr || (*other->args[0].as_integer() < position + target->lanes &&
                                        position < *other->args[0].as_integer() + other->lanes);
  });
  overwrite(storage);
  for (const Expr& other : held) known_.at(other).time = time_;
  held.push_back(target);
  remember(target, {value, bit(storage), time_});
}

void ExpressionEmitter::scoped(const std::function<void()>& emit_inside) {
  const size_t before = learned_.size();
  emit_inside();
  for (; learned_.size() > before; learned_.pop_back()) known_.erase(learned_.back());
}

Value ExpressionEmitter::memoized(const Expr& key, const std::function<Value()>& compute) {
  if (const Known* known = recall(key)) {
    sources_ |= known->sources;
    return known->value;
  }
  const uint64_t outer = std::exchange(sources_, 0);
  Value value = compute();
  remember(key, {value, sources_, time_});
  sources_ |= outer;
  return value;
}

Value ExpressionEmitter::emit(const Expr& expr) {
  if (is_constant(expr) || as<Lanes>(expr) != nullptr) return builder_->constant(expr);
  return memoized(expr, [&] { return compute(expr); });
}

Value ExpressionEmitter::emit(const Expr& expr, int lanes) {
  return emit(expr->lanes == lanes ? expr : make_node(Shuffle{std::vector<int>(lanes, 0)}, {expr}, expr->type, lanes));
}

Value ExpressionEmitter::compute(const Expr& expr) {
  if (as<Operation>(expr) != nullptr) return emit_operation(expr);
  if (as<Affine>(expr) != nullptr) return emit_sum(expr);
  if (as<Load>(expr) != nullptr) return emit_load(expr);
  if (as<Shuffle>(expr) != nullptr) return emit_shuffle(expr);
  if (as<Failure>(expr) != nullptr) return emit_failure(expr);
  fail<InternalError>("{} has no value in the generated code", brief(expr));
}

Value ExpressionEmitter::emit_sum(const Expr& expr) {
  const Affine& affine = *as<Affine>(expr);
  if (expr->lanes == 1 && (expr->args.size() > 1 || affine.constant != 0)) {
    const auto [rest, last] = split_last(expr);
    Value left = emit(rest);
    return LLVMBuildAdd(builder_->get(), left, emit(last), "");
  }
  Value total = affine.constant != 0 ? emit(make_integer(i64, affine.constant), expr->lanes) : nullptr;
  for (size_t i = 0; i < expr->args.size(); ++i) {
    Value term = emit(expr->args[i], expr->lanes);
    if (affine.coefficients[i] != 1)
      term = LLVMBuildMul(builder_->get(), term, emit(make_integer(i64, affine.coefficients[i]), expr->lanes), "");
    total = total != nullptr ? LLVMBuildAdd(builder_->get(), total, term, "") : term;
  }
  return total;
}

Value ExpressionEmitter::emit_operation(const Expr& expr) {
  if (is_op(expr, Op::pow) && expr->args[1]->lanes < expr->lanes && !is_constant(expr->args[1]))
    return emit_power(expr, std::array{2.0, 3.0, 0.5});
  if (needs_expansion(expr, builder_->module().target())) return emit_expanded(expr);
  const Op op = as<Operation>(expr)->op;
  if (op == Op::dot) return emit_dot(expr, {}, expr->lanes);
  if (op == Op::add && is_op(expr->args[1], Op::dot)) return emit_dot(expr->args[1], expr->args[0], expr->lanes);
  if (op == Op::reinterpret && expr->args[0]->lanes > expr->lanes)
    return LLVMBuildBitCast(builder_->get(), emit(expr->args[0]), builder_->module().type(expr->type, expr->lanes), "");
  std::vector<Value> args;
  for (const Expr& arg : expr->args)
    args.push_back(emit(arg, op == Op::select && args.empty() ? arg->lanes : expr->lanes));
  if (op == Op::pack) return pack_parts(*builder_, expr, args);
  // A signed division by what may be negative takes many more instructions.
  const auto is_natural = [](const Expr& arg) { return arg->type == i64 && arg->range.low >= 0; };
  if ((op == Op::div || op == Op::mod) && std::ranges::all_of(expr->args, is_natural))
    return builder_->operation(op, u64, u64, args);
  return builder_->operation(op, expr->type, expr->args.back()->type, args);
}

Value ExpressionEmitter::emit_dot(const Expr& dot, const Expr& total, int lanes) {
  Value a = emit(dot->args[0], lanes), b = emit(dot->args[1], lanes);
  return add_dot(*builder_, dot, a, b, total.defined() ? emit(total, lanes) : nullptr);
}

/// An exponent that is data, but the same in all lanes, is compared with the likely ones when the kernel runs.
Value ExpressionEmitter::emit_power(const Expr& power, std::span<const double> likely_exponents) {
  if (likely_exponents.empty()) return emit_expanded(power);
  const Expr likely = make_real(power->type, likely_exponents[0]);
  emit(power->args[0]);
  const auto arm = [&](bool is_likely) {
    Value result = nullptr;
    scoped([&] {
      result = is_likely ? emit_expanded(with_args(power, {power->args[0], likely}))
                         : emit_power(power, likely_exponents.subspan(1));
    });
    return result;
  };
  return builder_->choose(emit(power->args[1] == likely), [&] { return arm(true); }, [&] { return arm(false); });
}

/// Each sort of operation is expanded once, on variables, which keeps the expressions as shallow as the user wrote
/// them.
Value ExpressionEmitter::emit_expanded(const Expr& expr) {
  const Expr sort = sort_of(expr);
  if (!expansions_.contains(sort)) {
    const Expr scalar = on_variables(expr);
    std::vector<Expr> vectors;
    ExprMap<Expr> widened;
    for (const Expr& arg : scalar->args) {
      if (!is_constant(arg)) vectors.push_back(widened[arg] = make_node(arg->kind, {}, arg->type, expr->lanes));
    }
    expansions_[sort] = {substitute(expand_operation(scalar), widened), vectors};
  }
  const auto [formula, operands] = expansions_.at(sort);
  std::vector<Value> args;
  for (size_t i = 0; i < operands.size(); ++i) args.push_back(emit(expr->args[i], expr->lanes));
  Value result = nullptr;
  scoped([&, &formula = formula, &operands = operands] {
    for (size_t i = 0; i < args.size(); ++i) define(operands[i], args[i]);
    result = emit(formula, expr->lanes);
  });
  return result;
}

Value ExpressionEmitter::emit_shuffle(const Expr& expr) {
  const std::vector<int>& picks = as<Shuffle>(expr)->picks;
  const Module& module = builder_->module();
  std::vector<Value> sources;
  for (const Expr& arg : expr->args) sources.push_back(emit(arg));
  if (expr->args[0]->lanes > 1) {
    if (picks.size() == 1) return LLVMBuildExtractElement(builder_->get(), sources[0], module.index(picks[0]), "");
    return builder_->shuffle(sources[0], sources.size() > 1 ? sources[1] : nullptr, picks);
  }
  if (sources.size() == 1) return builder_->broadcast(sources[0], expr->lanes);
  Value result = LLVMConstNull(module.type(expr->type, expr->lanes));
  for (int lane = 0; lane < expr->lanes; ++lane) {
    if (picks[lane] >= 0)
      result = LLVMBuildInsertElement(builder_->get(), result, sources[picks[lane]], module.index(lane), "");
  }
  return result;
}

Value ExpressionEmitter::address(const Expr& load) { return address(as<Load>(load)->storage, load->args[0]); }

Value ExpressionEmitter::address(const StoragePtr& storage, const Expr& position) {
  if (position.as_integer() == 0) return bases.at(storage.get());
  LLVMTypeRef element = builder_->module().type(stored_type(storage->type));
  if (position->lanes > 1) return builder_->advance(bases.at(storage.get()), element, emit(position));
  // A load of no lanes is the key of an address.
  return memoized(make_load(storage, position, true, 0), [&] {
    const auto [rest, last] = split_last(position);
    Value start = address(storage, rest);
    return builder_->advance(start, element, emit(last));
  });
}

Value ExpressionEmitter::emit_load(const Expr& load) {
  Value value = read(load, address(load));
  sources_ |= bit(*as<Load>(load)->storage);
  return load->type == boolean ? builder_->operation(Op::cast, boolean, u8, std::array{value}) : value;
}

Value ExpressionEmitter::read(const Expr& load, Value pointer) {
  Module& module = builder_->module();
  const Expr& mask = load->args[1];
  Value lane_mask = nullptr;
  if (!is_true(mask) && load->lanes > 1 && (mask->lanes > 1 || lanes_of(pointer) > 1)) {
    lane_mask = emit(mask, load->lanes);
    if (is_partly_constant(mask)) {
      // With AVX2, LLVM 19 drops the mask of a part of a load if it finds that part's lanes constant only after
      // splitting it. The context is never null, but LLVM cannot know that, so no lane of this mask is constant.
      Value never = builder_->broadcast(LLVMBuildIsNull(builder_->get(), context_, ""), load->lanes);
      lane_mask = LLVMBuildXor(builder_->get(), lane_mask, never, "");
    }
  } else if (!is_true(mask)) {
    pointer = LLVMBuildSelect(builder_->get(), builder_->any(emit(mask)), pointer, module.zeros(), "");
  }
  return builder_->load(module.type(stored_type(load->type), load->lanes), pointer, byte_size(load->type), lane_mask);
}

void ExpressionEmitter::write(const Expr& target, Value value, Value pointer, Value mask) {
  builder_->store(value, pointer, byte_size(target->type), mask);
}

void ExpressionEmitter::emit(const Store& store) {
  struct Write {
    Value value, pointer, mask;
  };
  std::vector<Write> writes;
  for (size_t i = 0; i < store.targets.size(); ++i) {
    const Expr &target = store.targets[i], &mask = target->args[1];
    const Expr value = target->type == boolean ? make_op(Op::cast, u8, {store.values[i]}) : store.values[i];
    writes.push_back(
        {emit(value, target->lanes), address(target), is_true(mask) ? nullptr : emit(mask, target->lanes)});
  }
  for (size_t i = 0; i < writes.size(); ++i) {
    const Expr& target = store.targets[i];
    write(target, writes[i].value, writes[i].pointer, writes[i].mask);
    const Storage& storage = *as<Load>(target)->storage;
    const bool is_whole = writes[i].mask == nullptr && target->type != boolean;
    if (storage.scope == Storage::Scope::registers && is_whole && target->args[0].as_integer()) {
      forward(target, writes[i].value);
    } else {
      overwrite(storage);
    }
  }
}

Value ExpressionEmitter::failure_code(const std::string& message) { return builder_->module().add_constant(message); }

std::array<Value, 2> ExpressionEmitter::failure_fields() {
  return {builder_->field(context_, offsetof(CallContext, failure)),
          builder_->field(context_, offsetof(CallContext, failure_index))};
}

/// The first failure of a call wins. The kernel runs on, with 0 for what it could not read.
Value ExpressionEmitter::emit_failure(const Expr& failure) {
  const Builder& out = *builder_;
  const Module& module = out.module();
  const int lanes = std::max(failure->args[0]->lanes, failure->args[1]->lanes);
  Value mask = emit(failure->args[1]);
  out.branch(out.any(mask), [&] {
    Value index = nullptr;
    scoped([&] { index = emit(failure->args[0], lanes); });
    if (lanes > 1) {
      Value failing = LLVMBuildSelect(out.get(), mask, index, out.broadcast(module.index(INT64_MIN), lanes), "");
      index = out.intrinsic("llvm.vector.reduce.smax", {LLVMTypeOf(index)}, {failing});
    }
    const std::array<Value, 2> fields = failure_fields();
    Value code = failure_code(as<Failure>(failure)->message);
    Value exchange = LLVMBuildAtomicCmpXchg(out.get(), fields[0], LLVMConstNull(LLVMTypeOf(code)), code,
                                            LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingMonotonic, 0);
    out.branch(LLVMBuildExtractValue(out.get(), exchange, 1, ""), [&] { out.store(index, fields[1]); });
  });
  return out.constant(make_zero(failure->type));
}

}  // namespace weft
