#include <weft/compiler/llvm/module.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/memory.h>

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <algorithm>
#include <mutex>

namespace weft {
namespace {

/// Lowering has done the rest. LLVM's own loop passes and vectorizers would take longer, and undo register tiles.
constexpr const char* pipeline = "function(sroa,early-cse,simplifycfg,loop-mssa(licm),early-cse,adce)";

// Upper bounds on what LLVM allocates. `Memory.RunningOutWhileCompilingIsAnError` shows whether they still are.
constexpr int64_t bytes_for_a_small_job = 16 << 20, bytes_per_instruction = 8 << 10, copies_of_a_constant = 6;

LLVMTargetMachineRef create_machine(const MachineName& name, const InstructionSet& set) {
  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(name.triple.c_str(), &target, &message) != 0) {
    fail("cannot generate code for '{}': {}", name.triple, take_message(message));
  }
  return LLVMCreateTargetMachine(target, name.triple.c_str(), set.cpu.c_str(), set.features.c_str(),
                                 LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
}

void add_attribute(LLVMValueRef function, std::string_view name, uint64_t value = 0) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(context, kind, value));
}

using MemoryBuffer = Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer>;

std::string bytes_of(const MemoryBuffer& buffer) {
  return {LLVMGetBufferStart(buffer.get()), LLVMGetBufferSize(buffer.get())};
}

LLVMModuleRef create_module(LLVMContextRef context, std::string_view bitcode) {
  if (bitcode.empty()) return LLVMModuleCreateWithNameInContext("weft", context);
  prepare_llvm(std::ssize(bitcode) * bytes_per_instruction / 8);
  const MemoryBuffer buffer(LLVMCreateMemoryBufferWithMemoryRangeCopy(bitcode.data(), bitcode.size(), "weft"));
  LLVMModuleRef module = nullptr;
  if (LLVMParseBitcodeInContext2(context, buffer.get(), &module) != 0)
    fail<InternalError>("LLVM cannot read its own bitcode");
  return module;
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

std::vector<LLVMValueRef> instructions_of(LLVMValueRef function) {
  std::vector<LLVMValueRef> all;
  for (auto* block = LLVMGetFirstBasicBlock(function); block != nullptr; block = LLVMGetNextBasicBlock(block)) {
    for (auto* next = LLVMGetFirstInstruction(block); next != nullptr; next = LLVMGetNextInstruction(next))
      all.push_back(next);
  }
  return all;
}

void prepare_llvm(int64_t more_bytes) {
  require_address_space(bytes_for_a_small_job + more_bytes);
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
  prepare_llvm();
  if (triple.empty()) triple = take_message(LLVMGetDefaultTargetTriple());
  if (cpu != "native") return;
  static const std::string host = take_message(LLVMGetHostCPUName());  // slow under a hypervisor
  cpu = host;
}

std::string cpu_name(const Target& target) { return MachineName(target).cpu; }

Module::Module(const Target& target, std::string_view bitcode)
    : target_(target),
      name_(target),
      features_(features_of(target)),
      machine_(create_machine(name_, instruction_set_of(target))),
      context_(LLVMContextCreate()),
      module_(create_module(context(), bitcode)) {
  LLVMSetTarget(get(), name_.triple.c_str());
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(LLVMCreateTargetDataLayout(machine_.get()));
  LLVMSetModuleDataLayout(get(), layout.get());
}

bool Module::has_feature(std::string_view name) const { return std::ranges::count(features_, name) > 0; }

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
  add_attribute(function, "nounwind");
  LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", name_.cpu.c_str());
  return function;
}

void Module::add_unwind_tables() const {
  constexpr uint64_t asynchronous = 2;
  for (auto* function = LLVMGetFirstFunction(get()); function != nullptr; function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function) == 0) add_attribute(function, "uwtable", asynchronous);
  }
}

LLVMValueRef Module::add_constant(std::string_view bytes, unsigned alignment) const {
  if (bytes.size() > 4096) prepare_llvm(std::ssize(bytes) * copies_of_a_constant);
  return add_constant(LLVMConstStringInContext2(context(), bytes.data(), bytes.size(), 0), alignment);
}

LLVMValueRef Module::add_constant(LLVMValueRef array, unsigned alignment) const {
  LLVMValueRef global = LLVMAddGlobal(get(), LLVMTypeOf(array), "constant");
  LLVMSetInitializer(global, array);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, alignment);
  return global;
}

LLVMValueRef Module::zeros() {
  if (zeros_ == nullptr) zeros_ = add_constant(std::string(size_t{8} * limits::vector_lanes, '\0'), 64);
  return zeros_;
}

int64_t Module::working_bytes() const {
  int64_t instructions = 0, constants = 0;
  for (auto* function = LLVMGetFirstFunction(get()); function != nullptr; function = LLVMGetNextFunction(function)) {
    for (auto* block = LLVMGetFirstBasicBlock(function); block != nullptr; block = LLVMGetNextBasicBlock(block)) {
      for (auto* next = LLVMGetFirstInstruction(block); next != nullptr; next = LLVMGetNextInstruction(next))
        ++instructions;
    }
  }
  for (auto* global = LLVMGetFirstGlobal(get()); global != nullptr; global = LLVMGetNextGlobal(global))
    constants += static_cast<int64_t>(LLVMGetArrayLength2(LLVMGlobalGetValueType(global)));
  return instructions * bytes_per_instruction + constants * copies_of_a_constant;
}

void Module::optimize() const {
  prepare_llvm(working_bytes());
  char* message = nullptr;
  const bool broken = LLVMVerifyModule(get(), LLVMReturnStatusAction, &message) != 0;
  const std::string complaint = take_message(message);
  if (broken) fail<InternalError>("weft generated invalid LLVM code: {}", complaint);
  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(LLVMCreatePassBuilderOptions());
  check(LLVMRunPasses(get(), pipeline, machine_.get(), options.get()), "to optimize");
}

std::string Module::emit(CodeForm form) const {
  if (form == CodeForm::llvm) return take_message(LLVMPrintModuleToString(get()));
  if (form == CodeForm::bitcode) return bytes_of(MemoryBuffer(LLVMWriteBitcodeToMemoryBuffer(get())));
  char* message = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  const LLVMCodeGenFileType type = form == CodeForm::object ? LLVMObjectFile : LLVMAssemblyFile;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), get(), type, &message, &buffer) != 0) {
    fail<InternalError>("LLVM failed to generate code: {}", take_message(message));
  }
  return bytes_of(MemoryBuffer(buffer));
}

}  // namespace weft
