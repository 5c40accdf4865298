#include <weft/interop/onnx/elementary.h>
#include <weft/interop/onnx/node.h>
#include <weft/ir/definition.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <cmath>
#include <numbers>

namespace weft::importer {
namespace {

using Elements = const std::vector<Expr>&;
using Unary = std::function<Expr(const Expr&)>;

Outputs map(const Node& n, const Unary& formula) {
  return elementwise(n.name, {n.input(0)}, [&](Elements x) { return formula(x[0]); });
}

/// For formulas of several steps, which 16-bit floats take in float32.
Outputs map_floats(const Node& n, const Unary& formula) {
  check_float("the input", n.input(0));
  return map(n, [&](const Expr& x) { return cast(x.type(), formula(widen(x))); });
}

template <Expr (*Formula)(const Expr&)>
Outputs unary(Node& n) {
  return map(n, Formula);
}

template <Expr (*Formula)(const Expr&)>
Outputs unary_float(Node& n) {
  return map_floats(n, Formula);
}

/// Before opset 7, `axis` says where the second operand's axes start among the first's.
Tensor aligned(const Node& n, const Tensor& operand, int64_t axis) {
  Shape shape = operand.shape();
  const auto trailing = n.input(0).rank() - static_cast<int64_t>(axis_in(axis, n.input(0).rank()));
  if (trailing > operand.rank()) shape.resize(trailing, 1);
  return reshaped(n.name + ".aligned", operand, shape);
}

template <Expr (*Formula)(const Expr&, const Expr&)>
Outputs binary(Node& n) {
  const Tensor b = n.has("axis") ? aligned(n, n.input(1), n.integer("axis", 0)) : n.input(1);
  return elementwise(n.name, {n.input(0), b}, [](Elements x) { return Formula(x[0], x[1]); });
}

template <Expr (*Formula)(const Expr&, const Expr&), bool Mean = false>
Outputs variadic(Node& n) {
  for (const Tensor& operand : n.inputs()) check_type("every input", operand, n.input(0).type());
  return elementwise(n.name, n.inputs(), [](Elements x) {
    Expr result = widen(x[0]);
    for (size_t i = 1; i < x.size(); ++i) result = Formula(result, widen(x[i]));
    return cast(x[0].type(), Mean ? result / std::ssize(x) : result);
  });
}

/// ONNX rounds integer quotients toward zero.
Expr divide(const Expr& a, const Expr& b) {
  if (!is_signed_integer(a.type())) return a / b;
  return select(a % b != 0 && (a < 0) != (b < 0), a / b + 1, a / b);
}

Expr truncated_remainder(const Expr& a, const Expr& b) {
  return is_float(a.type()) ? cast(a.type(), fmod(widen(a), widen(b))) : a - divide(a, b) * b;
}

Expr floored_remainder(const Expr& a, const Expr& b) {
  if (!is_float(a.type())) return a % b;
  const Expr divisor = widen(b), rest = fmod(widen(a), divisor);
  const Expr moved = select((rest < 0) != (divisor < 0), rest + divisor, rest);
  return cast(a.type(), select(rest == 0, with_sign_of(divisor, abs(rest)), moved));
}

/// A count that is negative or not under the width shifts every bit out.
template <bool Left>
Expr shifted(const Expr& x, const Expr& count) {
  const int last = 8 * byte_size(x.type()) - 1;
  const Expr emptied = !Left && is_signed_integer(x.type()) ? x >> last : make_zero(x.type());
  return select(count >= 0 && count <= last, Left ? x << count : x >> count, emptied);
}

Outputs convert_bit_shift(Node& n) {
  if (!n.has("direction")) fail<DefinitionError>("attribute 'direction' is missing");
  return n.text("direction", "") == "LEFT" ? binary<shifted<true>>(n) : binary<shifted<false>>(n);
}

Expr power(const Expr& base, const Expr& exponent) {
  const DType type = is_float(base.type()) ? sum_type(base.type()) : f64;
  const Expr value = pow(cast(type, base), cast(type, exponent));
  if (is_float(base.type())) return cast(base.type(), value);
  // `pow` may fall just short of a whole number, which the cast would truncate.
  return cast(base.type(), select(abs(value - round(value)) <= abs(value) * 1e-13, round(value), value));
}

/// From here on, every number of the type in which `power` works is even.
double evens_only_from(DType base) { return is_float(base) && sum_type(base) == f32 ? 0x1p24 : 0x1p53; }

/// With the sign that is lost where an odd integer exponent rounds to an even float.
Expr signed_power(const Expr& base, const Expr& exponent) {
  if (is_float(exponent.type()) || !(is_float(base.type()) || is_signed_integer(base.type())))
    return power(base, exponent);
  const Expr is_negative = is_float(base.type()) ? base < 0 || 1 / base < 0 : base < 0;
  const Expr was_odd = (exponent & 1) == 1 && abs(cast(f64, exponent)) >= evens_only_from(base.type());
  return power(base, exponent) * cast(base.type(), select(is_negative && was_odd, -1, 1));
}

/// By repeated squaring, since a float64 has too few digits. From an exponent of 64 on, only 0 and ±1 don't overflow.
Expr integer_power(const Expr& base, const Expr& exponent) {
  constexpr int bits = 6;
  const Expr count = cast(i64, exponent) % (1 << bits);
  Expr product = cast(base.type(), 1);
  Expr square = base;
  for (int bit = 0; bit < bits; ++bit, square = square * square) {
    product = select(((count >> bit) & 1) == 1, product * square, product);
  }
  return select(base != 0 && cast(f64, count) == cast(f64, exponent), product, signed_power(base, exponent));
}

Outputs convert_pow(Node& n) {
  const auto& table = n.input(1)->table;
  if (table && table->rank() == 0 && table->get(0) == 2) return map(n, [](const Expr& x) { return x * x; });
  const DType base = n.input(0).type(), exponent = n.input(1).type();
  if (is_integer(base)) return n.corrects() ? binary<integer_power>(n) : binary<power>(n);
  const bool is_scalar = table && table->rank() == 0;
  const double largest = is_scalar ? std::abs(table->get(0)) : std::exp2(8 * byte_size(exponent));
  const bool may_round = is_integer(exponent) && largest >= evens_only_from(base);
  return may_round && n.corrects() ? binary<signed_power>(n) : binary<power>(n);
}

Outputs convert_celu(Node& n) {
  const double alpha = n.real("alpha", 1);
  const bool grows = alpha < 0 && n.corrects();
  return map_floats(n, [&](const Expr& x) {
    const Expr u = x / alpha;
    return select(x > 0, x, alpha * (grows ? select(u > 1, exp(u) - 1, exp_minus_one(u)) : exp_minus_one(u)));
  });
}

/// log(1 + exp(x)). The quotient undoes the rounding of 1 + e.
Expr softplus(const Expr& x) {
  const Expr e = exp(-abs(x));
  const Expr u = 1 + e;
  return max(x, 0) + select(u == 1, e, log(u) * e / (u - 1));
}

Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }

Expr gelu(const Expr& x, bool approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  return 0.5 * x * (1 + (approximate ? tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)) : erf(x * (1 / sqrt2))));
}

