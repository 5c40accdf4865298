#pragma once

#include <weft/runtime/threads.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace weft::gpu {

// Facts of CUDA's compute capabilities 8.0 and 9.0.
inline constexpr int warp_threads = 32, most_threads = 1024, most_registers = 255;
inline constexpr int64_t registers_of_a_multiprocessor = 1 << 16;
inline constexpr int64_t most_blocks = (int64_t{1} << 31) - 1;
inline constexpr int64_t most_shared_bytes = 48 << 10;  ///< that a block may declare
inline constexpr int most_parameters = 32764 / 8;       ///< of a kernel, from PTX 8.1 on
inline constexpr int widest_access = 16;                ///< bytes, aligned to as many

/// The distance between rows of so many bytes in shared memory. An odd number of wide accesses spreads a column over
/// the banks.
constexpr int64_t shared_stride(int64_t bytes) {
  return bytes < int64_t{2} * widest_access ? bytes : ((bytes + widest_access - 1) / widest_access | 1) * widest_access;
}

/// Memory that a launch gets. A GPU needs only the address, and the emulator checks accesses by the rest.
struct Argument {
  void* address;
  int64_t bytes;
  int element_bytes;
  std::string_view name;
};

struct Launch {
  size_t function;
  int64_t blocks;
  int threads;
  std::span<const Argument> arguments;
  std::span<const int64_t> sizes;
};

/// Code that a device has loaded.
class LoadedModule {
 public:
  virtual ~LoadedModule() = default;
  virtual void launch(const Launch& launch, GpuStream stream) const = 0;
};

/// A GPU, or the emulator. Work is queued on a stream, and any failure is an `Error`. Many threads may use it at once.
class Device {
 public:
  virtual ~Device() = default;

  /// What `Buffer::device` is for its memory.
  virtual int number() const = 0;

  /// Aligned for the widest access, and not cleared. Freeing it waits for all that the device has queued.
  virtual std::shared_ptr<void> allocate(int64_t bytes) const = 0;

  // The host's memory must live until the stream has been synchronized.
  virtual void upload(void* to, const void* from, int64_t bytes, GpuStream stream) const = 0;
  virtual void download(void* to, const void* from, int64_t bytes, GpuStream stream) const = 0;
  virtual void fill(void* to, uint8_t byte, int64_t bytes, GpuStream stream) const = 0;
  virtual void synchronize(GpuStream stream) const = 0;

  /// An event that follows all that is now queued on the stream.
  virtual std::shared_ptr<void> record(GpuStream stream) const = 0;
  virtual void wait_for(void* event, GpuStream stream) const = 0;

  /// PTX for a GPU, and LLVM's bitcode for the emulator. A launch names its function by its place in `symbols`.
  virtual std::unique_ptr<LoadedModule> load(const std::string& code, std::span<const std::string> symbols) const = 0;
};

/// A GPU in its primary context, which PyTorch and CUDA's runtime use too.
std::shared_ptr<const Device> cuda_device(int number);

/// An `Error` unless that GPU has this compute capability, which is 90 for 9.0, or a later one. It makes no context.
void require_cuda_device(int number, int capability);

}  // namespace weft::gpu
