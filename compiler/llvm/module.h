#pragma once

// But for targets.cpp, weft uses LLVM through its C interface, which changes little and is quick to compile.

#include <weft/compiler/llvm/codegen.h>
#include <weft/runtime/target.h>

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/TargetMachine.h>

#include <memory>
#include <span>
#include <string>
#include <type_traits>

namespace weft {

template <auto Dispose>
struct Disposer {
  template <class T>
  void operator()(T* handle) const {
    Dispose(handle);
  }
};

template <class Ref, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Ref>, Disposer<Dispose>>;

/// Copies and frees a string that LLVM allocated.
std::string take_message(char* message);

/// Throws unless `error` is null.
void check(LLVMErrorRef error, std::string_view doing);

std::vector<LLVMValueRef> instructions_of(LLVMValueRef function);

/// Comes before each piece of work in LLVM, which ends the process if it runs out of memory. Throws unless there is
/// room for a small job and for `more_bytes`, and registers LLVM's architectures.
void prepare_llvm(int64_t more_bytes = 0);

/// A target's triple and CPU, as LLVM names them.
struct MachineName {
  std::string triple;
  std::string cpu;

  explicit MachineName(const Target& target);
};

/// An LLVM module for one target, with a context of its own, so that modules can be built on different threads.
class Module {
 public:
  /// Empty, or with what `bitcode` holds, which is then compiled for this target whatever it was made for.
  explicit Module(const Target& target, std::string_view bitcode = {});

  const Target& target() const { return target_; }
  const std::string& triple() const { return name_.triple; }
  bool is_x86() const { return triple().starts_with("x86_64"); }
  bool is_aarch64() const { return triple().starts_with("aarch64") || triple().starts_with("arm64"); }
  bool has_feature(std::string_view name) const;  ///< one of `cpu_features.h`
  LLVMContextRef context() const { return context_.get(); }
  LLVMModuleRef get() const { return module_.get(); }

  /// How a value is held. 16-bit floats are held as their bits.
  LLVMTypeRef type(DType element, int lanes = 1) const;
  LLVMTypeRef pointer() const { return LLVMPointerTypeInContext(context(), 0); }
  LLVMValueRef index(int64_t value) const { return LLVMConstInt(type(i64), static_cast<uint64_t>(value), 1); }

  /// Adds a function that does not throw.
  LLVMValueRef add_function(const std::string& name, LLVMTypeRef result, std::span<LLVMTypeRef> parameters) const;

  /// Adds constant bytes that are private to the module.
  LLVMValueRef add_constant(std::string_view bytes, unsigned alignment = 1) const;
  LLVMValueRef add_constant(LLVMValueRef array, unsigned alignment) const;

  /// Enough zeros for the widest vector: where a load that is masked off reads.
  LLVMValueRef zeros();

  /// Gives the functions added so far the tables by which debuggers and profilers walk the stack from any instruction.
  void add_unwind_tables() const;

  void optimize() const;
  std::string emit(CodeForm form) const;

 private:
  /// Generously, the memory that optimizing the module and generating its code takes.
  int64_t working_bytes() const;

  Target target_;
  MachineName name_;
  std::vector<std::string> features_;
  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine_;
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
  LLVMValueRef zeros_ = nullptr;
};

}  // namespace weft
