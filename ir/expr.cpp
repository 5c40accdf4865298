#include <weft/ir/expr.h>
#include <weft/ir/node.h>
#include <weft/ir/print.h>
#include <weft/ir/shape.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/rounding.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft {
namespace {

bool is_literal(const Expr& expr) {
  if (const auto* integer = as<Integer>(expr)) return integer->literal;
  const auto* real = as<Real>(expr);
  return real != nullptr && real->literal;
}

bool is_number(DType type) { return type != boolean; }
bool is_bool(DType type) { return type == boolean; }
bool is_bits(DType type) { return !is_float(type); }
bool is_any(DType /*type*/) { return true; }

/// The types that an operation takes.
struct Domain {
  bool (*admits)(DType);
  std::string_view description;
};

constexpr Domain numbers{is_number, "numbers"}, integers{is_integer, "integers"}, floats{is_float, "floats"};
constexpr Domain booleans{is_bool, "booleans"}, bits{is_bits, "integers or booleans"}, anything{is_any, "values"};

Expr checked_op(Op op, DType type, std::vector<Expr> args) {
  Expr result = make_op(op, type, std::move(args));
  if (result->depth > limits::expression_depth) {
    fail<DefinitionError>("an expression is nested deeper than the limit of {}. Use a reduction, or several stages.",
                          limits::expression_depth);
  }
  return result;
}

/// Gives all operands one type: that of the first which is not a literal, or else the widest literal's.
DType unify(std::string_view name, std::vector<Expr>& operands, const Domain& domain) {
  DType type = boolean;
  for (const Expr& operand : operands) type = std::max(type, operand.type());
  if (const auto typed = std::ranges::find_if_not(operands, is_literal); typed != operands.end()) type = typed->type();
  if (!domain.admits(type)) {
    fail<DefinitionError>("'{}' takes {}, but {} is {}. Convert it with cast().", name, domain.description,
                          brief(operands[0]), name_of(type));
  }
  for (Expr& operand : operands) {
    if (operand->type != type || is_literal(operand))
      operand = coerce(operand, type, fmt::format("an operand of '{}'", name));
  }
  return type;
}

Expr arithmetic(Op op, std::vector<Expr> operands, const Domain& domain) {
  const DType type = unify(name_of(op), operands, domain);
  return checked_op(op, type, std::move(operands));
}

Expr comparison(Op op, std::vector<Expr> operands, const Domain& domain) {
  unify(name_of(op), operands, domain);
  return checked_op(op, boolean, std::move(operands));
}

Expr extreme(DType type, bool high) {
  if (is_float(type)) return make_real(type, high ? INFINITY : -INFINITY);
  if (type == u64) return make_integer(type, high ? -1 : 0);
  const Interval range = Interval::of(type);
  return make_integer(type, high ? range.high : range.low);
}

}  // namespace

Expr::Expr(float value) : Expr(make_node(Real{float_from_bits(f32, std::bit_cast<uint32_t>(value)), true}, {}, f32)) {}
Expr::Expr(double value) : Expr(make_node(Real{value, true}, {}, f64)) {}
Expr Expr::literal(DType type, int64_t value) { return make_node(Integer{value, type != boolean}, {}, type); }

DType Expr::type() const {
  if (!node_) fail<DefinitionError>("an Expr is used before it has a value");
  return node_->type;
}

std::optional<int64_t> Expr::as_integer() const {
  const auto* integer = node_ ? as<Integer>(*this) : nullptr;
  return integer != nullptr ? std::optional(integer->value) : std::nullopt;
}

Axis::Axis(Expr variable) : Expr(std::move(variable)) {
  const auto* payload = defined() ? as<Variable>(*this) : nullptr;
  if (payload == nullptr || !payload->extent.defined()) fail<DefinitionError>("{} is not an axis", brief(*this));
}

const std::string& Axis::name() const {
  if (!defined()) fail<DefinitionError>("an Axis is used before it has a value");
  return as<Variable>(*this)->name;
}

