#include <weft/interop/halide_arithmetic.h>
#include <weft/runtime/fail.h>

#include <cmath>

namespace weft {
namespace {

using Value = Halide::Expr;
using Halide::Type;
using Halide::Internal::make_const;

Value bits_of(const Value& value) { return Halide::reinterpret(Halide::UInt(value.type().bits()), value); }

Value call_libm(const std::string& name, const std::vector<Value>& operands) {
  const Type type = operands[0].type();
  return Halide::Internal::Call::make(type, type.bits() == 32 ? name + "f" : name, operands,
                                      Halide::Internal::Call::PureExtern);
}

[[noreturn]] void unexpected(Op op) {
  fail<InternalError>("the Halide bridge met '{}' on an unexpected type", name_of(op));
}

/// Halide assumes that int32 and int64 never overflow, while unsigned types wrap.
template <class Operation>
Value wrapping(const Value& a, const Value& b, Operation operation) {
  if (a.type().can_overflow()) return operation(a, b);
  return Halide::reinterpret(a.type(), operation(bits_of(a), bits_of(b)));
}

/// Halide's remainder is never negative, and its quotient follows from that. Ours round down.
Value divide(Op op, const Value& a, const Value& b) {
  if (b.type().is_uint() || Halide::Internal::is_positive_const(b)) return op == Op::div ? a / b : a % b;
  const Value zero = make_const(a.type(), 0);
  const Value one = make_const(a.type(), 1);
  const Value divisor = Halide::select(b == -1, one, b);
  const Value remainder = a % divisor;
  const Value rounded_up = b < 0 && remainder != 0;
  if (op == Op::mod) return remainder + Halide::select(rounded_up, b, zero);
  return Halide::select(b == -1, wrapping(zero, a, std::minus()), a / divisor - Halide::select(rounded_up, one, zero));
}

Value integer_operation(Op op, const std::vector<Value>& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  const Type type = a.type();
  const auto count = [&] { return bits_of(b) & (type.bits() - 1); };
  switch (op) {
    case Op::add:
      return wrapping(a, b, std::plus());
    case Op::sub:
      return wrapping(a, b, std::minus());
    case Op::mul:
      return wrapping(a, b, std::multiplies());
    case Op::fma:
    case Op::mul_add:
      return wrapping(wrapping(a, operands[1], std::multiplies()), b, std::plus());
    case Op::neg:
      return wrapping(make_const(type, 0), a, std::minus());
    case Op::div:
    case Op::mod:
      return divide(op, a, b);
    case Op::min:
      return type.is_bool() ? a && b : Halide::min(a, b);
    case Op::max:
      return type.is_bool() ? a || b : Halide::max(a, b);
    case Op::abs:
      return type.is_uint() ? a : Halide::select(a < 0, wrapping(make_const(type, 0), a, std::minus()), a);
    case Op::bit_and:
      return type.is_bool() ? a && b : a & b;
    case Op::bit_or:
      return type.is_bool() ? a || b : a | b;
    case Op::bit_xor:
      return type.is_bool() ? a != b : a ^ b;
    case Op::bit_not:
      return type.is_bool() ? !a : ~a;
    case Op::shl:
      return Halide::reinterpret(type, bits_of(a) << count());
    case Op::shr:
      return a >> count();
    default:
      unexpected(op);
  }
}

Value compare(Op op, const Value& a, const Value& b) {
  if (op == Op::eq) return a == b;
  if (op == Op::ne) return a != b;
  return op == Op::lt ? a < b : a <= b;
}

/// Arithmetic on float32 and float64.
class Floats {
 public:
  explicit Floats(bool strict) : strict_(strict) {}

  Value guard(const Value& value) const { return strict_ ? Halide::strict_float(value) : value; }

  Value operation(Op op, const std::vector<Value>& operands) const {
    const Value& a = operands.front();
    const Value& b = operands.back();
    switch (op) {
      case Op::add:
        return a + b;
      case Op::sub:
        return a - b;
      case Op::mul:
        return a * b;
      case Op::div:
        return a / b;
      case Op::neg:
        return strict_ ? Halide::reinterpret(a.type(), bits_of(a) ^ sign_bit(a.type())) : -a;
      case Op::min:
        return strict_ ? Halide::select(guard(b < a) || is_nan(b), b, a) : Halide::min(a, b);
      case Op::max:
        return strict_ ? Halide::select(guard(a < b) || is_nan(b), b, a) : Halide::max(a, b);
      case Op::abs:
        return Halide::abs(a);
      case Op::fma:
        return strict_ ? call_libm("fma", operands) : a * operands[1] + b;
      case Op::mul_add:
        return a * operands[1] + b;
      case Op::sqrt:
        return Halide::sqrt(a);
      case Op::floor:
        return Halide::floor(a);
      case Op::ceil:
        return Halide::ceil(a);
      case Op::round:
        return Halide::round(a);
      case Op::trunc:
        return Halide::trunc(a);
      default:
        break;
    }
    // Halide approximates these in float32, for finite operands only; in float64 it calls the C library.
    const Type wide = strict_ ? Halide::Float(64) : a.type();
    return Halide::cast(a.type(), transcendental(op, Halide::cast(wide, a), Halide::cast(wide, b)));
  }

