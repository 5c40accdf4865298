#include <weft/compiler/abi.h>
#include <weft/compiler/llvm/float_guard.h>
#include <weft/compiler/llvm/functions.h>
#include <weft/compiler/llvm/statements.h>

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <span>

namespace weft {
namespace {

/// In vectors, fewer operations take less time than handing them to other threads does: a microsecond or two.
constexpr double least_shared_operations = 1 << 16;

/// Whether a loop's body is a short run of stores. Only there does LLVM's strength reduction pay: elsewhere it takes a
/// quarter of the compile time, and spends registers on pointers.
bool is_tight(const Stmt& body) {
  const auto* block = as<Block>(body);
  if (block == nullptr) return as<Store>(body) != nullptr;
  const auto is_small = [](const Stmt& stmt) {
    return as<Store>(stmt) != nullptr ? as<Store>(stmt)->values[0]->tree_size < 100 : as<Prefetch>(stmt) != nullptr;
  };
  return block->statements.size() <= 64 && std::ranges::all_of(block->statements, is_small);
}

/// An index's quotient or remainder by what is not a constant, and the variables that it needs.
struct Division {
  Expr expr;
  std::vector<Expr> variables;
};

std::vector<Division> divisions_in(const Stmt& body) {
  std::vector<Division> divisions;
  Rewriter note([&](const Expr& node) {
    const bool divides = (is_op(node, Op::div) || is_op(node, Op::mod)) && !is_constant(node->args[1]);
    if (divides && node->type == i64 && node->lanes == 1 && !node->reads)
      divisions.push_back({node, collect<Variable>(node)});
    return node;
  });
  for_each_expr(body, std::ref(note));
  return divisions;
}

/// Emits statements into one LLVM function: a program's function, or the body of one of its parallel loops.
class FunctionEmitter : public StatementEmitter {
 public:
  /// `worker` is null outside parallel loops, where worker 0's memory serves.
  FunctionEmitter(const Builder& builder, const Function& function, std::span<const Division> divisions, Value context,
                  Value worker)
      : StatementEmitter(builder, std::make_unique<ExpressionEmitter>(builder, context)),
        function_(&function),
        divisions_(divisions),
        context_(context),
        worker_(worker) {
    if (function.local_offsets.empty()) return;
    memory_ = out_->load(module_->pointer(), out_->field(context, offsetof(CallContext, worker_memory)));
    if (worker == nullptr) return;
    Value bytes = out_->load(module_->type(i64), out_->field(context, offsetof(CallContext, worker_bytes)));
    memory_ = out_->advance(memory_, module_->type(i8), LLVMBuildMul(out_->get(), worker, bytes, ""));
  }

  void define(const Expr& variable, Value value) {
    variables_.push_back(variable);
    exprs_->define(variable, value);
  }

  void define(const Storage* storage, Value base) {
    storages_.push_back(storage);
    exprs_->bases[storage] = base;
  }

 private:
  void emit_other(const Stmt& stmt) override {
    as<Allocate>(stmt) != nullptr ? emit_allocation(*as<Allocate>(stmt)) : emit_prefetch(*as<Prefetch>(stmt));
  }

  void emit_prefetch(const Prefetch& prefetch) {
    if (as<Load>(prefetch.target) == nullptr) return;
    const auto number = [&](int value) { return LLVMConstInt(module_->type(i32), value, 0); };
    // For reading, into every level of the data cache.
    out_->intrinsic("llvm.prefetch", {module_->pointer()},
                    {exprs_->address(prefetch.target), number(0), number(3), number(1)});
  }

  void emit_allocation(const Allocate& allocate) {
    const Storage& storage = *allocate.storage;
    const auto offset = function_->local_offsets.find(&storage);
    if (offset != function_->local_offsets.end()) {
      define(&storage, out_->advance(memory_, module_->type(i8), exprs_->emit(offset->second)));
    } else {
      Value& slot = stack_slots_[&storage];
      const auto alignment = static_cast<unsigned>(module_->target().vector_bytes);
      if (slot == nullptr)
        slot = out_->allocate(module_->type(stored_type(storage.type)), *storage.size.as_integer(), alignment);
      // Otherwise LLVM would keep what an earlier iteration left there in registers, for a guard that skips a store.
      Value bytes = module_->index(*storage.size.as_integer() * byte_size(storage.type));
      LLVMBuildMemSet(out_->get(), slot, LLVMGetUndef(module_->type(i8)), bytes, alignment);
      define(&storage, slot);
    }
    emit(allocate.body);
    storages_.pop_back();
  }

  void emit_loop(const For& loop) override {
    const auto [begin, end] = enter(loop);
    loop.kind == LoopKind::parallel&& worker_ == nullptr ? emit_parallel(loop, begin, end)
                                                         : emit_serial(loop, begin, end);
  }

  /// Emits the divisions whose variables are in scope. LLVM would leave them inside loops, since they might trap.
  void hoist_divisions() {
    const auto in_scope = [&](const Expr& variable) {
      return std::ranges::any_of(variables_, [&](const Expr& other) { return other.same_as(variable); });
    };
    for (const Division& division : divisions_) {
      if (std::ranges::all_of(division.variables, in_scope)) exprs_->emit(division.expr);
    }
  }

