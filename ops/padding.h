#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace weft {

/// ONNX's `auto_pad`.
enum class AutoPad : uint8_t {
  none,        ///< use `pads`
  valid,       ///< no padding
  same_upper,  ///< ceil(I/s) outputs, or I·s if transposed; an odd pad element goes at the end
  same_lower,  ///< the same, but it goes at the beginning
};

/// TVM's `padding`: one number, one for each axis, all begins and then all ends, "VALID" or "SAME".
struct Padding {
  template <std::integral T>
  Padding(T all) : value(std::vector<int64_t>{static_cast<int64_t>(all)}) {}
  Padding(std::initializer_list<int64_t> pads) : value(std::vector<int64_t>(pads)) {}
  Padding(std::vector<int64_t> pads) : value(std::move(pads)) {}
  Padding(const char* mode) : value(std::string(mode)) {}
  Padding(std::string mode) : value(std::move(mode)) {}

  std::variant<std::vector<int64_t>, std::string> value;
};

/// All begins, then all ends. "SAME" pads by `kernel - 1` whatever the stride, with an odd element at the beginning.
/// For a dilated kernel, pass its span.
std::vector<int64_t> get_pad_tuple_generic(const Padding& padding, const std::vector<int64_t>& kernel);

/// (left, right)
std::array<int64_t, 2> get_pad_tuple1d(const Padding& padding, const std::vector<int64_t>& kernel);

/// (top, left, bottom, right)
std::array<int64_t, 4> get_pad_tuple(const Padding& padding, const std::vector<int64_t>& kernel);

/// (front, top, left, back, bottom, right)
std::array<int64_t, 6> get_pad_tuple3d(const Padding& padding, const std::vector<int64_t>& kernel);

}  // namespace weft
