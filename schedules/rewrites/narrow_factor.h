#pragma once

#include <weft/schedules/graph.h>

#include <optional>

namespace weft::rewrites {

/// A factor of an integer sum as `value - offset`, where the value fits a narrow type and the offset is the same in all
/// terms, as a zero point is.
struct NarrowFactor {
  /// The value is a formula over these axes: those of the tensor that the factor reads, or else the loops that it uses.
  std::vector<Axis> axes;
  std::vector<Expr> indices;  ///< at which a term needs it
  Expr value;                 ///< of the narrow type
  Expr offset;                ///< of the sum's type, in terms of its axes
};

/// Looks through elementwise stages that only widen, shift or pad. Both parts may be evaluated anywhere.
std::optional<NarrowFactor> narrow_factor(const Graph& graph, const Formula& sum, const Expr& factor, DType narrow);

}  // namespace weft::rewrites
