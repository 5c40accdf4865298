#include <weft/runtime/dlpack.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <dlpack/dlpack.h>

namespace weft {
namespace {

constexpr uint8_t bool_code = 6;  // kDLBool, which headers before DLPack 0.8 lack

DLDataType dlpack_type(DType type) {
  uint8_t code = bool_code;
  if (is_signed_integer(type)) code = kDLInt;
  if (is_unsigned_integer(type)) code = kDLUInt;
  if (is_float(type)) code = type == bf16 ? kDLBfloat : kDLFloat;
  return {.code = code, .bits = static_cast<uint8_t>(8 * byte_size(type)), .lanes = 1};
}

DType element_type(DLDataType given) {
  for (int index = 0; index <= static_cast<int>(f64); ++index) {
    const auto type = static_cast<DType>(index);
    const DLDataType known = dlpack_type(type);
    if (given.code == known.code && given.bits == known.bits && given.lanes == known.lanes) return type;
  }
  fail("weft has no element type for DLPack's type code {} with {} bits and {} lanes", given.code, given.bits,
       given.lanes);
}

struct Exported {
  Buffer buffer;
  std::vector<int64_t> shape = buffer.shape();
  std::vector<int64_t> strides = buffer.strides();
  DLManagedTensor managed{};
};

}  // namespace

Buffer from_dlpack(DLManagedTensor* tensor) {
  if (tensor == nullptr) fail("the DLPack tensor is a null pointer");
  const DLTensor& source = tensor->dl_tensor;
  const DLDeviceType device = source.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    fail("the DLPack tensor is on device type {}, not in the CPU's memory", static_cast<int>(device));
  }
  if (source.ndim < 0 || source.ndim > limits::rank) {
    fail("the DLPack tensor has {} axes, not 0 to {}", source.ndim, limits::rank);
  }
  if (source.ndim > 0 && source.shape == nullptr) fail("the DLPack tensor has {} axes but no shape", source.ndim);

  std::vector<int64_t> strides;
  if (source.strides != nullptr) strides.assign(source.strides, source.strides + source.ndim);
  void* data = source.data == nullptr ? nullptr : static_cast<char*>(source.data) + source.byte_offset;
  Buffer lent = Buffer::view(data, element_type(source.dtype), {source.shape, source.shape + source.ndim}, strides);
  if (tensor->deleter == nullptr) return lent;
  return Buffer::view(data, lent.type(), lent.shape(), lent.strides(), std::shared_ptr<void>(tensor, tensor->deleter));
}

DLManagedTensor* to_dlpack(const Buffer& buffer) {
  auto* exported = new Exported{buffer};
  exported->managed.dl_tensor = {.data = buffer.size() == 0 ? nullptr : buffer.data(),
                                 .device = {kDLCPU, 0},
                                 .ndim = buffer.rank(),
                                 .dtype = dlpack_type(buffer.type()),
                                 .shape = exported->shape.data(),
                                 .strides = exported->strides.data(),
                                 .byte_offset = 0};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](DLManagedTensor* self) { delete static_cast<Exported*>(self->manager_ctx); };
  return &exported->managed;
}

}  // namespace weft
