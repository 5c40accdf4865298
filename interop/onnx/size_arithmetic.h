#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <functional>
#include <span>
#include <vector>

// A model computes its shapes with ordinary operators. Where dimensions are ranges, the results are not numbers but
// expressions of the sizes.

namespace weft::importer {

/// The size variables in the shapes and the formulas of these definitions, each once.
std::vector<Expr> sizes_of(std::span<const Tensor> definitions);

/// The row-major elements of a tensor of constant shape, as constants or as expressions of size variables. `values_of`
/// answers for the inputs, and for the tensors that depend on no size.
std::vector<Expr> symbolic_elements(const Tensor& tensor, const std::function<Buffer(const Tensor&)>& values_of);

/// A number that was computed from sizes in any types, as a canonical extent: ⌊float(n) · 0.5⌋ becomes n / 2.
Expr as_extent(const Expr& value);

}  // namespace weft::importer
