#pragma once

#include <weft/ir/print.h>
#include <weft/ir/shape.h>
#include <weft/ir/tensor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The checks and conversions that operators apply to their tensors and attribute lists.

namespace weft {

/// "[1, 2, 3]"
std::string describe(const std::vector<int64_t>& values);

/// Refuses values under `least`, and values so large that a window's arithmetic could overflow.
void check_range(std::string_view attribute, const std::vector<int64_t>& values, int64_t least);

/// `values` if there are `count` of them, all `least` or more; `count` times `least` if there are none.
std::vector<int64_t> list_of(std::string_view attribute, const std::vector<int64_t>& values, size_t count,
                             int64_t least);

/// The same for two spatial axes, where one number stands for both.
std::vector<int64_t> pair_of(std::string_view attribute, const std::vector<int64_t>& values, int64_t least);

void check_defined(std::string_view role, const Tensor& tensor);
void check_rank(std::string_view role, const Tensor& tensor, int rank);
void check_float(std::string_view role, const Tensor& tensor);
void check_numeric(std::string_view role, const Tensor& tensor);
void check_type(std::string_view role, const Tensor& tensor, DType type);

/// An extent that an operator needs as a number.
int64_t constant_extent(std::string_view what, const Expr& extent);

/// Whether the two are the same number or the same expression.
bool same_extent(const Expr& a, const Expr& b);

/// The product of the extents, refused if it is past the limit on elements.
Expr checked_count(const Shape& shape);

/// The type in which sums of `type` run: float32 for the 16-bit floats.
constexpr DType sum_type(DType type) { return type == f16 || type == bf16 ? f32 : type; }

/// `value` in its `sum_type`.
Expr widen(const Expr& value);

/// Integer arithmetic without its constant parts and neutral operands, as one would have written it for these sizes.
/// Formulas avoid the simplifier, since they are what the interpreter checks it against.
Expr tidy(const Expr& expr);

/// The indices of a row-major position in `shape`: the inverse of `flatten`.
std::vector<Expr> unflatten(Expr position, const Shape& shape);

/// One reduction axis for each extent.
std::vector<Axis> reduce_axes(const Shape& extents);

/// NumPy's rule: shapes align at their last axes, and an extent of 1 stretches.
Shape broadcast_shape(const Shape& a, const Shape& b);

/// The indices into `shape` of the element that a broadcast puts at `indices`.
std::vector<Expr> broadcast_index(const Shape& shape, const std::vector<Expr>& indices);

}  // namespace weft
