#include <weft/compiler/llvm/builder.h>
#include <weft/compiler/llvm/emulated_code.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/runtime/fail.h>

#include <llvm-c/Target.h>

#include <array>
#include <bit>
#include <map>

namespace weft::gpu {
namespace {

std::string name_of(Value value) {
  size_t length = 0;
  const char* name = LLVMGetValueName2(value, &length);
  return {name, length};
}

class Instrumenter {
 public:
  Instrumenter(Module& module, const Hooks& hooks)
      : module_(&module), hooks_(&hooks), builder_(LLVMCreateBuilderInContext(module.context())) {}

  EmulatedKernel instrument(Value kernel) {
    kernel_ = {};
    constexpr std::string_view readonly = "readonly";
    const unsigned kind = LLVMGetEnumAttributeKindForName(readonly.data(), readonly.size());
    for (unsigned i = 0; i < LLVMCountParams(kernel); ++i) {
      if (LLVMGetTypeKind(LLVMTypeOf(LLVMGetParam(kernel, i))) == LLVMPointerTypeKind)
        kernel_.is_read_only.push_back(LLVMGetEnumAttributeAtIndex(kernel, i + 1, kind) != nullptr);
    }
    for (Value instruction : instructions_of(kernel)) {
      for (int i = 0; i < LLVMGetNumOperands(instruction); ++i) replace_shared(instruction, i);
      LLVMPositionBuilderBefore(builder_.get(), instruction);
      const LLVMOpcode code = LLVMGetInstructionOpcode(instruction);
      if (code == LLVMAlloca) replace_local(instruction, LLVMGetAllocatedType(instruction), false);
      if (code == LLVMLoad) redirect(instruction, 0, instruction, AccessKind::read);
      if (code == LLVMStore) redirect(instruction, 1, LLVMGetOperand(instruction, 0), AccessKind::write);
      if (code == LLVMAtomicCmpXchg) redirect(instruction, 0, LLVMGetOperand(instruction, 1), AccessKind::atomic);
      if (code == LLVMCall) replace_call(instruction);
    }
    return std::move(kernel_);
  }

 private:
  Value word(uint64_t value) const { return LLVMConstInt(module_->type(i32), value, 0); }
  int64_t bytes_of(LLVMTypeRef type) const {
    return static_cast<int64_t>(LLVMStoreSizeOfType(LLVMGetModuleDataLayout(module_->get()), type));
  }

  template <class Hook>
  Value call(Hook hook, LLVMTypeRef result, std::vector<Value> args) const {
    std::vector<LLVMTypeRef> types;
    for (Value arg : args) types.push_back(LLVMTypeOf(arg));
    Value address = LLVMConstIntToPtr(module_->index(std::bit_cast<int64_t>(hook)), module_->pointer());
    return LLVMBuildCall2(builder_.get(), LLVMFunctionType(result, types.data(), types.size(), 0), address, args.data(),
                          args.size(), "");
  }

  void replace_local(Value local, LLVMTypeRef array, bool is_shared) {
    const uint64_t address = address_of_buffer(kernel_.is_read_only.size() + kernel_.locals.size());
    const bool is_array = LLVMGetTypeKind(array) == LLVMArrayTypeKind;
    const auto element = static_cast<int>(bytes_of(is_array ? LLVMGetElementType(array) : array));
    kernel_.locals.push_back({name_of(local), bytes_of(array), element, is_shared});
    LLVMReplaceAllUsesWith(local, LLVMConstIntToPtr(module_->index(static_cast<int64_t>(address)), LLVMTypeOf(local)));
    is_shared ? LLVMDeleteGlobal(local) : LLVMInstructionEraseFromParent(local);
  }

  /// A shared array belongs to one kernel, which may reach it through constant expressions.
  void replace_shared(Value user, int operand) {
    Value value = LLVMGetOperand(user, operand);
    if (LLVMIsAGlobalVariable(value) != nullptr) return replace_local(value, LLVMGlobalGetValueType(value), true);
    if (LLVMIsAConstantExpr(value) != nullptr && LLVMGetConstOpcode(value) == LLVMGetElementPtr)
      replace_shared(value, 0);
  }

