#include <weft/compiler/llvm/module.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <mutex>

namespace weft {
namespace {

/// Lowering has done the rest. LLVM's own loop passes and vectorizers would take longer, and undo register tiles.
constexpr const char* pipeline = "function(sroa,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";

LLVMTargetMachineRef create_machine(const MachineName& name) {
  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(name.triple.c_str(), &target, &message) != 0) {
    fail("cannot generate code for '{}': {}", name.triple, take_message(message));
  }
  return LLVMCreateTargetMachine(target, name.triple.c_str(), name.cpu.c_str(), name.features.c_str(),
                                 LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
}

}  // namespace

std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owned(message);
  return message != nullptr ? message : "";
}

void check(LLVMErrorRef error, std::string_view doing) {
  if (error == nullptr) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  fail<InternalError>("LLVM failed {}: {}", doing, message.get());
}

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeAllTargetInfos();
    LLVMInitializeAllTargets();
    LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmPrinters();
    LLVMInitializeAllAsmParsers();  // for the inline assembly that checks the CPU
  });
}

MachineName::MachineName(const Target& target) : triple(target.triple), cpu(target.cpu) {
  initialize_llvm();
  if (triple.empty()) triple = take_message(LLVMGetDefaultTargetTriple());
  if (cpu != "native") return;
  cpu = take_message(LLVMGetHostCPUName());
  features = take_message(LLVMGetHostCPUFeatures());
}

std::string cpu_name(const Target& target) { return MachineName(target).cpu; }

Module::Module(const Target& target)
    : target_(target),
      name_(target),
      machine_(create_machine(name_)),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext("weft", context())) {
  LLVMSetTarget(get(), name_.triple.c_str());
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine_.get()));
  LLVMSetModuleDataLayout(get(), layout.get());
}

LLVMTypeRef Module::type(DType element, int lanes) const {
  if (lanes > 1) return LLVMVectorType(type(element), lanes);
  if (element == f32) return LLVMFloatTypeInContext(context());
  if (element == f64) return LLVMDoubleTypeInContext(context());
  return LLVMIntTypeInContext(context(), element == boolean ? 1 : 8 * byte_size(element));
}

LLVMValueRef Module::add_function(const std::string& name, LLVMTypeRef result,
                                  std::span<LLVMTypeRef> parameters) const {
  LLVMValueRef function =
      LLVMAddFunction(get(), name.c_str(), LLVMFunctionType(result, parameters.data(), parameters.size(), 0));
  constexpr std::string_view no_unwind = "nounwind";
  const unsigned kind = LLVMGetEnumAttributeKindForName(no_unwind.data(), no_unwind.size());
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(context(), kind, 0));
  return function;
}

LLVMValueRef Module::add_constant(std::string_view bytes, unsigned alignment) const {
  LLVMValueRef value = LLVMConstStringInContext2(context(), bytes.data(), bytes.size(), 0);
  LLVMValueRef global = LLVMAddGlobal(get(), LLVMTypeOf(value), "constant");
  LLVMSetInitializer(global, value);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, alignment);
  return global;
}

LLVMValueRef Module::zeros() {
  if (zeros_ == nullptr) zeros_ = add_constant(std::string(size_t{8} * limits::vector_lanes, '\0'), 64);
  return zeros_;
}

void Module::optimize() const {
  char* message = nullptr;
  const bool broken = LLVMVerifyModule(get(), LLVMReturnStatusAction, &message) != 0;
  const std::string complaint = take_message(message);
  if (broken) fail<InternalError>("weft generated invalid LLVM code: {}", complaint);
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
  check(LLVMRunPasses(get(), pipeline, machine_.get(), options.get()), "to optimize");
}

std::string Module::emit(CodeForm form) const {
  if (form == CodeForm::llvm) return take_message(LLVMPrintModuleToString(get()));
  char* message = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  const LLVMCodeGenFileType type = form == CodeForm::object ? LLVMObjectFile : LLVMAssemblyFile;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), get(), type, &message, &buffer) != 0) {
    fail<InternalError>("LLVM failed to generate code: {}", take_message(message));
  }
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owned(buffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

}  // namespace weft
