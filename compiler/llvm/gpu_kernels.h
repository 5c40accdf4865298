#pragma once

#include <weft/compiler/llvm/codegen.h>

namespace weft::gpu {

/// NVPTX's address spaces.
inline constexpr unsigned global_space = 1, shared_space = 3;

/// Where a kernel reports its first `Failure`. It is its last pointer, and is followed by the size variables.
struct Status {
  int64_t failure;  ///< 0, or 1 more than the message's place in `Program::failures`
  int64_t index;
};

/// All the program's functions as kernels, optimized, in one module. Its assembly is PTX.
std::string generate_kernels(const Program& program, const Target& target, CodeForm form);

/// The same as one object, in the form that the target's device loads.
MachineCode generate_module(const Program& program, const Target& target, std::vector<Timing>& timings);

}  // namespace weft::gpu
