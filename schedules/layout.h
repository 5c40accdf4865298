#pragma once

#include <weft/ir/expr.h>

#include <cstdint>
#include <vector>

namespace weft {

/// (old index `axis` / divisor) % modulus, which a new index holds `weight` times. A modulus of 0 stands for none.
struct Digit {
  int64_t axis;
  int64_t divisor = 1;
  int64_t modulus = 0;
  int64_t weight = 1;
};

/// The digits of each new index.
using IndexMap = std::vector<std::vector<Digit>>;

/// Reads the digits off expressions of `axes`. Anything else is a `ScheduleError`.
IndexMap parse_layout(const std::vector<Expr>& indices, const std::vector<Axis>& axes);

/// A layout as the numbers of a step, and back.
std::vector<int64_t> encode(const IndexMap& layout);
IndexMap decode_layout(const std::vector<int64_t>& numbers);

/// The new indices, given the old.
std::vector<Expr> map_indices(const IndexMap& layout, const std::vector<Expr>& indices);

}  // namespace weft
