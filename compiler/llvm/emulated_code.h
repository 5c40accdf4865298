#pragma once

#include <weft/compiler/machine_code.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace weft::gpu {

/// Emulated code has addresses of its own. Their high bits number a buffer, so each access shows which one it means.
inline constexpr int buffer_bits = 48;
inline constexpr uint64_t address_of_buffer(uint64_t number) { return (2 * number + 1) << (buffer_bits - 1); }

/// What emulated code calls in the place of a GPU's instructions. A `site` numbers the instruction.
struct Hooks {
  void* (*access)(uint64_t address, int32_t bytes, int32_t alignment, int32_t kind, int32_t site);
  int32_t (*thread)();
  int32_t (*block)();
  void (*barrier)(int32_t site);
  int32_t (*shuffle)(int32_t mask, int32_t value, int32_t distance, int32_t clamp);
};

enum class AccessKind : uint8_t { read, write, atomic };

/// Memory that a kernel declares.
struct LocalBuffer {
  std::string name;
  int64_t bytes;
  int element_bytes;
  bool is_shared;
};

/// A kernel's buffers are numbered from its first pointer on, and then come its locals.
struct EmulatedKernel {
  std::vector<bool> is_read_only;  ///< for each pointer
  std::vector<LocalBuffer> locals;
};

struct EmulatedCode {
  MachineCode code;  ///< a `NativeFunction` for each kernel, which runs one thread
  std::vector<EmulatedKernel> kernels;
};

/// Compiles a module for NVPTX for the host instead, with every access and special instruction as a call of a hook.
EmulatedCode emulate(const std::string& bitcode, std::span<const std::string> symbols, const Hooks& hooks);

}  // namespace weft::gpu