const Expr& Axis::extent() const {
  if (!defined()) fail<DefinitionError>("an Axis is used before it has a value");
  return as<Variable>(*this)->extent;
}

Axis reduce_axis(std::string name, const Expr& extent) {
  Expr checked = checked_shape({extent}, fmt::format("reduction axis '{}'", name))[0];
  return make_axis(std::move(name), Variable::Role::reduction, std::move(checked));
}

Expr size_var(std::string name) { return size_var(std::move(name), {}); }

Expr size_var(std::string name, const SizeHints& hints) {
  for (const auto& [hint, value] :
       {std::pair("least", hints.least), std::pair("typical", hints.typical), std::pair("most", hints.most)}) {
    if (value >= 0 && value <= limits::elements) continue;
    fail<DefinitionError>("size variable '{}' has .{} = {}, but a hint must be from 1 to {}, or 0 to say nothing", name,
                          hint, value, limits::elements);
  }
  const auto check_order = [&](std::string_view lower, int64_t low, std::string_view upper, int64_t high) {
    if (high == 0 || low <= high) return;
    fail<DefinitionError>("size variable '{}' has .{} = {}, which is more than its .{} = {}", name, lower, low, upper,
                          high);
  };
  check_order("least", hints.least, "most", hints.most);
  check_order("least", hints.least, "typical", hints.typical);
  check_order("typical", hints.typical, "most", hints.most);
  if (hints.least == (hints.most > 0 ? hints.most : limits::elements)) return make_integer(i64, hints.least);
  return make_variable(std::move(name), Variable::Role::size, i64, {}, hints);
}

Expr coerce(const Expr& value, DType type, std::string_view what) {
  const bool same_type = value.type() == type;
  if (!is_literal(value)) {
    if (same_type) return value;
  } else if (const auto* real = as<Real>(value)) {
    if (is_float(type)) return make_real(type, real->value);
  } else {
    const int64_t number = *value.as_integer();
    const bool huge = value->type == u64 && number < 0;
    if (is_float(type)) {
      const StandardFloats standard_floats;
      return make_real(type, huge ? static_cast<double>(static_cast<uint64_t>(number)) : static_cast<double>(number));
    }
    const bool fits = type == u64 ? huge || number >= 0 : !huge && wrap_to(type, number) == number;
    if (fits) return make_integer(type, number);
    fail<DefinitionError>("{} must be {}, which cannot hold {}", what, name_of(type), brief(value));
  }
  fail<DefinitionError>("{} must be {}, but {} is {}. Convert it with cast().", what, name_of(type), brief(value),
                        name_of(value->type));
}

Expr operator+(const Expr& a, const Expr& b) { return arithmetic(Op::add, {a, b}, numbers); }
Expr operator-(const Expr& a, const Expr& b) { return arithmetic(Op::sub, {a, b}, numbers); }
Expr operator*(const Expr& a, const Expr& b) { return arithmetic(Op::mul, {a, b}, numbers); }
Expr operator/(const Expr& a, const Expr& b) { return arithmetic(Op::div, {a, b}, numbers); }
Expr operator%(const Expr& a, const Expr& b) { return arithmetic(Op::mod, {a, b}, integers); }
Expr operator-(const Expr& a) { return arithmetic(Op::neg, {a}, numbers); }

