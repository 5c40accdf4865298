#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>
#include <weft/ops/padding.h>

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// The attributes of ONNX's Conv. An empty list stands for its default.
struct ConvOptions {
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> pads = {};  ///< all begins, then all ends
  AutoPad auto_pad = AutoPad::none;
  int64_t group = 1;
  Layout layout = Layout::channels_first;
  std::string name = "conv";
};

/// Convolution over any number of spatial axes. `w` is [M, C/group, kernel...], and `bias` is [M] or undefined.
Tensor conv(const Tensor& x, const Tensor& w, const Tensor& bias, const ConvOptions& options);
Tensor conv(const Tensor& x, const Tensor& w, const ConvOptions& options = {});

/// Convolution of 8-bit operands less their zero points, summed in int32. A zero point is undefined for 0, or has one
/// element; that of `w` may have one for each output channel.
Tensor conv_integer(const Tensor& x, const Tensor& w, const Tensor& x_zero_point, const Tensor& w_zero_point,
                    const ConvOptions& options = {});

/// The arguments of TVM's `conv2d_nchw`.
struct TvmConvOptions {
  std::vector<int64_t> stride = {};  ///< one number or two
  Padding padding = 0;
  std::vector<int64_t> dilation = {};  ///< one number or two
  int64_t groups = 1;
  Layout layout = Layout::channels_first;
  std::string name = "conv";
};

Tensor tvm_conv2d_nchw(const Tensor& x, const Tensor& w, const TvmConvOptions& options = {});

}  // namespace weft
