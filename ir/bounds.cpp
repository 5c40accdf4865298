#include <weft/ir/bounds.h>

#include <algorithm>

namespace weft {
namespace {

/// Larger expressions keep the range that their nodes carry, so that a query never unfolds a shared graph.
constexpr int refined_size = 200;

constexpr int64_t far = int64_t{1} << 61;

uint64_t variables_of(const Linear& sum) {
  uint64_t variables = 0;
  for (const auto& term : sum.terms) variables |= term.atom->variables;
  return variables;
}

const Expr* symbolic_extent(const Expr& atom) {
  const auto* variable = as<Variable>(atom);
  return variable != nullptr && variable->extent.defined() && !variable->extent.as_integer() ? &variable->extent
                                                                                             : nullptr;
}

/// A sum that is no less than `sum`, in which axes with symbolic extents stand at the end that makes it greatest.
Linear at_extents(Linear sum) {
  for (const auto& term : Linear(sum).terms) {
    const Expr* extent = symbolic_extent(term.atom);
    if (extent == nullptr) continue;
    sum.add(Linear::of(term.atom), -term.coefficient);
    if (term.coefficient > 0) sum.add(Linear::of(*extent).add(-1), term.coefficient);
  }
  // c·(x / c) <= x, which relates the extent of a strided window to its input's.
  for (const auto& term : Linear(sum).terms) {
    const int64_t divisor = constant_divisor(term.atom, Op::div);
    if (divisor == 0 || term.coefficient < 0 || term.coefficient % divisor != 0) continue;
    if (!term.atom->args[0]->range.is_moderate()) continue;
    sum.add(Linear::of(term.atom), -term.coefficient).add(Linear::of(term.atom->args[0]), term.coefficient / divisor);
  }
  return sum;
}

}  // namespace

Facts Facts::assuming(const Expr& condition, bool truth) const {
  Facts more = *this;
  more.assume(condition, truth);
  return more;
}

Facts Facts::assuming(const Linear& sum, const Interval& range) const {
  Facts more = *this;
  more.assume(sum, range);
  return more;
}

void Facts::assume(const Expr& condition, bool truth) {
  if (condition->tree_size > refined_size || is_constant(condition)) return;
  if (is_op(condition, truth ? Op::bit_and : Op::bit_or)) {
    for (const Expr& arg : condition->args) assume(arg, truth);
  } else if (is_op(condition, Op::bit_not)) {
    assume(condition->args[0], !truth);
  } else if (const auto sum = nonnegative_sum(condition)) {
    assume(*sum, truth ? Interval{0, far} : Interval{-far, -1});
  } else {
    conditions_.emplace_back(condition, truth);
    const bool equality = is_op(condition, Op::eq);
    if (!(equality || is_op(condition, Op::ne)) || condition->args[0]->type != i64) return;
    if (condition->args[1].as_integer() != 0) return;
    const Interval range = bounds(condition->args[0]);
    if (!condition->args[0]->range.is_moderate()) return;
    const Interval nonzero = {range.low == 0 ? 1 : range.low, range.high == 0 ? -1 : range.high};
    assume(Linear::of(condition->args[0]), equality == truth ? Interval::point(0) : nonzero);
  }
}

void Facts::assume(const Linear& sum, const Interval& range) {
  if (sum.terms.empty() || !sum.expr()->range.is_moderate()) return;
  auto [scale, shape] = sum.scale_and_shape();
  const Interval scaled = intersect({-far, far}, range) + Interval::point(sum.constant) * Interval::point(-1);
  if (!Interval{-2 * far, 2 * far}.contains(scaled)) return;
  const int64_t low = scale > 0 ? scaled.low : scaled.high, high = scale > 0 ? scaled.high : scaled.low;
  const Interval known = intersect(bounds(shape), {ceil_div(low, scale), floor_div(high, scale)});

  const uint64_t variables = variables_of(shape);
  variables_ |= variables;
  about_reads_ = about_reads_ || std::ranges::any_of(shape.terms, [](const auto& term) { return term.atom->reads; });
  std::erase_if(bounds_, [&, &added = shape](const Bound& old) {
    return old.shape.terms.size() == added.terms.size() && added.multiple_of(old.shape) == 1;
  });
  bounds_.push_back({std::move(shape), known, variables});
}

Interval Facts::bounds(const Expr& expr) const {
  if (expr->range.is_point() || expr->tree_size > refined_size || is_float(expr->type)) return expr->range;
  if (as<Affine>(expr) != nullptr) return intersect(expr->range, bounds(Linear::of(expr)));
  if ((expr->variables & variables_) == 0 && !(about_reads_ && expr->reads)) return expr->range;

  Interval range = range_from_arguments(*expr.operator->(), [&](const Expr& arg) { return bounds(arg); });
  // Where facts contradict each other any answer is right, and what was assumed outright is the narrower one.
  for (const Bound& bound : bounds_) {
    if (bound.shape.terms.size() == 1 && equal(bound.shape.terms[0].atom, expr)) range = intersect(bound.range, range);
  }
  return intersect(expr->range, range);
}

Interval Facts::bounds(const Linear& sum) const {
  Interval range = sum_bounds(sum, 0);
  if (range.is_moderate()) range = intersect(intersect(range, bounds_as_quotient(sum)), bounds_as_high_digit(sum));
  const bool symbolic = std::ranges::any_of(sum.terms, [](const auto& term) { return symbolic_extent(term.atom); });
  return symbolic && range.is_moderate() ? intersect(range, bounds_by_extents(sum)) : range;
}

Interval Facts::sum_bounds(const Linear& sum, size_t first_fact) const {
  Interval range = Interval::point(sum.constant);
  for (const auto& term : sum.terms) range = range + bounds(term.atom) * Interval::point(term.coefficient);
  if (sum.terms.size() < 2 || !range.is_moderate()) return range;

  // Each bounded part of the sum stands in for its own terms.
  const uint64_t variables = variables_of(sum);
  for (size_t i = first_fact; i < bounds_.size(); ++i) {
    const Bound& bound = bounds_[i];
    if (bound.shape.terms.size() < 2 || (bound.variables & ~variables) != 0) continue;
    if (const int64_t factor = sum.multiple_of(bound.shape)) {
      const Interval rest = sum_bounds(Linear(sum).add(bound.shape, -factor), i + 1);
      range = intersect(range, bound.range * Interval::point(factor) + rest);
    }
  }
  return range;
}

Interval Facts::bounds_by_extents(const Linear& sum) const {
  const Interval above = sum_bounds(at_extents(sum), 0), below = sum_bounds(at_extents(sum.times(-1)), 0);
  return above.is_moderate() && below.is_moderate() ? Interval{-below.high, above.high} : Interval{};
}

/// 64·i + j / 4 is (256·i + j) / 4, which the guard of a split loop bounds.
Interval Facts::bounds_as_quotient(const Linear& sum) const {
  constexpr int64_t greatest = 1 << 20;
  const auto is_small = [](const Linear::Term& term) { return std::abs(term.coefficient) <= greatest; };
  if (sum.terms.size() < 2 || (variables_of(sum) & ~variables_) != 0 || !std::ranges::all_of(sum.terms, is_small))
    return {};
  for (const auto& [atom, coefficient] : sum.terms) {
    const int64_t divisor = constant_divisor(atom, Op::div);
    if (coefficient != 1 || divisor <= 0 || divisor > greatest || !atom->args[0]->range.is_moderate()) continue;
    const Linear whole = Linear{sum.terms}.add(Linear::of(atom), -1).times(divisor).add(Linear::of(atom->args[0]), 1);
    for (const Bound& bound : bounds_) {
      if (whole.terms.size() != bound.shape.terms.size() || whole.multiple_of(bound.shape) != 1) continue;
      const Interval range = bound.range + Interval::point(whole.constant);
      if (range.is_moderate())
        return Interval{floor_div(range.low, divisor), floor_div(range.high, divisor)} + Interval::point(sum.constant);
    }
  }
  return {};
}

/// 16·i + j is bounded by a fact about 64·i + 4·j + lane.
Interval Facts::bounds_as_high_digit(const Linear& sum) const {
  if (sum.terms.size() < 2 || (variables_of(sum) & ~variables_) != 0) return {};
  for (const auto& [shape, range, variables] : bounds_) {
    const int64_t base = shape.terms.size() > sum.terms.size() && range.is_moderate() ? shape.multiple_of(sum) : 0;
    if (base < 2) continue;
    const Interval low = Linear(shape).add(Linear{sum.terms}, -base).expr()->range;
    if (Interval{0, base - 1}.contains(low))
      return Interval{floor_div(range.low, base), floor_div(range.high, base)} + Interval::point(sum.constant);
  }
  return {};
}

std::vector<Linear> Facts::nonnegative_sums() const {
  std::vector<Linear> sums;
  for (const auto& [shape, range, variables] : bounds_) {
    if (range.is_moderate()) sums.insert(sums.end(), {Linear(shape).add(-range.low), shape.times(-1).add(range.high)});
  }
  return sums;
}

std::optional<bool> Facts::recall(const Expr& condition) const {
  for (const auto& [known, truth] : conditions_) {
    if (equal(known, condition)) return truth;
  }
  return {};
}

}  // namespace weft
