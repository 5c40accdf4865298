#pragma once

#include <weft/runtime/gpu/device.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace weft::testing {

/// The controls of a library that stands in for NVIDIA's driver, with two GPUs. It holds its callers to the rules of
/// CUDA's reference, and is as late as they allow: queued work runs only when something waits for it. The host cannot
/// reach its memory.
struct StandInDriver {
  int capability = 90;
  /// Runs the kernels, since nothing here can run PTX. It has the same functions as the module, in the same order.
  std::shared_ptr<const gpu::LoadedModule> emulator;

  /// The call with this number, counted from 0 in `calls`, fails.
  int64_t failing_call = -1;
  std::vector<std::string> calls;
  std::vector<std::string> violations;

  /// What callers hold now, by kind.
  std::map<std::string, int> held() const;
  int64_t queued() const;
};

StandInDriver& stand_in_driver();

}  // namespace weft::testing