  void redirect(Value access, unsigned operand, Value value, AccessKind kind) {
    Value address = LLVMBuildPtrToInt(builder_.get(), LLVMGetOperand(access, operand), module_->type(i64), "");
    const std::vector args = {address, word(bytes_of(LLVMTypeOf(value))), word(LLVMGetAlignment(access)),
                              word(static_cast<uint64_t>(kind)), word(sites_++)};
    LLVMSetOperand(access, operand, call(hooks_->access, module_->pointer(), args));
  }

  void replace_call(Value intrinsic) {
    const std::string name = name_of(LLVMGetCalledValue(intrinsic));
    if (!name.starts_with("llvm.nvvm.")) return;
    LLVMTypeRef type = LLVMTypeOf(intrinsic);
    std::vector<Value> args;
    for (unsigned i = 0; i < LLVMGetNumArgOperands(intrinsic); ++i) args.push_back(LLVMGetOperand(intrinsic, i));
    if (name.starts_with("llvm.nvvm.barrier")) {
      call(hooks_->barrier, type, {word(sites_++)});
    } else if (name == "llvm.nvvm.shfl.sync.bfly.i32") {
      LLVMReplaceAllUsesWith(intrinsic, call(hooks_->shuffle, type, args));
    } else if (name.ends_with(".tid.x") || name.ends_with(".ctaid.x")) {
      LLVMReplaceAllUsesWith(intrinsic, call(name.ends_with(".tid.x") ? hooks_->thread : hooks_->block, type, {}));
    } else {
      fail<InternalError>("the emulator does not know {}", name);
    }
    LLVMInstructionEraseFromParent(intrinsic);
  }

  Module* module_;
  const Hooks* hooks_;
  Owned<LLVMBuilderRef, LLVMDisposeBuilder> builder_;
  EmulatedKernel kernel_;
  uint64_t sites_ = 0;
};

/// A `NativeFunction` that passes a kernel the addresses of its buffers, and the sizes.
void add_entry(Module& module, Value kernel, size_t pointers, const std::string& name) {
  std::array parameters = {module.pointer(), module.pointer(), module.pointer()};
  const Builder out(module, module.add_function(name, LLVMVoidTypeInContext(module.context()), parameters));
  std::vector<Value> args;
  for (size_t i = 0; i < LLVMCountParams(kernel); ++i) {
    Value field = i < pointers ? out.field(out.parameter(0), 8 * i) : out.field(out.parameter(1), 8 * (i - pointers));
    args.push_back(out.load(LLVMTypeOf(LLVMGetParam(kernel, i)), field));
  }
  LLVMBuildCall2(out.get(), LLVMGlobalGetValueType(kernel), kernel, args.data(), args.size(), "");
  LLVMBuildRetVoid(out.get());
}

}  // namespace

EmulatedCode emulate(const std::string& bitcode, std::span<const std::string> symbols, const Hooks& hooks) {
  Module module(Target::host(), bitcode);
  Instrumenter instrumenter(module, hooks);
  EmulatedCode emulated;
  for (const std::string& symbol : symbols) {
    Value kernel = LLVMGetNamedFunction(module.get(), symbol.c_str());
    LLVMSetFunctionCallConv(kernel, LLVMCCallConv);
    LLVMAddTargetDependentFunctionAttr(kernel, "tune-cpu", cpu_name(module.target()).c_str());
    const size_t pointers = emulated.kernels.emplace_back(instrumenter.instrument(kernel)).is_read_only.size();
    add_entry(module, kernel, pointers, symbol + "_thread");
    emulated.code.functions.push_back({symbol, 0, symbol + "_thread"});
  }
  emulated.code.objects.push_back(module.emit(CodeForm::object));
  return emulated;
}

}  // namespace weft::gpu
