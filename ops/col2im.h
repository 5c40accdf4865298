#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// How blocks lie on an image, in the terms of ONNX's Col2Im. An empty list stands for its default.
struct BlockOptions {
  std::vector<int64_t> block_shape;
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> pads = {};          ///< all begins, then all ends
  Layout layout = Layout::channels_first;  ///< with channels last, the columns are [N, L, C·P]
  std::string name = "blocks";
};

/// Adds L blocks of P elements each, [N, C·P, L], into an image with these spatial extents.
Tensor col2im(const Tensor& columns, const Shape& image, const BlockOptions& options);

/// The adjoint: the image's blocks as columns, with zeros for padding.
Tensor im2col(const Tensor& x, const BlockOptions& options);

}  // namespace weft
