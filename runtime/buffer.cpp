#include <weft/runtime/buffer.h>
#include <weft/runtime/copy_elements.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/memory.h>
#include <weft/runtime/rounding.h>
#include <weft/runtime/strides.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ostream>

namespace weft {
namespace {

int64_t checked_size(const std::vector<int64_t>& shape) {
  if (std::ssize(shape) > limits::rank) {
    fail("a buffer has {} axes, past the limit of {}", shape.size(), limits::rank);
  }
  // Empty axes count as 1 here, so that the strides of an empty buffer can't overflow either.
  int64_t product = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("buffer shape [{}] has a negative extent", fmt::join(shape, ", "));
    if (__builtin_mul_overflow(product, std::max<int64_t>(extent, 1), &product) || product > limits::elements) {
      fail("buffer shape [{}] is past the limit of {} elements", fmt::join(shape, ", "), limits::elements);
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : product;
}

std::vector<int64_t> dense_strides(const std::vector<int64_t>& shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(shape[axis - 1], 1);
  }
  return strides;
}

char* element_at(const Buffer& buffer, int64_t position) {
  if (position < 0 || position >= buffer.size()) {
    fail("position {} is outside a buffer of {} elements", position, buffer.size());
  }
  int64_t offset = 0;
  for (int axis = buffer.rank() - 1; axis > 0; --axis) {
    offset += position % buffer.shape()[axis] * buffer.strides()[axis];
    position /= buffer.shape()[axis];
  }
  if (buffer.rank() > 0) offset += position * buffer.strides()[0];
  return static_cast<char*>(buffer.data()) + offset * byte_size(buffer.type());
}

/// Calls `function` with a zero of the unsigned type that is as wide as `type`.
template <class F>
auto with_word(DType type, const F& function) {
  const int size = byte_size(type);
  if (size == 1) return function(uint8_t{});
  if (size == 2) return function(uint16_t{});
  return size == 4 ? function(uint32_t{}) : function(uint64_t{});
}

uint64_t load_bits(DType type, const char* at) {
  return with_word(type, [&](auto word) -> uint64_t {
    std::memcpy(&word, at, sizeof word);
    return word;
  });
}

void store_bits(DType type, char* at, uint64_t bits) {
  with_word(type, [&](auto word) {
    word = static_cast<decltype(word)>(bits);
    std::memcpy(at, &word, sizeof word);
  });
}

/// Converts as the language's casts do: floats round, integers truncate and saturate.
uint64_t bits_of(DType type, double value) {
  if (is_float(type)) return float_bits(type, value);
  if (type == boolean) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  const bool is_signed = is_signed_integer(type);
  const uint64_t greatest = ~uint64_t{0} >> (64 - 8 * byte_size(type) + (is_signed ? 1 : 0));
  if (value >= static_cast<double>(greatest)) return greatest;
  if (value >= 0) return static_cast<uint64_t>(value);
  return is_signed ? static_cast<uint64_t>(static_cast<int64_t>(std::max(value, -1 - static_cast<double>(greatest))))
                   : 0;
}

std::string element_text(const Buffer& buffer, int64_t position) {
  const DType type = buffer.type();
  const uint64_t bits = load_bits(type, element_at(buffer, position));
  if (type == boolean) return bits != 0 ? "true" : "false";
  if (is_float(type)) return fmt::format("{:.6g}", float_from_bits(type, bits));
  return is_signed_integer(type) ? std::to_string(wrap_to(type, static_cast<int64_t>(bits))) : std::to_string(bits);
}

/// Prints the block whose indices before `axis` have the row-major position `outer`.
void print_block(std::ostream& out, const Buffer& buffer, int axis, int64_t outer) {
  if (axis == buffer.rank()) {
    out << element_text(buffer, outer);
    return;
  }
  const bool is_row = axis + 1 == buffer.rank();
  const int64_t extent = buffer.shape()[axis];
  const int64_t edge = is_row ? 3 : axis + 2 == buffer.rank() ? 2 : 1;
  const std::string separator = is_row ? ", " : ",\n" + std::string(axis + 1, ' ');
  out << '[';
  for (int64_t i = 0; i < extent; ++i) {
    if (i > 0) out << separator;
    if (i == edge && extent > 2 * edge + 1 && buffer.size() > 200) {
      out << "..." << separator;
      i = extent - edge;
    }
    print_block(out, buffer, axis + 1, outer * extent + i);
  }
  out << ']';
}

/// SplitMix64. The standard library's distributions differ between implementations.
uint64_t next_random(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

uint64_t random_element(DType type, uint64_t random) {
  if (type == boolean) return random >> 63;
  if (is_unsigned_integer(type)) return random % 5;
  if (is_signed_integer(type)) return random % 9 - 4;
  // No more digits than the type holds, or a value just under 1 would round up to it.
  const int digits = type == f64 ? 53 : type == f32 ? 24 : type == f16 ? 11 : 8;
  const uint64_t kept = random & (~uint64_t{0} << (63 - digits));
  return float_bits(type, static_cast<double>(static_cast<int64_t>(kept)) * 0x1p-63);
}

}  // namespace

Buffer::Buffer(DType type, std::vector<int64_t> shape)
    : type_(type), shape_(std::move(shape)), size_(checked_size(shape_)), owner_(allocate(bytes())) {
  strides_ = dense_strides(shape_);
  data_ = owner_.get();
}

Buffer Buffer::view(void* data, DType type, std::vector<int64_t> shape, std::vector<int64_t> strides,
                    std::shared_ptr<void> owner) {
  Buffer result;
  result.size_ = checked_size(shape);
  if (data == nullptr && result.size_ > 0) fail("cannot view a null pointer as shape [{}]", fmt::join(shape, ", "));
  if (strides.empty()) strides = dense_strides(shape);
  if (strides.size() != shape.size()) {
    fail("a view of shape [{}] needs {} strides, but has {}", fmt::join(shape, ", "), shape.size(), strides.size());
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (result.size_ == 0 || shape[axis] == 1) continue;
    const int64_t most = limits::elements / (shape[axis] - 1);
    if (strides[axis] > most || strides[axis] < -most) {
      fail("strides [{}] of a view reach past the limit of {} elements", fmt::join(strides, ", "), limits::elements);
    }
  }
  result.type_ = type;
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  result.data_ = data;
  result.owner_ = std::move(owner);
  return result;
}

Buffer Buffer::of(DType type, std::vector<int64_t> shape, const std::vector<double>& values) {
  if (const int64_t size = checked_size(shape); size != std::ssize(values)) {
    fail("a buffer of shape [{}] holds {} values, but {} were given", fmt::join(shape, ", "), size, values.size());
  }
  Buffer result(type, std::move(shape));
  for (int64_t i = 0; i < result.size(); ++i) result.set(i, values[i]);
  return result;
}

bool Buffer::is_dense() const { return pitched_axes(*this) == 0; }

Buffer Buffer::read_only() const {
  Buffer result = *this;
  result.read_only_ = true;
  return result;
}

void* Buffer::dense_data(DType expected) const {
  if (expected != type_) fail("cannot read a buffer of {} as {}", name_of(type_), name_of(expected));
  if (!is_dense()) {
    fail("a buffer of shape [{}] with strides [{}] is not dense; use get() and set(), or read from its copy()",
         fmt::join(shape_, ", "), fmt::join(strides_, ", "));
  }
  return data();
}

double Buffer::get(int64_t position) const {
  const uint64_t bits = load_bits(type_, element_at(*this, position));
  if (is_float(type_)) return float_from_bits(type_, bits);
  return type_ == u64 ? static_cast<double>(bits) : static_cast<double>(wrap_to(type_, static_cast<int64_t>(bits)));
}

void Buffer::set(int64_t position, double value) const {
  if (read_only_) fail("cannot set an element of a read-only buffer. Its copy() is writable.");
  store_bits(type_, element_at(*this, position), bits_of(type_, value));
}

Buffer Buffer::copy() const {
  if (device_ >= 0) refuse_device();
  Buffer result(type_, shape_);
  copy_to_dense(*this, result.data_);
  return result;
}

Buffer random_buffer(DType type, std::vector<int64_t> shape, uint64_t seed) {
  Buffer result(type, std::move(shape));
  char* data = static_cast<char*>(result.data());
  for (int64_t i = 0; i < result.size(); ++i) {
    store_bits(type, data + i * byte_size(type), random_element(type, next_random(seed)));
  }
  return result;
}

std::ostream& operator<<(std::ostream& out, const Buffer& buffer) {
  if (buffer.device() >= 0) return out << buffer.to_host();
  out << fmt::format("{}[{}]\n", name_of(buffer.type()), fmt::join(buffer.shape(), ", "));
  if (buffer.size() == 0) return out << "[]\n";
  print_block(out, buffer, 0, 0);
  return out << '\n';
}

}  // namespace weft
