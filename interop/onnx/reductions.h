#pragma once

#include <weft/interop/onnx/node.h>

namespace weft::importer {

using Axes = const std::vector<Axis>&;
using Fold = std::function<Expr(const Expr& term, Axes axes)>;

/// `fold` of `x` over `axes`, which stay with extent 1 if `keep`.
Tensor reduced(const std::string& name, const Tensor& x, const std::vector<size_t>& axes, bool keep, const Fold& fold);

std::vector<size_t> axes_from(size_t first, const Tensor& x);

/// In the `sum_type` of the terms.
Expr wide_sum(const Expr& x, Axes axes);
Expr wide_mean(const Expr& x, Axes axes);

/// The softmax of the node's first operand over `axes`, or its logarithm.
Tensor softmax(const Node& n, const std::string& name, const std::vector<size_t>& axes, bool logarithm);

}  // namespace weft::importer
