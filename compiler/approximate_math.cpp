#include <weft/compiler/approximate_math.h>
#include <weft/compiler/polynomials.h>
#include <weft/compiler/small_powers.h>
#include <weft/ir/node.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

// Nothing here may count on `mul_add` being fused, or use `fma`, `floor` or `round`: baseline x86-64 has no
// instructions for them.

namespace weft {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The layout of a float type.
struct Format {
  explicit Format(const Expr& x) : type(x.type()), wide(type == f64) {}

  Expr real(double value) const { return make_real(type, value); }
  Expr to_bits(const Expr& x) const { return reinterpret(wide ? i64 : i32, x); }
  Expr from_bits(const Expr& bits) const { return reinterpret(type, bits); }
  Expr sign_bit(const Expr& x) const { return to_bits(x) & lowest(wide ? i64 : i32); }

  /// log 2 as a sum whose first part has room to be multiplied exactly by any exponent.
  double ln2_high() const { return wide ? 0x1.62e42fefp-1 : 0x1.62e4p-1; }
  double ln2_low() const { return wide ? 0x1.473de6af278edp-34 : 0x1.7f7d1cf79abcap-20; }

  DType type;
  bool wide;
  int fraction_bits = wide ? 52 : 23;
  int bias = wide ? 1023 : 127;
};

using Coefficients = std::span<const double>;

Expr polynomial(const Expr& x, Coefficients narrow, Coefficients wide) {
  const Format format(x);
  const Coefficients coefficients = format.wide ? wide : narrow;
  Expr total = format.real(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) total = mul_add(total, x, format.real(coefficients[i]));
  return total;
}

// These keep NaN as `min` and `max` do, in one instruction.
Expr at_most(const Expr& x, double limit) { return select(x > limit, Format(x).real(limit), x); }
Expr at_least(const Expr& x, double limit) { return select(x < limit, Format(x).real(limit), x); }

Expr times_sign_of(const Expr& value, const Expr& x) {
  const Format format(x);
  return format.from_bits(format.to_bits(value) ^ format.sign_bit(x));
}

// ---- Twice the precision, as an unevaluated sum ----

struct Pair {
  Expr high;
  Expr low;
};

Pair exact_sum(const Expr& a, const Expr& b) {
  const Expr high = a + b;
  const Expr b_part = high - a;
  return {high, (a - (high - b_part)) + (b - b_part)};
}

/// Of float64s, whose halves multiply exactly.
Pair exact_product(const Expr& a, const Expr& b) {
  const auto halves = [](const Expr& x) {
    const Expr high = reinterpret(f64, reinterpret(i64, x) & -(int64_t{1} << 27));
    return Pair{high, x - high};
  };
  const auto [a1, a0] = halves(a);
  const auto [b1, b0] = halves(b);
  const Expr high = a * b;
  return {high, mul_add(a0, b0, mul_add(a0, b1, mul_add(a1, b0, mul_add(a1, b1, -high))))};
}

// ---- Exponentials ----

/// x = n·log 2 + r, with |r| at most half of log 2.
struct ExpParts {
  Expr biased;  ///< an integer whose low bits are n + bias
  Expr r;
  Expr tail;  ///< (eʳ - 1 - r) / r²
};

ExpParts split_exponent(const Expr& x, int bias, const Expr& low = {}) {
  const Format format(x);
  // Adding this leaves no bits for a fraction, so it rounds to an integer.
  const Expr shifter = format.real(std::ldexp(1.5, format.fraction_bits) + bias);
  const Expr shifted = mul_add(x, format.real(std::numbers::log2e), shifter);
  const Expr n = shifted - shifter;
  Expr r = mul_add(n, format.real(-format.ln2_low()), mul_add(n, format.real(-format.ln2_high()), x));
  if (low.defined()) r = r + low;
  return {format.to_bits(shifted), r, polynomial(r, polynomials::exp32, polynomials::exp64)};
}

/// exp(x + low), for x between the logarithms of a quarter of the least number and of twice the greatest.
Expr exp_in_range(const Expr& x, const Expr& low = {}) {
  const Format format(x);
  const auto [biased, r, tail] = split_exponent(x, 2 * format.bias, low);
  const Expr one = format.real(1);
  // Two factors reach the subnormals and infinity, where one would need an exponent that doesn't exist.
  const Expr half = biased >> 1;
  return mul_add(mul_add(tail, r, one), r, one) * format.from_bits(half << format.fraction_bits) *
         format.from_bits((biased - half) << format.fraction_bits);
}

Expr above_underflow(const Expr& x) { return at_least(x, x.type() == f64 ? -746.0 : -104.5); }

Expr approximate_exp(const Expr& x, const Expr& low = {}) {
  return exp_in_range(at_most(above_underflow(x), x.type() == f64 ? 710.0 : 89.0), low);
}

/// exp(x) - 1, where exp(x) is a normal number.
Expr exp_minus_one(const Expr& x) {
  const Format format(x);
  const auto [biased, r, tail] = split_exponent(x, format.bias);
  const Expr scale = format.from_bits(biased << format.fraction_bits);
  return mul_add(mul_add(r * r, tail, r), scale, scale - 1);
}

Expr approximate_tanh(const Expr& x) {
  const Expr grown = exp_minus_one(at_most(abs(x), 20) * 2);
  return times_sign_of(grown / (grown + 2), x);
}

Expr approximate_sigmoid(const Expr& x) {
  const Expr small = exp_in_range(above_underflow(-abs(x)));
  return select(x < 0, small, Format(x).real(1)) / (small + 1);
}

Expr approximate_erf(const Expr& x) {
  const Expr size = at_most(abs(x), x.type() == f64 ? 6 : 4);
  return times_sign_of(abs(exp_minus_one(size * polynomial(size, polynomials::erf32, polynomials::erf64))), x);
}

// ---- Logarithms ----

/// x = 2^exponent · mantissa, with the mantissa between √½ and √2.
struct LogParts {
  Expr exponent;
  Expr mantissa;
};

LogParts split_mantissa(const Expr& x) {
  const Format format(x);
  const Expr subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Expr bits = format.to_bits(select(subnormal, x * 0x1p60, x));
  const Expr exponent = (bits - format.to_bits(format.real(std::numbers::sqrt2 / 2))) >> format.fraction_bits;
  return {cast(format.type, cast(i32, exponent)) - select(subnormal, format.real(60), format.real(0)),
          format.from_bits(bits - (exponent << format.fraction_bits))};
}

/// With f = m - 1 and s = f / (m + 1), log m is 2·atanh(s), and 2·s is f - s·f.
Expr log_of_positive(const Expr& x) {
  const Format format(x);
  const auto [exponent, mantissa] = split_mantissa(x);
  const Expr f = mantissa - 1;
  const Expr s = f / (mantissa + 1);
  const Expr square = s * s;
  const Expr correction = mul_add(square, polynomial(square, polynomials::log32, polynomials::log64), -f);
  const Expr small_parts = mul_add(s, correction, exponent * format.real(format.ln2_low()));
  return mul_add(exponent, format.real(format.ln2_high()), f + small_parts);
}

Expr approximate_log(const Expr& x) {
  const Format format(x);
  const Expr special = select(x == 0, format.real(-infinity), select(x < 0, format.real(not_a_number), x));
  return select(x > 0 && x < format.real(infinity), log_of_positive(x), special);
}

/// Of a positive float64, to about 64 bits: `pow` multiplies its error by up to 745.
Pair long_log(const Expr& x) {
  const Format format(x);
  const auto [exponent, mantissa] = split_mantissa(x);
  const Expr f = mantissa - 1;
  const Pair divisor = exact_sum(mantissa, 1.0);
  const Expr s = f / divisor.high;
  const Pair back = exact_product(s, divisor.high);
  const Expr s_low = (((f - back.high) - back.low) - s * divisor.low) / divisor.high;

  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(square.high, s);
  constexpr double two_thirds = 2.0 / 3;
  constexpr double two_thirds_low = 0x1p-53 / 3;
  const Pair cubic = exact_product(cube.high, two_thirds);
  const Expr cubic_low = cubic.low + mul_add(square.low, s, cube.low) * two_thirds + cube.high * two_thirds_low;
  const Expr higher = cube.high * square.high * polynomial(square.high, {}, polynomials::long_log);
  const Expr from_s_low = s_low * 2 / (1 - square.high);

  const Pair first = exact_sum(exponent * format.ln2_high(), s * 2);
  const Pair second = exact_sum(first.high, cubic.high);
  const Expr rest = first.low + second.low + cubic_low + from_s_low + exponent * format.ln2_low();
  return exact_sum(second.high, rest + higher);
}

Expr pow_of_positive(const Expr& base, const Expr& exponent) {
  const Expr y = at_most(at_least(exponent, -0x1p100), 0x1p100);
  if (base.type() == f32) return cast(f32, approximate_exp(cast(f64, y) * log_of_positive(cast(f64, base))));
  const Pair logarithm = long_log(base);
  const auto [high, low] = exact_product(y, logarithm.high);
  return approximate_exp(high, select(abs(high) < 1000, mul_add(y, logarithm.low, low), 0.0));
}

Expr is_whole(const Expr& x) {
  const Expr shifter = Format(x).real(std::ldexp(1.0, Format(x).fraction_bits));
  return abs(x) >= shifter || (abs(x) + shifter) - shifter == abs(x);
}

/// The special cases are those of C's `pow`.
Expr approximate_pow(const Expr& x, const Expr& y) {
  if (Expr product = as<Real>(y) != nullptr ? small_power(x, as<Real>(y)->value) : Expr(); product.defined())
    return product;
  const Format format(x);
  const Expr endless = format.real(infinity);
  const Expr zero = format.real(0);
  const Expr ordinary = abs(x) > 0 && abs(x) < endless;
  const Expr extreme = select(y < 0, select(x == 0, endless, zero), abs(x));
  const Expr size = select(ordinary, pow_of_positive(abs(x), y), extreme);
  const Expr value = select(is_whole(y) && !is_whole(y * 0.5), times_sign_of(size, x), size);
  const Expr undefined = !(abs(x) >= 0 && abs(y) >= 0) || (ordinary && x < 0 && !is_whole(y));
  return select(y == 0 || x == 1, format.real(1), select(undefined, format.real(not_a_number), value));
}

// ---- Sine and cosine ----

/// Limbs are uint64s that hold 32 bits each, the least significant first.
using Limbs = std::vector<Expr>;
constexpr uint64_t limb_mask = 0xffff'ffff;

/// `count` limbs of 2/π, from bit `start` of its table, which is at most `last_start`.
Limbs window_of_two_over_pi(const Expr& start, int last_start, int count) {
  const auto word = [&](int offset) {
    Expr chosen = polynomials::two_over_pi.at(offset);
    for (int i = 1; i <= last_start / 64; ++i) {
      chosen = select(start >> 6 == i, polynomials::two_over_pi.at(offset + i), chosen);
    }
    return chosen;
  };
  Limbs limbs;
  Expr current = word(0);
  for (int i = 0; 2 * i < count; ++i) {
    const Expr next = word(i + 1);
    const Expr both = current << start | (next >> 1) >> ~start;  // shift counts are taken modulo 64
    limbs.insert(limbs.begin(), {both & limb_mask, both >> 32});
    current = next;
  }
  return {limbs.end() - count, limbs.end()};
}

/// The product, as wide as `wide`.
Limbs multiply(const Limbs& narrow, const Limbs& wide) {
  Limbs product(wide.size(), uint64_t{0});
  for (size_t i = 0; i < narrow.size(); ++i) {
    Expr carry = uint64_t{0};
    for (size_t j = 0; i + j < wide.size(); ++j) {
      const Expr total = narrow[i] * wide[j] + product[i + j] + carry;
      product[i + j] = total & limb_mask;
      carry = total >> 32;
    }
  }
  return product;
}

/// x = quadrant·π/2 + r, modulo 2π.
struct Angle {
  Expr quadrant;
  Expr r;
};

/// For any finite x above π/4, by Payne and Hanek's method: x is an integer times a power of two, so the bits of 2/π
/// that precede a window only add whole turns, and those that follow it add too little to matter.
Angle reduce_angle(const Expr& x) {
  const Format format(x);
  const Expr bits = cast(u64, format.to_bits(x));
  const uint64_t hidden_bit = uint64_t{1} << format.fraction_bits;
  const Expr integer = (bits & (hidden_bit - 1)) | hidden_bit;
  const int offset = format.bias + format.fraction_bits - 62;  // the window starts two bits before the point
  const Limbs window =
      window_of_two_over_pi((bits >> format.fraction_bits) - offset, 2 * format.bias - offset, format.wide ? 6 : 3);
  const Limbs turns = multiply(format.wide ? Limbs{integer & limb_mask, integer >> 32} : Limbs{integer}, window);

  // Only AVX-512 converts vectors of 64-bit integers, so the limb becomes the fraction of a float.
  const auto to_real = [](const Expr& limb) { return reinterpret(f64, limb | reinterpret(u64, 0x1p52)) - 0x1p52; };
  const Expr top = turns.back() + (1 << 29);
  Pair fraction = {(to_real(top & (limb_mask >> 2)) - 0x1p29) * 0x1p-30, 0.0};
  for (int i = 1; i < std::ssize(turns); ++i) {
    const Pair sum = exact_sum(fraction.high, to_real(turns[turns.size() - 1 - i]) * std::ldexp(1.0, -30 - 32 * i));
    fraction = {sum.high, fraction.low + sum.low};
  }
  constexpr double half_pi = std::numbers::pi / 2;
  constexpr double half_pi_low = 0x1.1a62633145c07p-54;
  if (!format.wide) return {cast(i32, top >> 30), cast(f32, fraction.high * half_pi)};
  const Pair r = exact_product(fraction.high, half_pi);
  return {cast(i64, top >> 30), r.high + (r.low + fraction.low * half_pi + fraction.high * half_pi_low)};
}

/// sin(|x| + quarters·π/2).
Expr shifted_sine(const Expr& x, int quarters) {
  const Format format(x);
  const Expr size = abs(x);
  const Angle angle = reduce_angle(size);
  const Expr large = size > std::numbers::pi / 4;
  const Expr r = select(large, angle.r, size);
  const Expr quadrant = select(large, angle.quadrant, 0) + quarters;
  const Expr square = r * r;
  const Expr sine = mul_add(r * square, polynomial(square, polynomials::sin32, polynomials::sin64), r);
  const Expr cosine = mul_add(square, polynomial(square, polynomials::cos32, polynomials::cos64), format.real(1));
  const Expr value = select((quadrant & 1) == 0, sine, cosine);
  return select(size < format.real(infinity), select((quadrant & 2) == 0, value, -value), format.real(not_a_number));
}

}  // namespace

Expr approximate_math(const Expr& expr) {
  const auto* operation = as<Operation>(expr);
  if (operation == nullptr || expr->lanes != 1 || (expr.type() != f32 && expr.type() != f64)) return expr;
  const Expr& x = expr->args[0];
  // clang-format off
  switch (operation->op) {
    case Op::exp: return approximate_exp(x);
    case Op::log: return approximate_log(x);
    case Op::tanh: return approximate_tanh(x);
    case Op::erf: return approximate_erf(x);
    case Op::sigmoid: return approximate_sigmoid(x);
    case Op::pow: return approximate_pow(x, expr->args[1]);
    case Op::sin: return times_sign_of(shifted_sine(x, 0), x);
    case Op::cos: return shifted_sine(x, 1);
    default: return expr;
  }
  // clang-format on
}

}  // namespace weft