  void emit_serial(const For& loop, Value begin, Value end) {
    hoist_divisions();
    out_->loop(begin, end, [&](Value counter) {
      exprs_->scoped([&] {
        define(loop.variable, is_tight(loop.body) ? counter : out_->opaque(counter));
        hoist_divisions();
        emit(loop.body);
        variables_.pop_back();
      });
    });
  }

  /// The body becomes a `ThreadPool::Task`, whose closure holds a word for everything in scope.
  void emit_parallel(const For& loop, Value begin, Value end) {
    std::vector<Value> captured = {context_, begin};
    for (const Expr& variable : variables_) captured.push_back(exprs_->emit(variable));
    for (const Storage* storage : storages_) captured.push_back(exprs_->bases.at(storage));
    Value closure = out_->allocate(module_->type(i64), std::ssize(captured));
    for (size_t i = 0; i < captured.size(); ++i) out_->store(captured[i], out_->field(closure, 8 * i));

    LLVMTypeRef pointer = module_->pointer(), index = module_->type(i64),
                nothing = LLVMVoidTypeInContext(module_->context());
    std::array parameters = {pointer, index, pointer, pointer};
    Value pool = out_->load(pointer, out_->field(context_, offsetof(CallContext, pool)));
    Value count = LLVMBuildSub(out_->get(), end, begin, ""), task = emit_task(loop, captured);
    const auto on_threads = [&] {
      std::array args = {pool, count, task, closure};
      Value parallel_for = out_->load(pointer, out_->field(pool, offsetof(ThreadPool, parallel_for)));
      LLVMBuildCall2(out_->get(), LLVMFunctionType(nothing, parameters.data(), parameters.size(), 0), parallel_for,
                     args.data(), args.size(), "");
    };
    const auto on_caller = [&] {
      std::array args = {closure, module_->index(0), count, LLVMConstNull(module_->type(i32))};
      LLVMBuildCall2(out_->get(), LLVMGlobalGetValueType(task), task, args.data(), args.size(), "");
    };
    const Expr& operations = function_->operations;
    Value is_small = operations.defined() ? exprs_->emit(operations < least_shared_operations) : nullptr;
    out_->branch(LLVMBuildICmp(out_->get(), LLVMIntSLT, begin, end, ""),
                 [&] { is_small != nullptr ? out_->branch(is_small, on_caller, on_threads) : on_threads(); });
  }

  Value emit_task(const For& loop, const std::vector<Value>& captured) const {
    LLVMTypeRef index = module_->type(i64);
    std::array parameters = {module_->pointer(), index, index, module_->type(i32)};
    size_t length = 0;
    const char* owner = LLVMGetValueName2(out_->function(), &length);
    Value task = module_->add_function(std::string(owner, length) + ".task", LLVMVoidTypeInContext(module_->context()),
                                       parameters);
    LLVMSetLinkage(task, LLVMInternalLinkage);

    const Builder out(*module_, task);
    ensure_standard_floats(out);
    size_t next = 0;
    const auto unpack = [&] {
      const size_t i = next++;
      return out.load(LLVMTypeOf(captured[i]), out.field(out.parameter(0), 8 * i));
    };
    Value context = unpack(), first = unpack();
    FunctionEmitter inside(out, *function_, divisions_, context, LLVMBuildSExt(out.get(), out.parameter(3), index, ""));
    for (const Expr& variable : variables_) inside.define(variable, unpack());
    for (const Storage* storage : storages_) inside.define(storage, unpack());
    Value begin = LLVMBuildAdd(out.get(), first, out.parameter(1), "");
    inside.emit_serial(loop, begin, LLVMBuildAdd(out.get(), first, out.parameter(2), ""));
    LLVMBuildRetVoid(out.get());
    return task;
  }

  const Function* function_;
  std::span<const Division> divisions_;
  Value context_;
  Value worker_;
  Value memory_ = nullptr;
  std::vector<Expr> variables_;           ///< in scope
  std::vector<const Storage*> storages_;  ///< likewise
  std::unordered_map<const Storage*, Value> stack_slots_;
};

}  // namespace

std::string symbol_of(size_t index) { return fmt::format("weft_stage_{}", index); }

LLVMValueRef emit_function(Module& module, const Program& program, size_t index) {
  prepare_llvm();
  const Function& function = program.functions[index];
  std::array parameters = {module.pointer(), module.pointer(), module.pointer()};
  Value result = module.add_function(symbol_of(index), LLVMVoidTypeInContext(module.context()), parameters);
  const Builder out(module, result);
  ensure_standard_floats(out);
  const std::vector<Division> divisions = program.sizes.empty() ? std::vector<Division>{} : divisions_in(function.body);
  FunctionEmitter emitter(out, function, divisions, out.parameter(2), nullptr);
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    emitter.define(function.parameters[i].get(), out.load(module.pointer(), out.field(out.parameter(0), 8 * i)));
  }
  for (size_t i = 0; i < program.sizes.size(); ++i)
    emitter.define(program.sizes[i], out.load(module.type(i64), out.field(out.parameter(1), 8 * i)));
  emitter.emit(function.body);
  LLVMBuildRetVoid(out.get());
  return result;
}

}  // namespace weft
