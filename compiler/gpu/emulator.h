#pragma once

#include <weft/compiler/gpu/warp_counts.h>
#include <weft/runtime/gpu/device.h>
#include <weft/runtime/target.h>

namespace weft::gpu {

/// An `Error` unless the target is emulated, or the machine has such a GPU.
void require_device(const Target& target);

/// The emulator, or the target's GPU.
std::shared_ptr<const Device> device_for(const Target& target);

/// Runs the kernels of one module on the calling thread, with a fiber for each thread of a block.
class Emulator : public LoadedModule {
 public:
  Emulator(const std::string& bitcode, std::span<const std::string> symbols);
  ~Emulator() override;

  /// Blocks and threads run in hostile orders. A race, a stray access or a barrier that only some threads reach is an
  /// `Error`.
  void launch(const Launch& launch, GpuStream stream) const override;

  /// Estimates the counts of a launch from a few blocks. It needs no memory: all of that reads as zeros.
  WarpCounts survey(const Launch& launch) const;

 private:
  struct Code;
  std::unique_ptr<const Code> code_;
};

}  // namespace weft::gpu
