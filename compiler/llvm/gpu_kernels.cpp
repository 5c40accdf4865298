#include <weft/compiler/gpu/passes.h>
#include <weft/compiler/laps.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/compiler/llvm/statements.h>
#include <weft/runtime/gpu/device.h>

#include <llvm/Config/llvm-config.h>

#include <algorithm>
#include <cctype>

namespace weft::gpu {
namespace {

/// PTX's names hold letters, digits and underscores alone.
std::string identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c > 'z' || std::isalnum(c) == 0; }, '_');
  return "stage_" + name;
}

/// A GPU predicates an access, and its vectors are whole and aligned.
class Expressions : public ExpressionEmitter {
 public:
  Expressions(const Builder& builder, Value status, const Program& program)
      : ExpressionEmitter(builder, status), program_(&program) {}

 private:
  Value read(const Expr& load, Value pointer) override {
    LLVMTypeRef type = builder_->module().type(stored_type(load->type), load->lanes);
    const auto whole = [&] {
      Value moved = builder_->load(moved_type(load), pointer, load->lanes * byte_size(load->type));
      return LLVMBuildBitCast(builder_->get(), moved, type, "");
    };
    return is_true(load->args[1]) ? whole()
                                  : builder_->choose(emit(load->args[1]), whole, [&] { return LLVMConstNull(type); });
  }

  void write(const Expr& target, Value value, Value pointer, Value /*mask*/) override {
    builder_->store(target->lanes > 4 ? words_of(value, target) : value, pointer,
                    target->lanes * byte_size(target->type));
  }

  /// LLVM would undo a cast of the whole vector, and store it in pieces.
  Value words_of(Value value, const Expr& target) const {
    LLVMBuilderRef build = builder_->get();
    const Module& module = builder_->module();
    const int parts = 4 / byte_size(target->type);
    Value words = LLVMGetUndef(moved_type(target));
    for (int first = 0; first < target->lanes; first += parts) {
      Value word = LLVMConstNull(module.type(i32));
      for (int i = 0; i < parts; ++i) {
        Value part = LLVMBuildZExt(build, LLVMBuildExtractElement(build, value, module.index(first + i), ""),
                                   module.type(i32), "");
        word = LLVMBuildOr(build, word,
                           LLVMBuildShl(build, part, LLVMConstInt(module.type(i32), i * 32 / parts, 0), ""), "");
      }
      words = LLVMBuildInsertElement(build, words, word, module.index(first / parts), "");
    }
    return words;
  }

  /// An instruction moves at most four elements, so more go as words.
  LLVMTypeRef moved_type(const Expr& access) const {
    return access->lanes > 4 ? builder_->module().type(i32, access->lanes * byte_size(access->type) / 4)
                             : builder_->module().type(stored_type(access->type), access->lanes);
  }

  Value failure_code(const std::string& message) override {
    return builder_->module().index(1 + (std::ranges::find(program_->failures, message) - program_->failures.begin()));
  }

  std::array<Value, 2> failure_fields() override {
    return {builder_->field(context_, offsetof(Status, failure)), builder_->field(context_, offsetof(Status, index))};
  }

  const Program* program_;
};

class KernelEmitter : public StatementEmitter {
 public:
  KernelEmitter(const Builder& builder, const Program& program, const Function& function)
      : StatementEmitter(
            builder, std::make_unique<Expressions>(builder, builder.parameter(function.parameters.size()), program)) {
    unsigned next = 0;
    for (const StoragePtr& parameter : function.parameters) exprs_->bases[parameter.get()] = builder.parameter(next++);
    for (const Expr& size : program.sizes) exprs_->define(size, builder.parameter(++next));
  }

 private:
  Value word(uint32_t value) const { return LLVMConstInt(module_->type(i32), value, 0); }

  Value number_of(LoopKind kind) const {
    return out_->intrinsic(
        kind == LoopKind::blocks ? "llvm.nvvm.read.ptx.sreg.ctaid.x" : "llvm.nvvm.read.ptx.sreg.tid.x", {}, {});
  }

  void emit_loop(const For& loop) override {
    const auto iteration = [&](Value counter) {
      exprs_->scoped([&] {
        exprs_->define(loop.variable, counter);
        emit(loop.body);
      });
    };
    if (is_bound(loop.kind)) return iteration(LLVMBuildZExt(out_->get(), number_of(loop.kind), module_->type(i64), ""));
    const auto [begin, end] = enter(loop);
    out_->loop(begin, end, iteration);
  }

