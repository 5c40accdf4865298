#pragma once

#include <weft/interop/onnx/node.h>
#include <weft/ops/window.h>

namespace weft::importer {

/// Whether `transA` or `transB` is set, which any number but 0 does.
inline bool transposes(const Node& n, std::string_view attribute) { return n.integer(attribute, 0) != 0; }

/// The windows that the node's strides, dilations and pads put on `image`.
Window window_of(const Node& n, const Shape& image, const std::vector<int64_t>& kernel);

}  // namespace weft::importer
