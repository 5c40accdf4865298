#pragma once

#include <weft/compiler/abi.h>

#include <memory>
#include <string>
#include <vector>

namespace weft {

/// Object files, linked into this process until this is destroyed.
class LoadedCode {
 public:
  /// The objects define `symbol_of(i)` for each i below `count`.
  LoadedCode(const std::vector<std::string>& objects, size_t count);

  NativeFunction function(size_t index) const { return functions_[index]; }

  /// Appends the functions, under these names, to the file in which `perf` looks up generated code.
  void write_perf_map(const std::vector<std::string>& objects, const std::vector<std::string>& names) const;

 private:
  std::shared_ptr<void> jit_;
  std::vector<NativeFunction> functions_;
};

}  // namespace weft
