#include <weft/compiler/llvm/jit.h>
#include <weft/compiler/llvm/module.h>
#include <weft/runtime/fail.h>

#include <llvm-c/LLJIT.h>
#include <llvm-c/Object.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace weft {
namespace {

struct Symbol {
  std::string name;
  uint64_t offset;
  uint64_t size;
};

std::vector<Symbol> symbols_of(const std::string& object) {
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> buffer(
      LLVMCreateMemoryBufferWithMemoryRange(object.data(), object.size(), "", 0));
  char* message = nullptr;
  const Owned<LLVMBinaryRef, LLVMDisposeBinary> binary(LLVMCreateBinary(buffer.get(), nullptr, &message));
  if (!binary) fail<InternalError>("LLVM cannot read its own object file: {}", take_message(message));
  std::vector<Symbol> symbols;
  const Owned<LLVMSymbolIteratorRef, LLVMDisposeSymbolIterator> next(LLVMObjectFileCopySymbolIterator(binary.get()));
  for (; LLVMObjectFileIsSymbolIteratorAtEnd(binary.get(), next.get()) == 0; LLVMMoveToNextSymbol(next.get())) {
    symbols.push_back({LLVMGetSymbolName(next.get()), LLVMGetSymbolAddress(next.get()), LLVMGetSymbolSize(next.get())});
  }
  return symbols;
}

}  // namespace

LoadedCode::LoadedCode(const MachineCode& code, bool perf_map) {
  int64_t bytes = 0;
  for (const std::string& object : code.objects) bytes += std::ssize(object);
  prepare_llvm(4 * bytes);  // a copy, the loaded code and the linker's records
  for (const std::string& object : code.objects) {
    LLVMOrcLLJITRef jit = nullptr;
    check(LLVMOrcCreateLLJIT(&jit, nullptr), "to start its JIT");
    jits_.emplace_back(jit, [](LLVMOrcLLJITRef finished) { LLVMConsumeError(LLVMOrcDisposeLLJIT(finished)); });
    LLVMMemoryBufferRef copy = LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "weft");
    check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), copy), "to load code");
  }
  for (const MachineCode::Function& function : code.functions) {
    LLVMOrcExecutorAddress address = 0;
    auto* jit = static_cast<LLVMOrcLLJITRef>(jits_[function.object].get());
    check(LLVMOrcLLJITLookup(jit, &address, function.symbol.c_str()), "to link code");
    functions_.push_back(reinterpret_cast<NativeFunction>(address));  // NOLINT(performance-no-int-to-ptr)
  }
  if (perf_map) write_perf_map(code);
}

void LoadedCode::write_perf_map(const MachineCode& code) const {
  std::vector<std::vector<Symbol>> by_object;
  for (const std::string& object : code.objects) by_object.push_back(symbols_of(object));
  std::string lines;
  for (size_t index = 0; index < functions_.size(); ++index) {
    const MachineCode::Function& function = code.functions[index];
    const std::vector<Symbol>& symbols = by_object[function.object];
    const auto entry = std::ranges::find(symbols, function.symbol, &Symbol::name);
    std::string name = "weft:" + function.name;
    std::ranges::replace_if(name, [](char c) { return c >= 0 && c < ' '; }, '_');
    // The bodies of parallel loops are named after their function, and lie in the same section.
    for (const Symbol& symbol : symbols) {
      if (symbol.name != entry->name && !symbol.name.starts_with(entry->name + ".")) continue;
      lines +=
          fmt::format("{:x} {:x} {}\n", reinterpret_cast<uintptr_t>(functions_[index]) + symbol.offset - entry->offset,
                      symbol.size, name);
    }
  }
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  if (!(std::ofstream(path, std::ios::app) << lines << std::flush)) fail("cannot write {}", path);
}

}  // namespace weft
