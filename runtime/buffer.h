#pragma once

#include <weft/runtime/dtype.h>

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <vector>

namespace weft {

/// A typed array. It is a handle: copies share the elements, and `const` applies to the handle alone.
class Buffer {
 public:
  /// Allocates dense row-major elements, zeroed and aligned to 64 bytes.
  Buffer(DType type, std::vector<int64_t> shape);

  /// The caller's memory, not copied. `strides` count elements, and are dense row-major if empty. `owner`, if given,
  /// lives as long as any copy of the view.
  static Buffer view(void* data, DType type, std::vector<int64_t> shape, std::vector<int64_t> strides = {},
                     std::shared_ptr<void> owner = {});

  template <class T>
  static Buffer view(T* data, std::vector<int64_t> shape) {
    return view(const_cast<std::remove_const_t<T>*>(data), dtype_of<T>(), std::move(shape));
  }

  /// As `view`, of memory on the GPU with this number, in its primary context.
  static Buffer device_view(int device, void* address, DType type, std::vector<int64_t> shape,
                            std::vector<int64_t> strides = {}, std::shared_ptr<void> owner = {});

  /// A new buffer that holds `values`, row-major, converted to `type`.
  static Buffer of(DType type, std::vector<int64_t> shape, const std::vector<double>& values);

  /// A new buffer of rank 0, as a scalar argument takes.
  template <class T>
  static Buffer scalar(T value) {
    Buffer result(dtype_of<T>(), {});
    result.as<T>()[0] = value;
    return result;
  }

  DType type() const { return type_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  const std::vector<int64_t>& strides() const { return strides_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t bytes() const { return size_ * byte_size(type_); }

  /// The first element. For a buffer on a GPU this is an error, as is all that reads or writes elements.
  void* data() const {
    if (device_ >= 0) refuse_device();
    return data_;
  }

  /// CUDA's number for the GPU that holds the elements, or -1 for the CPU's memory.
  int device() const { return device_; }

  /// Of the first element, wherever it is.
  void* address() const { return data_; }

  /// This buffer if it is there already, and otherwise a dense copy.
  Buffer to_device(int device = 0) const;
  Buffer to_host() const;

  /// Whether the elements lie row-major with no gaps.
  bool is_dense() const;

  /// A handle to the same elements that `set` refuses, as does a kernel for an output. `data` and `as` don't check.
  Buffer read_only() const;
  bool is_read_only() const { return read_only_; }

  /// The elements of a dense buffer. `T` must be its element type.
  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(dense_data(dtype_of<T>())), static_cast<size_t>(size_)};
  }

  /// The element at a row-major position, of any type and with any strides.
  double get(int64_t position) const;
  void set(int64_t position, double value) const;

  /// A dense, writable buffer with a copy of the elements.
  Buffer copy() const;

 private:
  Buffer() = default;
  void* dense_data(DType expected) const;
  [[noreturn]] void refuse_device() const;

  DType type_ = f32;
  bool read_only_ = false;
  int device_ = -1;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

/// Seeded data, the same on every platform: floats in [-1, 1), integers in [-4, 4] or [0, 4].
Buffer random_buffer(DType type, std::vector<int64_t> shape, uint64_t seed);

/// Prints the type, the shape and the elements, eliding the middle of long axes.
std::ostream& operator<<(std::ostream& out, const Buffer& buffer);

}  // namespace weft
