#pragma once

#include <weft/ir/tensor.h>

#include <optional>

// Arithmetic on extents that are expressions of ranged dimensions. Two extents count as equal if they are the same
// expression, so a converter passes each one that it computes through `canonical`.

namespace weft::importer {

/// An int64 expression of sizes, simplified by their ranges, with products in one order and exact quotients cancelled.
Expr canonical(const Expr& extent);

/// The canonical product of the extents, refused if it is past the limit on elements.
Expr count_of(const Shape& shape);

/// `dividend / divisor`, if it leaves no remainder at any size.
std::optional<Expr> exact_quotient(const Expr& dividend, const Expr& divisor);

bool same_shape(const Shape& a, const Shape& b);

}  // namespace weft::importer
