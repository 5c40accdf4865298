#include <weft/runtime/dlpack.h>
#include <weft/runtime/dlpack_types.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

namespace weft {
namespace {

constexpr uint32_t major_version = 1;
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

template <class Managed>
struct Exported {
  Buffer buffer;
  std::vector<int64_t> shape = buffer.shape();
  std::vector<int64_t> strides = buffer.strides();
  Managed managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): its device is set before use
};

template <class Managed>
Buffer take_over(Managed* tensor) {
  if (tensor == nullptr) fail("the DLPack tensor is a null pointer");
  const DLTensor& source = tensor->dl_tensor;
  const DLDeviceType device = source.device.device_type;
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost && device != kDLCUDA) {
    fail("the DLPack tensor is on device type {}, not in the CPU's memory or on an NVIDIA GPU",
         static_cast<int>(device));
  }
  if (source.ndim < 0 || source.ndim > limits::rank) {
    fail("the DLPack tensor has {} axes, not 0 to {}", source.ndim, limits::rank);
  }
  if (source.ndim > 0 && source.shape == nullptr) fail("the DLPack tensor has {} axes but no shape", source.ndim);

  std::vector<int64_t> strides;
  if (source.strides != nullptr) strides.assign(source.strides, source.strides + source.ndim);
  void* data = source.data == nullptr ? nullptr : static_cast<char*>(source.data) + source.byte_offset;
  const auto view = [&](std::shared_ptr<void> owner) {
    const DType type = element_type(source.dtype);
    const std::vector<int64_t> shape(source.shape, source.shape + source.ndim);
    return device == kDLCUDA
               ? Buffer::device_view(source.device.device_id, data, type, shape, strides, std::move(owner))
               : Buffer::view(data, type, shape, strides, std::move(owner));
  };
  Buffer lent = view({});  // any error comes while the tensor is still the caller's
  return tensor->deleter == nullptr ? lent : view(std::shared_ptr<void>(tensor, tensor->deleter));
}

template <class Managed>
Managed* hand_over(const Buffer& buffer) {
  auto* exported = new Exported<Managed>{buffer};
  exported->managed.dl_tensor = {
      .data = buffer.size() == 0 ? nullptr : buffer.address(),
      .device = buffer.device() < 0 ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, buffer.device()},
      .ndim = buffer.rank(),
      .dtype = dlpack_type(buffer.type()),
      .shape = exported->shape.data(),
      .strides = exported->strides.data(),
      .byte_offset = 0};
  exported->managed.manager_ctx = exported;
  exported->managed.deleter = [](Managed* self) { delete static_cast<Exported<Managed>*>(self->manager_ctx); };
  return &exported->managed;
}

}  // namespace

Buffer from_dlpack(DLManagedTensor* tensor) { return take_over(tensor); }

template <class>
Buffer from_dlpack(DLManagedTensorVersioned* tensor) {
  // Another major version may have another layout. A later minor one only adds types and devices, which are checked.
  if (tensor != nullptr && tensor->version.major != major_version) {
    fail("the DLPack tensor has version {}.{}, but weft reads version {}.x", tensor->version.major,
         tensor->version.minor, major_version);
  }
  const Buffer view = take_over(tensor);
  return (tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 ? view.read_only() : view;
}

template Buffer from_dlpack<>(DLManagedTensorVersioned* tensor);

DLManagedTensor* to_dlpack(const Buffer& buffer) {
  if (buffer.is_read_only())
    fail("a DLManagedTensor cannot say that the buffer is read-only. Use to_dlpack_versioned(), or pass its copy().");
  return hand_over<DLManagedTensor>(buffer);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Buffer& buffer) {
  auto* tensor = hand_over<DLManagedTensorVersioned>(buffer);
  tensor->version = {major_version, 0};
  tensor->flags = buffer.is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return tensor;
}

}  // namespace weft