  void emit_other(const Stmt& stmt) override {
    if (const auto* allocate = as<Allocate>(stmt)) return emit_allocation(*allocate);
    if (const auto* exchange = as<Exchange>(stmt)) return emit_exchange(*exchange);
    if (LLVM_VERSION_MAJOR < 21) out_->intrinsic("llvm.nvvm.barrier0", {}, {});
    if (LLVM_VERSION_MAJOR >= 21) out_->intrinsic("llvm.nvvm.barrier.cta.sync.aligned.all", {}, {word(0)});
  }

  void emit_allocation(const Allocate& allocate) {
    const Storage& storage = *allocate.storage;
    LLVMTypeRef element = module_->type(stored_type(storage.type));
    const int64_t size = std::max<int64_t>(storage.size->range.high, 0);
    Value& base = exprs_->bases[&storage];
    const std::string name = identifier(storage.name);
    if (base == nullptr && is_private(storage)) {
      base = out_->allocate(element, size);
      LLVMSetValueName2(base, name.data(), name.size());
    } else if (base == nullptr) {
      LLVMTypeRef array = LLVMArrayType2(element, size);
      base = LLVMAddGlobalInAddressSpace(module_->get(), array, name.c_str(), shared_space);
      LLVMSetInitializer(base, LLVMGetUndef(array));
      LLVMSetLinkage(base, LLVMInternalLinkage);
      LLVMSetAlignment(base, widest_access);
    }
    // Otherwise LLVM would keep what an earlier iteration left there in registers, for a guard that skips a store.
    for (int64_t i = 0; storage.scope == Storage::Scope::registers && i < size; ++i)
      out_->store(LLVMGetUndef(element), out_->advance(base, element, module_->index(i)), byte_size(storage.type));
    exprs_->overwrite(storage);
    emit(allocate.body);
  }

  /// The instruction moves 32 bits, among the threads that its mask names.
  void emit_exchange(const Exchange& exchange) {
    LLVMBuilderRef build = out_->get();
    Value first = LLVMBuildAnd(build, number_of(LoopKind::threads), word(warp_threads - exchange.lanes), "");
    Value mask = LLVMBuildShl(build, word(~0U >> (warp_threads - exchange.lanes)), first, "");
    Value value = exprs_->emit(exchange.value), total = module_->index(0);
    const DType type = exchange.value->type;
    LLVMTypeRef bits = LLVMIntTypeInContext(module_->context(), type == boolean ? 1 : 8 * byte_size(type));
    Value wide = LLVMBuildZExtOrBitCast(build, LLVMBuildBitCast(build, value, bits, ""), module_->type(i64), "");
    for (int shift = 0; shift < 8 * byte_size(type); shift += 32) {
      Value part = LLVMBuildTrunc(build, LLVMBuildLShr(build, wide, module_->index(shift), ""), module_->type(i32), "");
      part = out_->intrinsic("llvm.nvvm.shfl.sync.bfly.i32", {},
                             {mask, part, word(exchange.distance), word(warp_threads - 1)});
      part = LLVMBuildShl(build, LLVMBuildZExt(build, part, module_->type(i64), ""), module_->index(shift), "");
      total = LLVMBuildOr(build, total, part, "");
    }
    const Expr received = make_variable("received", Variable::Role::operand, type);
    exprs_->define(received,
                   LLVMBuildBitCast(build, LLVMBuildTruncOrBitCast(build, total, bits, ""), LLVMTypeOf(value), ""));
    exprs_->emit(Store{{exchange.target}, {received}});
  }
};

/// Later versions of LLVM take as an attribute what earlier ones took as an annotation.
void declare(const Module& module, Value kernel, const char* attribute, std::string_view annotation, int64_t value) {
  if (LLVM_VERSION_MAJOR >= 21)
    return LLVMAddTargetDependentFunctionAttr(kernel, attribute, std::to_string(value).c_str());
  std::array parts = {LLVMValueAsMetadata(kernel),
                      LLVMMDStringInContext2(module.context(), annotation.data(), annotation.size()),
                      LLVMValueAsMetadata(LLVMConstInt(module.type(i32), value, 0))};
  LLVMMetadataRef note = LLVMMDNodeInContext2(module.context(), parts.data(), parts.size());
  LLVMAddNamedMetadataOperand(module.get(), "nvvm.annotations", LLVMMetadataAsValue(module.context(), note));
}