Expr sign(const Expr& x) {
  const Expr below = is_unsigned_integer(x.type()) ? x : select(x < 0, -1, x);
  return select(x > 0, 1, below);
}

Outputs convert_is_nan(Node& n) {
  check_float("the input", n.input(0));
  return map(n, [](const Expr& x) { return x != x; });  // NOLINT(misc-redundant-expression)
}

Outputs convert_is_inf(Node& n) {
  check_float("the input", n.input(0));
  return map(n, [&](const Expr& x) {
    return (x == highest(x.type()) && n.flag("detect_positive", true)) ||
           (x == lowest(x.type()) && n.flag("detect_negative", true));
  });
}

Outputs convert_clip(Node& n) {
  return map(n, [&](Expr x) {
    if (n.has("min") || n.given(1)) x = max(x, n.given(1) ? n.scalar(1) : Expr(n.real("min", 0)));
    if (n.has("max") || n.given(2)) x = min(x, n.given(2) ? n.scalar(2) : Expr(n.real("max", 0)));
    return x;
  });
}

Outputs convert_prelu(Node& n) {
  const bool by_channel = n.opset < 7 && n.input(1).rank() == 1 && n.input(0).rank() > 1;
  return elementwise(n.name, {n.input(0), by_channel ? aligned(n, n.input(1), 1) : n.input(1)},
                     [](Elements x) { return select(x[0] < 0, x[0] * x[1], x[0]); });
}

Outputs cast_to(const Node& n, DType type) {
  if (type == n.input(0).type()) return n.input(0);
  return map(n, [&](const Expr& x) { return cast(type, x); });
}