Expr operator==(const Expr& a, const Expr& b) { return comparison(Op::eq, {a, b}, anything); }
Expr operator!=(const Expr& a, const Expr& b) { return comparison(Op::ne, {a, b}, anything); }
Expr operator<(const Expr& a, const Expr& b) { return comparison(Op::lt, {a, b}, numbers); }
Expr operator<=(const Expr& a, const Expr& b) { return comparison(Op::le, {a, b}, numbers); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

Expr operator&&(const Expr& a, const Expr& b) { return arithmetic(Op::bit_and, {a, b}, booleans); }
Expr operator||(const Expr& a, const Expr& b) { return arithmetic(Op::bit_or, {a, b}, booleans); }
Expr operator!(const Expr& a) { return arithmetic(Op::bit_not, {a}, booleans); }

Expr operator&(const Expr& a, const Expr& b) { return arithmetic(Op::bit_and, {a, b}, bits); }
Expr operator|(const Expr& a, const Expr& b) { return arithmetic(Op::bit_or, {a, b}, bits); }
Expr operator^(const Expr& a, const Expr& b) { return arithmetic(Op::bit_xor, {a, b}, bits); }
Expr operator~(const Expr& a) { return arithmetic(Op::bit_not, {a}, bits); }
Expr operator<<(const Expr& a, const Expr& b) { return arithmetic(Op::shl, {a, b}, integers); }
Expr operator>>(const Expr& a, const Expr& b) { return arithmetic(Op::shr, {a, b}, integers); }

Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  std::vector<Expr> arms = {if_true, if_false};
  const DType type = unify("select", arms, anything);
  return checked_op(Op::select, type, {coerce(condition, boolean, "the condition of 'select'"), arms[0], arms[1]});
}

Expr cast(DType type, const Expr& value) {
  const Expr typed = coerce(value, value.type(), "the operand of 'cast'");
  return typed->type == type ? typed : checked_op(Op::cast, type, {typed});
}

Expr reinterpret(DType type, const Expr& value) {
  if (byte_size(type) != byte_size(value.type()) || type == boolean || value->type == boolean) {
    fail<DefinitionError>("cannot reinterpret {} as {}: they must be numbers of the same width", name_of(value->type),
                          name_of(type));
  }
  return value->type == type ? cast(type, value) : checked_op(Op::reinterpret, type, {cast(value->type, value)});
}

Expr min(const Expr& a, const Expr& b) { return arithmetic(Op::min, {a, b}, numbers); }
Expr max(const Expr& a, const Expr& b) { return arithmetic(Op::max, {a, b}, numbers); }
Expr clamp(const Expr& value, const Expr& low, const Expr& high) { return min(max(value, low), high); }
Expr abs(const Expr& a) { return arithmetic(Op::abs, {a}, numbers); }

Expr lowest(DType type) { return extreme(type, false); }
Expr highest(DType type) { return extreme(type, true); }

Expr fma(const Expr& a, const Expr& b, const Expr& c) { return arithmetic(Op::fma, {a, b, c}, floats); }
Expr mul_add(const Expr& a, const Expr& b, const Expr& c) { return arithmetic(Op::mul_add, {a, b, c}, floats); }

Expr sqrt(const Expr& a) { return arithmetic(Op::sqrt, {a}, floats); }
Expr floor(const Expr& a) { return arithmetic(Op::floor, {a}, floats); }
Expr ceil(const Expr& a) { return arithmetic(Op::ceil, {a}, floats); }
Expr round(const Expr& a) { return arithmetic(Op::round, {a}, floats); }
Expr trunc(const Expr& a) { return arithmetic(Op::trunc, {a}, floats); }

Expr exp(const Expr& a) { return arithmetic(Op::exp, {a}, floats); }
Expr log(const Expr& a) { return arithmetic(Op::log, {a}, floats); }
Expr tanh(const Expr& a) { return arithmetic(Op::tanh, {a}, floats); }
Expr erf(const Expr& a) { return arithmetic(Op::erf, {a}, floats); }
Expr sigmoid(const Expr& a) { return arithmetic(Op::sigmoid, {a}, floats); }
Expr pow(const Expr& base, const Expr& exponent) { return arithmetic(Op::pow, {base, exponent}, floats); }
Expr sin(const Expr& a) { return arithmetic(Op::sin, {a}, floats); }
Expr cos(const Expr& a) { return arithmetic(Op::cos, {a}, floats); }

}  // namespace weft
