#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

enum class PaddlePadding : uint8_t { explicit_pads, same, valid };

/// The arithmetic modes of Paddle's XPU kernel. The integer modes scale each operand by its largest magnitude and
/// round it to 16 or 31 bits.
enum class PaddlePrecision : uint8_t { floating, int16, int31 };

/// The attributes of Paddle's conv2d_transpose. An empty list stands for its default, and one number for both axes.
struct PaddleConvTransposeOptions {
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> paddings = {};  ///< four numbers are top, bottom, left, right
  PaddlePadding padding_algorithm = PaddlePadding::explicit_pads;
  std::optional<int64_t> groups = {};  ///< 1 by default; the depthwise form has one for each channel
  std::vector<int64_t> output_padding = {};
  std::vector<int64_t> output_size = {};  ///< another way to give `output_padding`, which it overrides
  PaddlePrecision precision = PaddlePrecision::floating;
  Layout layout = Layout::channels_first;  ///< Paddle's `data_format`
  std::string name = "conv_transpose";
};

/// `w` is [C, M/groups, height, width] in both layouts.
Tensor paddle_conv2d_transpose(const Tensor& x, const Tensor& w, const PaddleConvTransposeOptions& options = {});
Tensor paddle_depthwise_conv2d_transpose(const Tensor& x, const Tensor& w,
                                         const PaddleConvTransposeOptions& options = {});

}  // namespace weft