/// 16-bit floats are computed in float32, where they have other bits.
Outputs convert_bit_cast(Node& n) {
  const DType from = n.input(0).type(), to = n.type_attribute("to");
  for (const DType type : {from, to}) {
    if (sum_type(type) != type) fail<DefinitionError>("type {} is not supported", name_of(type));
  }
  if (byte_size(from) != byte_size(to)) fail<DefinitionError>("{} and {} differ in width", name_of(from), name_of(to));
  return map(n, [&](const Expr& x) { return from == boolean || to == boolean ? cast(to, x) : reinterpret(to, x); });
}

Outputs convert_shrink(Node& n) {
  const double bias = n.real("bias", 0), bound = n.real("lambd", 0.5);
  return map(n, [&](const Expr& element) {
    const Expr x = is_float(element.type()) ? widen(element) : cast(f64, element);
    return cast(element.type(), select(x < -bound, x + bias, select(x > bound, x - bias, 0)));
  });
}

/// The second operand times `gate` of the first.
Outputs gated(const Node& n, const Unary& gate) {
  check_float("the gate", n.input(0));
  check_shape("the second input", n.input(1), n.input(0).shape());
  return elementwise(n.name, n.inputs(),
                     [&](Elements x) { return cast(x[0].type(), gate(widen(x[0])) * widen(x[1])); });
}

Outputs convert_dropout(Node& n) {
  if (n.known_integers(2) == std::vector<int64_t>{1} && n.known_reals(1) != std::vector{0.0}) {
    fail<DefinitionError>("training_mode is not supported");
  }
  const Tensor& x = n.input(0);
  const DType mask_type = n.opset < 10 ? x.type() : boolean;
  return std::vector{x, compute(n.name + ".mask", x.shape(), [&](const Indices&) { return cast(mask_type, true); })};
}

}  // namespace

