#pragma once

#include <weft/ir/node.h>

#include <span>
#include <vector>

namespace weft {

/// One lane of a vector, or a scalar. An undefined source stands for a lane whose value doesn't matter.
struct Pick {
  Expr source;
  int lane = 0;
};

/// The vector of these lanes, built from shuffles of two vectors each. The sources are equally wide.
/// Where the picks run across the sources, the shuffles are those of a transposition, and are shared between its rows.
Expr assemble(std::span<const Pick> picks);

/// Constant lanes; a scalar if they are all the same.
Expr make_lanes(DType type, std::vector<int64_t> values);

/// The lanes of a constant, scalar or not; nothing for other expressions.
std::optional<std::vector<int64_t>> constant_lanes(const Expr& expr, int lanes);

}  // namespace weft
