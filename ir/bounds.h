#pragma once

#include <weft/ir/linear.h>

#include <optional>
#include <vector>

namespace weft {

/// What is known at one point of a program, beyond that axes lie within their extents, and the bounds that follow.
/// Every expression given to it must be simplified.
class Facts {
 public:
  /// These facts, and that `condition` has the value `truth`.
  Facts assuming(const Expr& condition, bool truth = true) const;

  /// These facts, and that `sum` lies in `range`.
  Facts assuming(const Linear& sum, const Interval& range) const;

  Interval bounds(const Expr& expr) const;
  Interval bounds(const Linear& sum) const;

  /// The value of a condition that was assumed as it stands.
  std::optional<bool> recall(const Expr& condition) const;

  /// What was assumed of sums, as sums that are not negative.
  std::vector<Linear> nonnegative_sums() const;

 private:
  struct Bound {
    Linear shape;  ///< as `scale_and_shape` gives it
    Interval range;
    uint64_t variables;
  };

  void assume(const Expr& condition, bool truth);
  void assume(const Linear& sum, const Interval& range);
  Interval sum_bounds(const Linear& sum, size_t first_fact) const;
  Interval bounds_by_extents(const Linear& sum) const;
  Interval bounds_as_quotient(const Linear& sum) const;
  Interval bounds_as_high_digit(const Linear& sum) const;

  std::vector<Bound> bounds_;
  std::vector<std::pair<Expr, bool>> conditions_;
  uint64_t variables_ = 0;  ///< of all bounds, as `Node::variables`
  bool about_reads_ = false;
};

}  // namespace weft