std::vector<Converter> elementwise_converters() {
  const std::vector<std::string_view> legacy = {"axis", "broadcast"};
  using X = const Expr&;
  // clang-format off
  return {
      {"Abs", 1, {}, unary<abs>},
      {"Ceil", 1, {}, unary<ceil>},
      {"Cos", 1, {}, unary<cos>},
      {"Erf", 1, {}, unary<erf>},
      {"Exp", 1, {}, unary<exp>},
      {"Floor", 1, {}, unary<floor>},
      {"IsInf", 1, {"detect_negative", "detect_positive"}, convert_is_inf},
      {"IsNaN", 1, {}, convert_is_nan},
      {"Log", 1, {}, unary<log>},
      {"Neg", 1, {}, unary<operator- >},
      {"Not", 1, {}, unary<operator!>},
      {"Reciprocal", 1, {}, [](Node& n) { return map_floats(n, [](X x) { return 1 / x; }); }},
      {"Round", 1, {}, unary<round>},
      {"Sign", 1, {}, unary<sign>},
      {"Sin", 1, {}, unary<sin>},
      {"Sqrt", 1, {}, unary<sqrt>},

      {"Acos", 1, {}, unary_float<acos>},
      {"Acosh", 1, {}, unary_float<acosh>},
      {"Asin", 1, {}, unary_float<asin>},
      {"Asinh", 1, {}, unary_float<asinh>},
      {"Atan", 1, {}, unary_float<atan>},
      {"Atanh", 1, {}, unary_float<atanh>},
      {"Cosh", 1, {}, unary_float<cosh>},
      {"Expm1", 1, {}, unary_float<expm1>},
      {"Log1p", 1, {}, unary_float<log1p>},
      {"Sinh", 1, {}, unary_float<sinh>},
      {"Tan", 1, {}, unary_float<tan>},

      {"BitShift", 2, {"direction=LEFT|RIGHT"}, convert_bit_shift},
      {"BitwiseAnd", 2, {}, binary<operator&>},
      {"BitwiseNot", 1, {}, unary<operator~>},
      {"BitwiseOr", 2, {}, binary<operator|>},
      {"BitwiseXor", 2, {}, binary<operator^>},

      {"Add", 2, legacy, binary<operator+>},
      {"Sub", 2, legacy, binary<operator- >},
      {"Mul", 2, legacy, binary<operator*>},
      {"Div", 2, legacy, binary<divide>},
      {"Mod", 2, {"fmod"}, [](Node& n) { return n.flag("fmod") ? binary<truncated_remainder>(n) : binary<floored_remainder>(n); }},
      {"Pow", 2, legacy, convert_pow},
      {"Equal", 2, legacy, binary<operator==>},
      {"Greater", 2, legacy, binary<(operator>)>},
      {"GreaterOrEqual", 2, {}, binary<(operator>=)>},
      {"Less", 2, legacy, binary<(operator<)>},
      {"LessOrEqual", 2, {}, binary<(operator<=)>},
      {"And", 2, legacy, binary<operator&&>},
      {"Or", 2, legacy, binary<operator||>},
      {"Xor", 2, legacy, binary<operator^>},
      {"Max", Converter::any, {}, variadic<max>},
      {"Min", Converter::any, {}, variadic<min>},
      {"Sum", Converter::any, {}, variadic<operator+>},
      {"Mean", Converter::any, {}, variadic<operator+, true>},
      {"Where", 3, {}, [](Node& n) -> Outputs {
         return elementwise(n.name, {n.input(0), n.input(1), n.input(2)}, [](Elements x) { return select(x[0], x[1], x[2]); });
       }},

      {"Celu", 1, {"alpha"}, convert_celu},
      {"Clip", 3, {"max", "min"}, convert_clip},
      {"Elu", 1, {"alpha"}, [](Node& n) {
         return map_floats(n, [&](X x) { return select(x < 0, n.real("alpha", 1) * exp_minus_one(x), x); });
       }},
      {"GeGLU", 2, {"approximate=none|tanh"}, [](Node& n) {
         return gated(n, [&](X x) { return gelu(x, n.text("approximate", "none") == "tanh"); });
       }},
      {"Gelu", 1, {"approximate=none|tanh"}, [](Node& n) {
         return map_floats(n, [&](X x) { return gelu(x, n.text("approximate", "none") == "tanh"); });
       }},
      {"HardSigmoid", 1, {"alpha", "beta"}, [](Node& n) {
         return map_floats(n, [&](X x) { return hard_sigmoid(x, n.real("alpha", 0.2), n.real("beta", 0.5)); });
       }},
      {"HardSwish", 1, {}, [](Node& n) { return map_floats(n, [](X x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }); }},
      {"LeakyRelu", 1, {"alpha"}, [](Node& n) {
         return map_floats(n, [&](X x) { return select(x < 0, x * n.real("alpha", 0.01), x); });
       }},
      {"Mish", 1, {}, [](Node& n) { return map_floats(n, [](X x) { return x * tanh(softplus(x)); }); }},
      {"PRelu", 2, {}, convert_prelu},
      {"Relu", 1, {}, [](Node& n) { return map(n, [](X x) { return max(x, 0); }); }},
      {"Selu", 1, {"alpha", "gamma"}, [](Node& n) {
         const double alpha = n.real("alpha", 1.6732632423543772);
         const double gamma = n.real("gamma", 1.0507009873554805);
         return map_floats(n, [&](X x) { return gamma * select(x > 0, x, alpha * exp_minus_one(x)); });
       }},
      {"Shrink", 1, {"bias", "lambd"}, convert_shrink},
      {"Sigmoid", 1, {}, unary<sigmoid>},
      {"Softplus", 1, {}, [](Node& n) { return map_floats(n, softplus); }},
      {"Softsign", 1, {}, [](Node& n) { return map_floats(n, [](X x) { return x / (1 + abs(x)); }); }},
      {"SwiGLU", 2, {"alpha"}, [](Node& n) { return gated(n, [&](X x) { return x * sigmoid(x * n.real("alpha", 1)); }); }},
      {"Swish", 1, {"alpha"}, [](Node& n) { return map_floats(n, [&](X x) { return x * sigmoid(x * n.real("alpha", 1)); }); }},
      {"Tanh", 1, {}, unary<tanh>},
      {"ThresholdedRelu", 1, {"alpha"}, [](Node& n) {
         return map_floats(n, [&](X x) { return select(x > n.real("alpha", 1), x, 0); });
       }},

      {"BitCast", 1, {"to"}, convert_bit_cast},
      // `saturate` and `round_mode` concern only the 8-bit floats.
      {"Cast", 1, {"round_mode", "saturate", "to"}, [](Node& n) { return cast_to(n, n.type_attribute("to")); }},
      {"CastLike", 2, {"round_mode", "saturate"}, [](Node& n) { return cast_to(n, n.input(1).type()); }},
      {"Dropout", 3, {"is_test", "ratio", "seed"}, convert_dropout},
      {"Identity", 1, {}, [](Node& n) -> Outputs { return n.input(0); }},
  };
  // clang-format on
}

}  // namespace weft::importer