/// The assembler leaves a whole block room for its registers. Unless it is told how many blocks a multiprocessor should
/// hold, it spills around a tile that lives across barriers, to fit one more.
void declare_launch_bounds(const Module& module, Value kernel, const Function& function) {
  // As many as the layers of tests/gpu/layers_test.cpp need, to assemble with no spills.
  constexpr int64_t registers_beside_a_tile = 72, registers_for_two_words = 3;
  int64_t words = 0;
  contains(function.body, [&](const Stmt& stmt) {
    const auto* allocate = as<Allocate>(stmt);
    if (allocate != nullptr && allocate->storage->scope == Storage::Scope::registers &&
        contains(allocate->body, [](const Stmt& inner) { return as<Barrier>(inner) != nullptr; }))
      words += (allocate->storage->size->range.high * byte_size(allocate->storage->type) + 3) / 4;
    return false;
  });
  declare(module, kernel, "nvvm.maxntid", "maxntidx", function.threads);
  const int64_t registers = registers_beside_a_tile + words * registers_for_two_words / 2;
  const int64_t blocks = registers_of_a_multiprocessor / registers / std::max(function.threads, warp_threads);
  if (words > 0 && blocks > 1) declare(module, kernel, "nvvm.minctasm", "minctasm", blocks);
}

void emit_kernel(Module& module, const Program& program, size_t index) {
  prepare_llvm();
  const Function& function = program.functions[index];
  std::vector parameters(function.parameters.size() + 1, LLVMPointerTypeInContext(module.context(), global_space));
  parameters.insert(parameters.end(), program.sizes.size(), module.type(i64));
  Value kernel = module.add_function(symbol_of(index), LLVMVoidTypeInContext(module.context()), parameters);
  LLVMSetFunctionCallConv(kernel, LLVMPTXKernelCallConv);
  declare_launch_bounds(module, kernel, function);
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const auto writes = [&](const Stmt& stmt) {
      return as<Store>(stmt) != nullptr && as<Load>(as<Store>(stmt)->targets[0])->storage == function.parameters[i];
    };
    // Memory that is written must not be `noalias`, which would let its accesses pass a barrier.
    if (contains(function.body, writes)) continue;
    for (const std::string_view name : {"noalias", "readonly"}) {
      const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
      LLVMAddAttributeAtIndex(kernel, i + 1, LLVMCreateEnumAttribute(module.context(), kind, 0));
    }
  }
  const Builder out(module, kernel);
  KernelEmitter(out, program, function).emit(function.body);
  LLVMBuildRetVoid(out.get());
}

/// LLVM turns `x < 0 ? x : 0` into PTX's `min`, which takes -0 for the smaller zero. It does not look through a
/// `freeze`.
void keep_signs_of_zeros(const Module& module, Value kernel) {
  const Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder(LLVMCreateBuilderInContext(module.context()));
  for (Value test : instructions_of(kernel)) {
    if (LLVMIsAFCmpInst(test) == nullptr) continue;
    LLVMPositionBuilderBefore(builder.get(), test);
    for (const unsigned side : {0, 1}) {
      Value other = LLVMIsAConstantFP(LLVMGetOperand(test, 1 - side));
      LLVMBool is_rounded = 0;
      if (other != nullptr && LLVMConstRealGetDouble(other, &is_rounded) == 0)
        LLVMSetOperand(test, side, LLVMBuildFreeze(builder.get(), LLVMGetOperand(test, side), ""));
    }
  }
}

}  // namespace

std::string generate_kernels(const Program& program, const Target& target, CodeForm form) {
  Module module(target);
  for (size_t index = 0; index < program.functions.size(); ++index) emit_kernel(module, program, index);
  module.optimize();
  for (size_t index = 0; index < program.functions.size(); ++index)
    keep_signs_of_zeros(module, LLVMGetNamedFunction(module.get(), symbol_of(index).c_str()));
  return module.emit(form);
}

MachineCode generate_module(const Program& program, const Target& target, std::vector<Timing>& timings) {
  Laps laps(timings);
  MachineCode code{{generate_kernels(program, target, target.emulated ? CodeForm::bitcode : CodeForm::assembly)}, {}};
  for (size_t index = 0; index < program.functions.size(); ++index)
    code.functions.push_back({program.functions[index].name, 0, symbol_of(index)});
  laps.finish("llvm.generate");
  return code;
}

}  // namespace weft::gpu
