#include <weft/ir/interval.h>
#include <weft/ir/node.h>
#include <weft/runtime/limits.h>

#include <algorithm>

namespace weft {
namespace {

using Wide = __int128_t;

Interval narrow(Wide low, Wide high) {
  const Interval all;
  if (low < all.low || high > all.high) return all;
  return {static_cast<int64_t>(low), static_cast<int64_t>(high)};
}

Interval quotient(const Interval& a, const Interval& b) {
  if (const Wide size = std::max(-Wide{a.low}, Wide{a.high}); b.low < 0) return narrow(-size, size);
  const int64_t least = std::max<int64_t>(b.low, 1), most = std::max<int64_t>(b.high, 1);
  const Interval result = {std::min(floor_div(a.low, least), floor_div(a.low, most)),
                           std::max(floor_div(a.high, least), floor_div(a.high, most))};
  return b.low == 0 ? hull(result, Interval::point(0)) : result;
}

Interval remainder(const Interval& a, const Interval& b) {
  if (b.is_point() && b.low > 0 && floor_div(a.low, b.low) == floor_div(a.high, b.low)) {
    return {floor_mod(a.low, b.low), floor_mod(a.high, b.low)};
  }
  const int64_t most = std::max<int64_t>(b.high, 1) - 1;
  return {std::min<int64_t>(b.low, -1) + 1, a.low >= 0 ? std::min(a.high, most) : most};
}

Interval operation_range(Op op, const Node& node, const std::function<Interval(const Expr&)>& range_of) {
  const auto arg = [&](size_t i) { return range_of(node.args[i]); };
  const Interval minus_one = Interval::point(-1);
  switch (op) {
    case Op::add:
      return arg(0) + arg(1);
    case Op::sub:
      return arg(0) + arg(1) * minus_one;
    case Op::mul:
      return arg(0) * arg(1);
    case Op::neg:
      return arg(0) * minus_one;
    case Op::div:
      return quotient(arg(0), arg(1));
    case Op::mod:
      return remainder(arg(0), arg(1));
    case Op::select:
      return hull(arg(1), arg(2));
    case Op::cast:
      return arg(0);
    case Op::abs: {
      const Interval a = arg(0);
      const Wide low = a.low, high = a.high;
      return narrow(std::max({Wide{0}, low, -high}), std::max(-low, high));
    }
    case Op::min:
    case Op::max: {
      const Interval a = arg(0), b = arg(1);
      if (op == Op::min) return {std::min(a.low, b.low), std::min(a.high, b.high)};
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    }
    case Op::shr: {
      const Interval a = arg(0), places = arg(1);
      if (!Interval{0, 8 * byte_size(node.type) - 1}.contains(places)) return hull(a, Interval::point(0));
      return {a.low >> (a.low < 0 ? places.low : places.high), a.high >> (a.high < 0 ? places.high : places.low)};
    }
    case Op::bit_and: {
      const Interval a = arg(0), b = arg(1);
      if (a.low >= 0) return {0, b.low >= 0 ? std::min(a.high, b.high) : a.high};
      return b.low >= 0 ? Interval{0, b.high} : Interval{};
    }
    default:
      return {};
  }
}

Interval unwrapped_range(const Node& node, const std::function<Interval(const Expr&)>& range_of) {
  if (const auto* integer = std::get_if<Integer>(&node.kind)) return Interval::point(integer->value);
  if (const auto* operation = std::get_if<Operation>(&node.kind)) return operation_range(operation->op, node, range_of);
  if (const auto* variable = std::get_if<Variable>(&node.kind)) {
    if (variable->role == Variable::Role::size)
      return {variable->hints.least, variable->hints.most > 0 ? variable->hints.most : limits::elements};
    if (variable->extent.defined()) return {0, std::max<int64_t>(range_of(variable->extent).high, 1) - 1};
  }
  if (const auto* affine = std::get_if<Affine>(&node.kind)) {
    Interval total = Interval::point(affine->constant);
    for (size_t i = 0; i < node.args.size(); ++i) {
      total = total + range_of(node.args[i]) * Interval::point(affine->coefficients[i]);
    }
    return total;
  }
  return {};
}

}  // namespace

Interval Interval::of(DType type) {
  if (type == boolean) return {0, 1};
  if (is_float(type) || byte_size(type) == 8) return {};
  const int64_t count = int64_t{1} << (8 * byte_size(type));
  return is_signed_integer(type) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Interval operator+(const Interval& a, const Interval& b) { return narrow(Wide{a.low} + b.low, Wide{a.high} + b.high); }

Interval operator*(const Interval& a, const Interval& b) {
  const auto [low, high] =
      std::minmax({Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  return narrow(low, high);
}

Interval hull(const Interval& a, const Interval& b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval intersect(const Interval& a, const Interval& b) {
  const Interval overlap = {std::max(a.low, b.low), std::min(a.high, b.high)};
  return overlap.low <= overlap.high ? overlap : a;
}

Interval range_from_arguments(const Node& node, const std::function<Interval(const Expr&)>& range_of) {
  if (is_float(node.type) || node.type == u64) return {};
  const Interval possible = Interval::of(node.type), range = unwrapped_range(node, range_of);
  return possible.contains(range) ? range : possible;
}

int64_t floor_div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_mod(int64_t a, int64_t b) {
  if (b == 0 || b == -1) return 0;
  const int64_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

}  // namespace weft
