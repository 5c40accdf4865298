#pragma once

#include <weft/runtime/buffer.h>
#include <weft/runtime/gpu/device.h>
#include <weft/runtime/target.h>

#include <map>
#include <mutex>
#include <tuple>

namespace weft::gpu {

/// Copies between a strided buffer and dense memory, both on the device. Each kind of copy is compiled when it is first
/// needed, with the shape and the strides as variables. Many threads may use it at once.
class StridedCopies {
 public:
  /// The device must outlive it.
  StridedCopies(const Device& device, Target target) : device_(&device), target_(std::move(target)) {}

  void copy(const Buffer& strided, void* dense, bool to_dense, GpuStream stream) const;

 private:
  const LoadedModule& module_for(DType type, int rank, bool to_dense) const;

  const Device* device_;
  Target target_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<DType, int, bool>, std::unique_ptr<LoadedModule>> modules_;
};

}  // namespace weft::gpu
