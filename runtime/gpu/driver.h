#pragma once

// What weft uses of CUDA's driver. It is loaded when it is first needed, so building takes no CUDA toolkit.
// tests/gpu/cuda_header_test.cpp compares these declarations with NVIDIA's.

#include <cstddef>

namespace weft::gpu::cuda {

using Result = int;
using Address = unsigned long long;
using Handle = void*;  ///< of a context, a module, a function, a stream or an event

inline constexpr int capability_major = 75, capability_minor = 76;  ///< attributes of a device
inline constexpr int error_log = 5, error_log_bytes = 6;            ///< options for loading PTX
inline constexpr unsigned event_without_timing = 2;

template <class... Args>
struct Function {
  const char* symbol;
  Result (*call)(Args...) = nullptr;
};

struct Driver {
  Function<unsigned> init{"cuInit"};
  Function<Result, const char**> error_name{"cuGetErrorName"};
  Function<Result, const char**> error_text{"cuGetErrorString"};
  Function<int*, int> get_device{"cuDeviceGet"};
  Function<int*, int, int> get_attribute{"cuDeviceGetAttribute"};
  Function<Handle*, int> retain_context{"cuDevicePrimaryCtxRetain"};
  Function<Handle> push_context{"cuCtxPushCurrent_v2"};
  Function<Handle*> pop_context{"cuCtxPopCurrent_v2"};
  Function<> synchronize_context{"cuCtxSynchronize"};
  Function<Handle*, const void*, unsigned, int*, void**> load_module{"cuModuleLoadDataEx"};
  Function<Handle> unload_module{"cuModuleUnload"};
  Function<Handle*, Handle, const char*> get_function{"cuModuleGetFunction"};
  /// The function, the grid, the block, dynamic shared memory, the stream, the parameters, and another form of those.
  Function<Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, void**> launch{
      "cuLaunchKernel"};
  Function<Address*, size_t> allocate{"cuMemAlloc_v2"};
  Function<Address> free{"cuMemFree_v2"};
  Function<Address, const void*, size_t, Handle> upload{"cuMemcpyHtoDAsync_v2"};
  Function<void*, Address, size_t, Handle> download{"cuMemcpyDtoHAsync_v2"};
  Function<Address, unsigned char, size_t, Handle> fill{"cuMemsetD8Async"};
  Function<Handle> synchronize_stream{"cuStreamSynchronize"};
  Function<Handle*, unsigned> create_event{"cuEventCreate"};
  Function<Handle, Handle> record_event{"cuEventRecord"};
  Function<Handle, Handle, unsigned> wait_for_event{"cuStreamWaitEvent"};
  Function<Handle> destroy_event{"cuEventDestroy_v2"};
};

/// Loaded and initialized. Where there is none, that is an `Error`.
const Driver& driver();

/// An `Error` with the driver's name and words for the result, unless that is success.
void check(Result result, const char* symbol);

}  // namespace weft::gpu::cuda
