#include <weft/ir/fold.h>
#include <weft/runtime/float_mode.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace weft {
namespace {

Expr fold_integers(Op op, const Expr& expr) {
  const DType type = expr->args[0]->type;
  const int64_t a = *expr->args[0].as_integer(), b = *expr->args.back().as_integer();
  const auto ua = static_cast<uint64_t>(a), ub = static_cast<uint64_t>(b);
  const bool less = type == u64 ? ua < ub : a < b;
  const uint64_t shift = ub & static_cast<uint64_t>(8 * byte_size(type) - 1);
  const auto result = [&](auto value) { return make_integer(expr->type, static_cast<int64_t>(value)); };
  switch (op) {
      // clang-format off
    case Op::add: return result(ua + ub);
    case Op::sub: return result(ua - ub);
    case Op::mul: return result(ua * ub);
    case Op::div: return type == u64 && b != 0 ? result(ua / ub) : result(floor_div(a, b));
    case Op::mod: return type == u64 && b != 0 ? result(ua % ub) : result(floor_mod(a, b));
    case Op::min: return result(less ? a : b);
    case Op::max: return result(less ? b : a);
    case Op::neg: return result(0 - ua);
    case Op::abs: return result(is_signed_integer(type) && a < 0 ? 0 - ua : ua);
    case Op::eq: return result(a == b);
    case Op::ne: return result(a != b);
    case Op::lt: return result(less);
    case Op::le: return result(less || a == b);
    case Op::bit_and: return result(ua & ub);
    case Op::bit_or: return result(ua | ub);
    case Op::bit_xor: return result(ua ^ ub);
    case Op::bit_not: return type == boolean ? result(a == 0) : result(~ua);
    case Op::shl: return result(ua << shift);
    case Op::shr: return is_signed_integer(type) ? result(a >> shift) : result(ua >> shift);
    // clang-format on
    case Op::cast:
      if (!is_float(expr->type)) return result(a);
      // Larger numbers would round twice on their way through a double.
      return ua + (uint64_t{1} << 53) < uint64_t{1} << 54 && (type != u64 || a >= 0)
                 ? make_real(expr->type, static_cast<double>(a))
                 : expr;
    case Op::reinterpret:
      return is_float(expr->type) ? expr : result(a);
    case Op::pack: {
      const int bits = 8 * byte_size(type);
      uint64_t word = 0;
      for (size_t i = expr->args.size(); i-- > 0;)
        word = word << bits | (static_cast<uint64_t>(*expr->args[i].as_integer()) & ((uint64_t{1} << bits) - 1));
      return result(word);
    }
    default:
      return expr;
  }
}

Expr saturate(DType type, double value) {
  if (type == boolean) return value != 0;
  if (std::isnan(value)) return make_zero(type);
  const double limit = std::ldexp(1, 8 * byte_size(type) - (is_signed_integer(type) ? 1 : 0));
  if (value >= limit) return highest(type);
  if (value <= (is_signed_integer(type) ? -limit : 0)) return lowest(type);
  return make_integer(type,
                      type == u64 ? static_cast<int64_t>(static_cast<uint64_t>(value)) : static_cast<int64_t>(value));
}

// A double has over twice the digits of the narrower floats, so rounding its result again is exact rounding.
Expr fold_reals(Op op, const Expr& expr) {
  const StandardFloats floats;
  const double a = as<Real>(expr->args[0])->value, b = as<Real>(expr->args.back())->value;
  const auto result = [&](double value) { return make_real(expr->type, value); };
  switch (op) {
      // clang-format off
    case Op::add: return result(a + b);
    case Op::sub: return result(a - b);
    case Op::mul: return result(a * b);
    case Op::div: return result(a / b);
    case Op::min: return result(b < a || std::isnan(b) ? b : a);
    case Op::max: return result(b > a || std::isnan(b) ? b : a);
    case Op::neg: return result(-a);
    case Op::abs: return result(std::abs(a));
    case Op::eq: return a == b;
    case Op::ne: return a != b;
    case Op::lt: return a < b;
    case Op::le: return a <= b;
    case Op::cast: return is_float(expr->type) ? result(a) : saturate(expr->type, a);
    default: return expr;
      // clang-format on
  }
}

}  // namespace

Expr fold(const Expr& expr) {
  const auto* operation = as<Operation>(expr);
  if (operation == nullptr || !std::ranges::all_of(expr->args, is_constant)) return expr;
  if (operation->op == Op::select) return expr->args[is_true(expr->args[0]) ? 1 : 2];
  return is_float(expr->args[0]->type) ? fold_reals(operation->op, expr) : fold_integers(operation->op, expr);
}

Expr element_of(const Buffer& buffer, int64_t position) {
  if (is_float(buffer.type())) return make_real(buffer.type(), buffer.get(position));
  if (byte_size(buffer.type()) < 8) return make_integer(buffer.type(), static_cast<int64_t>(buffer.get(position)));
  int64_t value = 0;
  std::memcpy(&value, static_cast<const char*>(buffer.data()) + 8 * position, 8);
  return make_integer(buffer.type(), value);
}

}  // namespace weft