  /// Truncates and saturates; NaN becomes 0.
  Value to_integer(Type type, const Value& value) const {
    const double limit = std::ldexp(1, type.is_int() ? type.bits() - 1 : type.bits());
    const Value high = make_const(value.type(), limit);
    const Value low = make_const(value.type(), type.is_int() ? -limit : 0);
    return Halide::select(is_nan(value), make_const(type, 0), guard(value >= high), type.max(), guard(value <= low),
                          type.min(), Halide::cast(type, value));
  }

  /// From float32. Where Halide 14 emulates the conversion, it turns NaN into infinity.
  Value to_half(Type type, const Value& value) const {
    Value rounded = guard(Halide::cast(type, value));
    if (!strict_) return rounded;
    return Halide::reinterpret(type, Halide::select(is_nan(value), Value(uint16_t{0x7FFF}), bits_of(rounded)));
  }

  /// Halide reaches the 16-bit floats through float32. Rounding to odd first keeps that from rounding twice.
  Value to_odd_float32(const Value& value) const {
    const Value nearest = guard(Halide::cast<float>(value));
    const Value back = guard(Halide::cast<double>(nearest));
    const Value truncated = bits_of(nearest) - Halide::cast<uint32_t>(guard(Halide::abs(back) > Halide::abs(value)));
    return Halide::reinterpret(Halide::Float(32), truncated | Halide::cast<uint32_t>(!guard(back == value)));
  }

 private:
  static Value sign_bit(Type type) { return make_const(Halide::UInt(type.bits()), uint64_t{1} << (type.bits() - 1)); }

  /// By its bits, which no assumption about floats can fold away.
  static Value is_nan(const Value& value) {
    const uint64_t infinity = value.type().bits() == 32 ? 0x7F80'0000 : 0x7FF0'0000'0000'0000;
    return (bits_of(value) & ~sign_bit(value.type())) > make_const(Halide::UInt(value.type().bits()), infinity);
  }

  static Value transcendental(Op op, const Value& a, const Value& b) {
    switch (op) {
      case Op::exp:
        return Halide::exp(a);
      case Op::log:
        return Halide::log(a);
      case Op::tanh:
        return Halide::tanh(a);
      case Op::erf:
        return a.type().bits() == 32 ? Halide::erf(a) : call_libm("erf", {a});
      case Op::sigmoid:
        return 1 / (1 + Halide::exp(-a));
      case Op::pow:
        return Halide::pow(a, b);
      case Op::sin:
        return Halide::sin(a);
      case Op::cos:
        return Halide::cos(a);
      default:
        unexpected(op);
    }
  }

  bool strict_;
};

bool is_half(Type type) { return type.is_float() && type.bits() == 16; }

Value convert(Type type, const Value& value, const Floats& floats) {
  const Type from = value.type();
  if (type.is_bool()) return from.is_bool() ? value : !floats.guard(value == 0);
  if (!type.is_float()) {
    if (from.is_float()) return floats.to_integer(type, value);
    if (type.can_represent(from)) return Halide::cast(type, value);
    return Halide::reinterpret(type, Halide::cast(Halide::UInt(type.bits()), value));
  }
  if (!is_half(type)) return floats.guard(Halide::cast(type, value));
  return floats.to_half(type, from == Halide::Float(32) ? value : floats.to_odd_float32(Halide::cast<double>(value)));
}

}  // namespace

Halide::Type halide_type(DType type) {
  const int bits = 8 * byte_size(type);
  if (type == boolean) return Halide::Bool();
  if (type == bf16) return Halide::BFloat(bits);
  if (is_float(type)) return Halide::Float(bits);
  return is_signed_integer(type) ? Halide::Int(bits) : Halide::UInt(bits);
}

Halide::Expr halide_operation(Op op, DType type, const std::vector<Halide::Expr>& operands,
                              const HalideOptions& options) {
  const Type result = halide_type(type);
  if (op == Op::select) return Halide::select(operands[0], operands[1], operands[2]);
  if (op == Op::reinterpret) return Halide::reinterpret(result, operands[0]);

  const Floats floats(options.strict_floats);
  std::vector<Value> wide = operands;
  for (Value& operand : wide) {
    if (is_half(operand.type())) operand = floats.guard(Halide::cast<float>(operand));
  }
  const bool on_floats = wide[0].type().is_float();
  if (op == Op::cast) return convert(result, wide[0], floats);
  if (op == Op::eq || op == Op::ne || op == Op::lt || op == Op::le) {
    if (!on_floats) return compare(op, wide[0], wide[1]);
    // Halide's != is false for NaN.
    return op == Op::ne ? !floats.guard(wide[0] == wide[1]) : floats.guard(compare(op, wide[0], wide[1]));
  }
  if (!on_floats) return integer_operation(op, wide);
  const Value value = floats.guard(floats.operation(op, wide));
  return is_half(result) ? floats.to_half(result, value) : value;
}

}  // namespace weft
