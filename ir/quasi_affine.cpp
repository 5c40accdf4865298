#include <weft/ir/quasi_affine.h>

#include <algorithm>
#include <numeric>

namespace weft {
namespace {

/// Products of two such numbers stay moderate.
bool is_small(int64_t value) { return value < (int64_t{1} << 29) && value > -(int64_t{1} << 29); }

bool is_exact(const Linear& sum) { return sum.expr()->range.is_moderate(); }

Linear opaque(Op op, const Linear& sum, int64_t divisor) {
  return Linear::of(make_op(op, i64, {sum.expr(), make_integer(i64, divisor)}));
}

/// `sum` as factor·high + low, where `low` has the terms that `factor` does not divide.
struct Digits {
  Linear high;
  Linear low;
};

Digits separate(const Linear& sum, int64_t factor) {
  auto [high, low] = sum.partition([&](const auto& term) { return term.coefficient % factor == 0; });
  for (auto& term : high.terms) term.coefficient /= factor;
  high.constant = floor_div(sum.constant, factor);
  low.constant = floor_mod(sum.constant, factor);
  return {high, low};
}

/// The same with `low` in [0, factor), if the bounds allow.
std::optional<Digits> separate_without_carry(const Linear& sum, int64_t factor, const Facts& facts) {
  Digits digits = separate(sum, factor);
  const Interval range = facts.bounds(digits.low);
  const int64_t carry = floor_div(range.low, factor);
  if (!range.is_moderate() || carry != floor_div(range.high, factor)) return {};
  digits.high.add(carry);
  digits.low.add(-carry * factor);
  return digits;
}

/// The greatest factor of `divisor` below which the terms of `sum` cannot carry, as in (8·a + b) / 16 with b < 8.
std::optional<std::pair<int64_t, Digits>> common_factor(const Linear& sum, int64_t divisor, const Facts& facts) {
  std::vector<int64_t> factors = {divisor};
  for (const auto& term : sum.terms) {
    for (size_t i = 0, known = factors.size(); i < known; ++i) {
      const int64_t factor = std::gcd(factors[i], term.coefficient % divisor);
      if (factor > 1 && std::ranges::find(factors, factor) == factors.end()) factors.push_back(factor);
    }
  }
  std::ranges::sort(factors, std::greater());
  for (const int64_t factor : factors) {
    if (auto digits = separate_without_carry(sum, factor, facts)) return std::pair(factor, *digits);
  }
  return {};
}

/// If `sum` is rest ± x / c: that term.
const Linear::Term* lone_quotient(const Linear& sum) {
  const Linear::Term* found = nullptr;
  for (const auto& term : sum.terms) {
    const int64_t divisor = constant_divisor(term.atom, Op::div);
    if (divisor == 0 || (term.coefficient != 1 && term.coefficient != -1)) continue;
    if (found != nullptr || !is_small(divisor) || !term.atom->args[0]->range.is_moderate()) return nullptr;
    found = &term;
  }
  return found;
}

/// The sum whose quotient by c is `sum`, given its term ± x / c; nothing if that might overflow.
std::optional<Linear> under_quotient(const Linear& sum, const Linear::Term& term) {
  const int64_t divisor = constant_divisor(term.atom, Op::div);
  const Linear rest = Linear(sum).add(Linear::of(term.atom), -term.coefficient);
  if (!(rest.expr()->range * Interval::point(divisor)).is_moderate()) return {};
  Linear result = rest.times(divisor).add(Linear::of(term.atom->args[0]), term.coefficient);
  if (term.coefficient < 0) result.add(divisor - 1);
  return is_exact(result) ? std::optional(result) : std::nullopt;
}

/// Replaces the remainder `term`, and the digit above it, by what they were cut from.
bool recombine_remainder(Linear& sum, const Linear::Term& term, const Facts& facts) {
  const int64_t divisor = constant_divisor(term.atom, Op::mod);
  if (divisor == 0 || !is_small(divisor) || !is_small(term.coefficient / (1 << 28))) return false;
  const Linear whole = Linear::of(term.atom->args[0]), above = divide(whole, divisor, facts);
  const int64_t weight = Linear{{}, term.coefficient}.times(divisor).constant;
  if (weight != 0 && sum.multiple_of(above) == weight) {
    sum.add(Linear::of(term.atom), -term.coefficient).add(above.times(-1), weight).add(whole, term.coefficient);
    return true;
  }
  for (const auto& other : Linear(sum).terms) {
    const int64_t count = constant_divisor(other.atom, Op::mod);
    if (count == 0 || !is_small(count) || other.coefficient != weight) continue;
    if (!equal(modulo(above, count, facts).expr(), other.atom)) continue;
    sum.add(Linear::of(term.atom), -term.coefficient).add(Linear::of(other.atom).times(-1), weight);
    sum.add(modulo(whole, divisor * count, facts), term.coefficient);
    return true;
  }
  return false;
}

/// The same from the quotient `term`, whose remainder may have been simplified further: (3·(x % 7)) % 7 is (3·x) % 7.
bool recombine_quotient(Linear& sum, const Linear::Term& term, const Facts& facts) {
  const int64_t divisor = constant_divisor(term.atom, Op::div);
  if (divisor == 0 || !is_small(divisor) || term.coefficient % divisor != 0) return false;
  const Linear whole = Linear::of(term.atom->args[0]), below = modulo(whole, divisor, facts);
  const int64_t weight = term.coefficient / divisor;
  if (sum.multiple_of(below) != weight) return false;
  sum.add(Linear::of(term.atom).times(-1), term.coefficient).add(below.times(-1), weight).add(whole, weight);
  return true;
}

/// And from the middle digit `term`, which is x / d % c.
bool recombine_middle(Linear& sum, const Linear::Term& term, const Facts& facts) {
  const int64_t count = constant_divisor(term.atom, Op::mod);
  const int64_t divisor = count == 0 ? 0 : constant_divisor(term.atom->args[0], Op::div);
  if (divisor == 0 || !is_small(divisor) || !is_small(count) || term.coefficient % divisor != 0) return false;
  const Linear whole = Linear::of(term.atom->args[0]->args[0]), below = modulo(whole, divisor, facts);
  const int64_t weight = term.coefficient / divisor;
  if (sum.multiple_of(below) != weight) return false;
  sum.add(Linear::of(term.atom).times(-1), term.coefficient).add(below.times(-1), weight);
  sum.add(modulo(whole, divisor * count, facts), weight);
  return true;
}

}  // namespace

Linear divide(const Linear& sum, int64_t divisor, const Facts& facts) {
  if (divisor == 1) return sum;
  if (!is_exact(sum)) return opaque(Op::div, sum, divisor);
  auto [whole, rest] = separate(sum, divisor);
  if (!is_exact(rest)) return opaque(Op::div, sum, divisor);
  if (const auto common = common_factor(rest, divisor, facts)) {
    return whole.add(divide(common->second.high, divisor / common->first, facts));
  }
  if (rest.terms.size() == 1 && rest.terms[0].coefficient == 1 && is_small(divisor)) {
    const Linear::Term& term = rest.terms[0];
    if (lone_quotient(rest) != nullptr) {
      if (const auto inner = under_quotient(rest, term)) {
        return whole.add(divide(*inner, divisor * constant_divisor(term.atom, Op::div), facts));
      }
    }
    const int64_t period = constant_divisor(term.atom, Op::mod);
    if (period != 0 && period % divisor == 0 && rest.constant == 0) {
      return whole.add(modulo(divide(Linear::of(term.atom->args[0]), divisor, facts), period / divisor, facts));
    }
  }
  return whole.add(opaque(Op::div, rest, divisor));
}

Linear modulo(const Linear& sum, int64_t divisor, const Facts& facts) {
  if (divisor == 1) return {};
  if (!is_exact(sum)) return opaque(Op::mod, sum, divisor);
  const Linear rest = separate(sum, divisor).low;
  if (!is_exact(rest)) return opaque(Op::mod, sum, divisor);
  if (const auto common = common_factor(rest, divisor, facts)) {
    const auto& [factor, digits] = *common;
    return modulo(digits.high, divisor / factor, facts).times(factor).add(digits.low);
  }
  for (const auto& term : rest.terms) {
    const int64_t period = constant_divisor(term.atom, Op::mod);
    if (period == 0 || period % divisor != 0) continue;
    const Expr& whole = term.atom->args[0];
    if (!(whole->range * Interval::point(term.coefficient)).is_moderate()) continue;
    Linear unwrapped = rest;
    unwrapped.add(Linear::of(term.atom), -term.coefficient).add(Linear::of(whole), term.coefficient);
    if (is_exact(unwrapped)) return modulo(unwrapped, divisor, facts);
  }
  return opaque(Op::mod, rest, divisor);
}

Linear recombine(Linear sum, const Facts& facts) {
  // Each success removes a level of nesting; the count is a backstop.
  for (size_t i = 0, successes = 0; sum.terms.size() > 1 && i < sum.terms.size() && successes < 64;) {
    const Linear::Term term = sum.terms[i];
    if (recombine_remainder(sum, term, facts) || recombine_quotient(sum, term, facts) ||
        recombine_middle(sum, term, facts)) {
      i = 0;
      ++successes;
    } else {
      ++i;
    }
  }
  return sum;
}

Expr at_least_zero(const Linear& sum, const Facts& facts) {
  const Interval range = facts.bounds(sum);
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  const Linear reduced = separate(sum, sum.gcd()).high;
  if (const auto* term = lone_quotient(reduced)) {
    if (const auto inner = under_quotient(reduced, *term)) return at_least_zero(recombine(*inner, facts), facts);
  }
  return make_op(Op::le, boolean, {make_zero(i64), reduced.expr()});
}

Expr equals_zero(const Linear& sum, const Facts& facts) {
  const Interval range = facts.bounds(sum);
  if (range.low > 0 || range.high < 0 || range.is_point()) return range == Interval::point(0);
  auto [scale, shape] = sum.scale_and_shape();
  if (floor_mod(sum.constant, scale) != 0) return false;
  return make_op(Op::eq, boolean, {shape.add(floor_div(sum.constant, scale)).expr(), make_zero(i64)});
}

}  // namespace weft
