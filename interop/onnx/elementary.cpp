#include <weft/interop/onnx/elementary.h>
#include <weft/ir/node.h>

#include <numbers>

namespace weft::importer {
namespace {

using std::numbers::ln2, std::numbers::pi, std::numbers::sqrt2;

/// From here on, adding 1 to a square changes nothing.
constexpr double large = 0x1p28;

/// The angle of the point (x, y), where neither is negative. It is measured from the nearest multiple of π/4, which
/// leaves a tangent under √2 - 1 to Taylor's series.
Expr angle(const Expr& y, const Expr& x) {
  const Expr is_flat = y <= x * (sqrt2 - 1), is_steep = x < y * (sqrt2 - 1);
  const Expr t = select(is_flat, y, select(is_steep, -x, y - x)) / select(is_flat, x, select(is_steep, y, y + x));
  const auto term = [&](int i) { return make_real(t.type(), (i % 2 == 0 ? 1.0 : -1.0) / (2 * i + 1)); };
  const int last = t.type() == f64 ? 19 : 8;
  Expr series = term(last);
  for (int i = last - 1; i > 0; --i) series = series * (t * t) + term(i);
  const Expr start = select(is_flat, 0, select(is_steep, pi / 2, make_real(t.type(), pi / 4)));
  return start + (t + t * (t * t * series));
}

/// (exp(x) + sign·exp(-x)) / 2, where exp(x) itself may overflow.
Expr half_sum_of_powers(const Expr& x, double sign) {
  const Expr root = exp(x * 0.5);
  return root * 0.5 * root + sign * 0.5 / (root * root);
}

}  // namespace

Expr with_sign_of(const Expr& sign, const Expr& magnitude) {
  const DType bits = sign.type() == f64 ? i64 : i32;
  return select(reinterpret(bits, sign) < 0, -magnitude, magnitude);
}

Expr exp_minus_one(const Expr& x) {
  const Expr t = tanh(x * 0.5);
  return 2 * t / (1 - t);
}

Expr expm1(const Expr& x) { return select(abs(x) < 0x1p-60, x, select(abs(x) < 0.7, exp_minus_one(x), exp(x) - 1)); }

/// The quotient undoes the rounding of 1 + x.
Expr log1p(const Expr& x) {
  const Expr u = 1 + x;
  return select(u == 1 || u == highest(x.type()), x, log(u) * (x / (u - 1)));
}

Expr tan(const Expr& x) { return sin(x) / cos(x); }
Expr asin(const Expr& x) { return with_sign_of(x, angle(abs(x), sqrt((1 - x) * (1 + x)))); }
Expr acos(const Expr& x) { return 2 * angle(sqrt(1 - x), sqrt(1 + x)); }
Expr atan(const Expr& x) { return with_sign_of(x, angle(abs(x), make_real(x.type(), 1))); }

Expr sinh(const Expr& x) {
  const Expr a = abs(x), e = expm1(a);
  return with_sign_of(x, select(a < 1, (e + e / (e + 1)) * 0.5, half_sum_of_powers(a, -1)));
}

Expr cosh(const Expr& x) { return half_sum_of_powers(abs(x), 1); }

Expr asinh(const Expr& x) {
  const Expr a = abs(x);
  const Expr logarithm = log1p(a + a * a / (1 + sqrt(1 + a * a)));
  return with_sign_of(x, select(a > large, log(a) + ln2, logarithm));
}

Expr acosh(const Expr& x) {
  const Expr t = x - 1;
  return select(x > large, log(x) + ln2, log1p(t + sqrt(t) * sqrt(t + 2)));
}

Expr atanh(const Expr& x) { return with_sign_of(x, log1p(2 * abs(x) / (1 - abs(x))) * 0.5); }

/// Long division in float64. What a rounded quotient leaves is exact, and smaller by 52 bits.
Expr fmod(const Expr& a, const Expr& b) {
  const int steps = a.type() == f64 ? 44 : 6;
  const Expr divisor = abs(cast(f64, b));
  Expr rest = abs(cast(f64, a));
  for (int step = 0; step < steps; ++step) {
    Expr multiple = divisor;
    // Only the quotient of two float64 can overflow.
    for (int i = 0; a.type() == f64 && i < 2; ++i) {
      multiple = select(abs(rest) * 0x1p-1000 > multiple, multiple * 0x1p1000, multiple);
    }
    rest = fma(-trunc(rest / multiple), multiple, rest);
  }
  return select(abs(a) < abs(b), a, with_sign_of(a, cast(a.type(), select(rest < 0, rest + divisor, rest))));
}

}  // namespace weft::importer
