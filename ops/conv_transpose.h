#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>
#include <weft/ops/padding.h>

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// The attributes of ONNX's ConvTranspose. An empty list stands for its default.
struct ConvTransposeOptions {
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> pads = {};  ///< all begins, then all ends; they crop the result
  AutoPad auto_pad = AutoPad::none;
  int64_t group = 1;
  std::vector<int64_t> output_padding = {};
  std::vector<int64_t> output_shape = {};  ///< spatial axes only; overrides `pads`
  Layout layout = Layout::channels_first;
  std::string name = "conv_transpose";
};

/// The adjoint of `conv`. `w` is [C, M/group, kernel...], and `bias` is [M] or undefined.
Tensor conv_transpose(const Tensor& x, const Tensor& w, const Tensor& bias, const ConvTransposeOptions& options);
Tensor conv_transpose(const Tensor& x, const Tensor& w, const ConvTransposeOptions& options = {});

}  // namespace weft
