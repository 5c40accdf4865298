#pragma once

#include <weft/runtime/dtype.h>

#include <cstdint>
#include <functional>
#include <limits>

namespace weft {

class Expr;
struct Node;

/// The integers from `low` to `high`. Arithmetic that might overflow gives all of int64, since integers wrap.
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  static Interval point(int64_t value) { return {value, value}; }

  /// All of int64 for floats, and for uint64, about which the analysis knows nothing.
  static Interval of(DType type);

  bool is_point() const { return low == high; }
  bool contains(const Interval& other) const { return low <= other.low && other.high <= high; }

  /// Whether the values are so far from wrapping that they can be treated as true integers.
  bool is_moderate() const { return low > -(int64_t{1} << 60) && high < (int64_t{1} << 60); }

  bool operator==(const Interval&) const = default;
};

Interval operator+(const Interval& a, const Interval& b);
Interval operator*(const Interval& a, const Interval& b);
Interval hull(const Interval& a, const Interval& b);

/// The overlap. If there is none, the code in question cannot run, and this is `a`.
Interval intersect(const Interval& a, const Interval& b);

/// The range of a node's value, given the ranges of its arguments.
Interval range_from_arguments(const Node& node, const std::function<Interval(const Expr&)>& range_of);

/// The language's division and remainder: toward minus infinity, and 0 for a zero divisor.
int64_t floor_div(int64_t a, int64_t b);
int64_t floor_mod(int64_t a, int64_t b);

inline int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a, b) + (floor_mod(a, b) != 0 ? 1 : 0); }
inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace weft
