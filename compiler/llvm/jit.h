#pragma once

#include <weft/compiler/abi.h>
#include <weft/compiler/machine_code.h>

#include <memory>
#include <vector>

namespace weft {

/// Object files, linked into this process until this is destroyed.
class LoadedCode {
 public:
  /// With `perf_map`, it appends the functions' names to the file in which `perf` looks up generated code.
  explicit LoadedCode(const MachineCode& code, bool perf_map = false);

  NativeFunction function(size_t index) const { return functions_[index]; }

 private:
  void write_perf_map(const MachineCode& code) const;

  std::vector<std::shared_ptr<void>> jits_;  ///< one for each object, since their symbols may clash
  std::vector<NativeFunction> functions_;
};

}  // namespace weft
