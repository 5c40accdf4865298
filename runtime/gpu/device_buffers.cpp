// The members of `Buffer` that move elements between the host and a GPU.

#include <weft/runtime/buffer.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/gpu/device.h>
#include <weft/runtime/memory.h>
#include <weft/runtime/strides.h>

#include <bit>

namespace weft {

Buffer Buffer::device_view(int device, void* address, DType type, std::vector<int64_t> shape,
                           std::vector<int64_t> strides, std::shared_ptr<void> owner) {
  if (device < 0) fail("there is no GPU {}: they are numbered from 0", device);
  Buffer result = view(address, type, std::move(shape), std::move(strides), std::move(owner));
  result.device_ = device;
  return result;
}

Buffer Buffer::to_device(int device) const {
  if (device >= 0 && device == device_) return *this;
  const std::shared_ptr<const gpu::Device> gpu = gpu::cuda_device(device);
  const Buffer dense = device_ >= 0 ? to_host() : is_dense() ? *this : copy();
  const std::shared_ptr<void> memory = gpu->allocate(bytes());
  gpu->upload(memory.get(), dense.data(), bytes(), {});
  gpu->synchronize({});
  return device_view(device, memory.get(), type_, shape_, {}, memory);
}

Buffer Buffer::to_host() const {
  if (device_ < 0) return *this;
  if (size_ == 0) return {type_, shape_};
  const auto [begin, end] = AddressRange::of(*this);
  const std::shared_ptr<const gpu::Device> gpu = gpu::cuda_device(device_);
  const std::shared_ptr<void> memory = allocate(static_cast<int64_t>(end - begin));
  gpu->download(memory.get(), std::bit_cast<void*>(begin), static_cast<int64_t>(end - begin), {});
  gpu->synchronize({});
  char* first = static_cast<char*>(memory.get()) + (std::bit_cast<uintptr_t>(data_) - begin);
  const Buffer copied = view(first, type_, shape_, strides_, memory);
  return copied.is_dense() ? copied : copied.copy();
}

void Buffer::refuse_device() const {
  fail<CallError>("this buffer's elements are on GPU {}, where the CPU cannot reach them. Use its to_host().", device_);
}

}  // namespace weft
