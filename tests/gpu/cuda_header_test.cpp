#include <weft/runtime/gpu/driver.h>

#include <gtest/gtest.h>

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <string>
#include <type_traits>

namespace weft::gpu::cuda {
namespace {

/// How a type is passed. An enumeration is an int, and a pointer to one of CUDA's own structs is a handle.
template <class T>
std::string kind_of() {
  const std::string constant = std::is_const_v<T> ? "const " : "";
  if constexpr (std::is_pointer_v<T>) {
    return "pointer to " + kind_of<std::remove_pointer_t<T>>();
  } else if constexpr (std::is_void_v<T> || std::is_class_v<T>) {
    return constant + "void";
  } else {
    return constant + (std::is_unsigned_v<T> ? "unsigned " : "signed ") + std::to_string(sizeof(T));
  }
}

template <class Returned, class... Args>
std::vector<std::string> signature_of(Returned (*)(Args...)) {
  return {kind_of<Returned>(), kind_of<Args>()...};
}

// The header's macros turn a function's name into the symbol of its current version.
#define WEFT_TEXT(name) #name
#define WEFT_EXPECT_SAME(member, name)                                                     \
  EXPECT_STREQ(ours.member.symbol, WEFT_TEXT(name));                                       \
  EXPECT_EQ(signature_of(ours.member.call), signature_of(decltype(&(name)){})) << #member; \
  checked += sizeof(ours.member)

TEST(CudaHeader, DeclaresTheSameFunctions) {
  const Driver ours;
  size_t checked = 0;
  WEFT_EXPECT_SAME(init, cuInit);
  WEFT_EXPECT_SAME(error_name, cuGetErrorName);
  WEFT_EXPECT_SAME(error_text, cuGetErrorString);
  WEFT_EXPECT_SAME(get_device, cuDeviceGet);
  WEFT_EXPECT_SAME(get_attribute, cuDeviceGetAttribute);
  WEFT_EXPECT_SAME(retain_context, cuDevicePrimaryCtxRetain);
  WEFT_EXPECT_SAME(push_context, cuCtxPushCurrent);
  WEFT_EXPECT_SAME(pop_context, cuCtxPopCurrent);
  WEFT_EXPECT_SAME(synchronize_context, cuCtxSynchronize);
  WEFT_EXPECT_SAME(load_module, cuModuleLoadDataEx);
  WEFT_EXPECT_SAME(unload_module, cuModuleUnload);
  WEFT_EXPECT_SAME(get_function, cuModuleGetFunction);
  WEFT_EXPECT_SAME(launch, cuLaunchKernel);
  WEFT_EXPECT_SAME(allocate, cuMemAlloc);
  WEFT_EXPECT_SAME(free, cuMemFree);
  WEFT_EXPECT_SAME(upload, cuMemcpyHtoDAsync);
  WEFT_EXPECT_SAME(download, cuMemcpyDtoHAsync);
  WEFT_EXPECT_SAME(fill, cuMemsetD8Async);
  WEFT_EXPECT_SAME(synchronize_stream, cuStreamSynchronize);
  WEFT_EXPECT_SAME(create_event, cuEventCreate);
  WEFT_EXPECT_SAME(record_event, cuEventRecord);
  WEFT_EXPECT_SAME(wait_for_event, cuStreamWaitEvent);
  WEFT_EXPECT_SAME(destroy_event, cuEventDestroy);
  EXPECT_EQ(checked, sizeof(ours)) << "a function of the driver is missing from this list";
}

TEST(CudaHeader, HasTheSameConstants) {
  EXPECT_EQ(0, CUDA_SUCCESS);
  EXPECT_EQ(capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(error_log, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_EQ(error_log_bytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_EQ(event_without_timing, CU_EVENT_DISABLE_TIMING);
}

}  // namespace
}  // namespace weft::gpu::cuda

#else

TEST(CudaHeader, DeclaresTheSameFunctions) { GTEST_SKIP() << "cuda.h is not installed"; }

#endif
