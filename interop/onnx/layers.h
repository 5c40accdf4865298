#pragma once

#include <weft/interop/onnx/node.h>
#include <weft/ops/window.h>

namespace weft::importer {

/// The windows that the node's strides, dilations and pads put on `image`.
Window window_of(const Node& n, const Shape& image, const std::vector<int64_t>& kernel);

}  // namespace weft::importer
