#pragma once

#include <weft/runtime/dtype.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace weft {

struct Node;

/// An immutable, shared scalar expression.
///
/// Operands must have the same type. A C++ number takes the type of the other operand if it can (`x * 2`, `x + 0.5`),
/// and is otherwise bool, int64, float32 or float64, as it was written.
class Expr {
 public:
  Expr() = default;
  template <std::integral T>
  Expr(T value)
      : Expr(literal(std::same_as<T, bool>       ? boolean
                     : std::same_as<T, uint64_t> ? u64
                                                 : i64,
                     static_cast<int64_t>(value))) {}
  Expr(float value);
  Expr(double value);
  explicit Expr(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  bool defined() const { return node_ != nullptr; }
  DType type() const;

  /// The value of an integer constant.
  std::optional<int64_t> as_integer() const;

  /// Whether the two are one node. `==` builds a comparison instead.
  bool same_as(const Expr& other) const { return node_ == other.node_; }

  /// The node, which is not part of the public interface.
  const Node* operator->() const { return node_.get(); }

 private:
  static Expr literal(DType type, int64_t value);

  std::shared_ptr<const Node> node_;
};

/// An int64 variable that runs over [0, extent): an axis of a tensor, of a reduction, or a loop of a schedule.
/// Axes are told apart by identity, never by name.
class Axis : public Expr {
 public:
  Axis() = default;
  explicit Axis(Expr variable);

  const std::string& name() const;
  const Expr& extent() const;
};

/// An axis to reduce over.
Axis reduce_axis(std::string name, const Expr& extent);

/// What is known of a size before any call. 0 says nothing.
struct SizeHints {
  int64_t least = 0;    ///< a call with a smaller size is an error
  int64_t typical = 0;  ///< what automatic schedules plan for; other sizes give the same results
  int64_t most = 0;     ///< a call with a greater size is an error
};

/// An extent that is read from the buffers of each call.
Expr size_var(std::string name);
Expr size_var(std::string name, const SizeHints& hints);

/// Integers wrap. `/` and `%` on integers round toward minus infinity, and give 0 for a zero divisor.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);
Expr operator%(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);

Expr operator==(const Expr& a, const Expr& b);
Expr operator!=(const Expr& a, const Expr& b);
Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);

/// Both operands are evaluated; only `select` is lazy.
Expr operator&&(const Expr& a, const Expr& b);
Expr operator||(const Expr& a, const Expr& b);
Expr operator!(const Expr& a);

/// A shift's count is taken modulo the type's width; `>>` keeps the sign of signed types.
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator~(const Expr& a);
Expr operator<<(const Expr& a, const Expr& b);
Expr operator>>(const Expr& a, const Expr& b);

/// The arm that is not taken reads nothing.
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);

/// Integers wrap; floats round to nearest; a float becomes an integer by truncation, saturating, and NaN becomes 0.
Expr cast(DType type, const Expr& value);

/// The same bits as another type of the same width.
Expr reinterpret(DType type, const Expr& value);

/// NaN if either operand is; `a` if they compare equal.
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
Expr clamp(const Expr& value, const Expr& low, const Expr& high);
Expr abs(const Expr& a);

/// The least and greatest values of a type: infinities for floats.
Expr lowest(DType type);
Expr highest(DType type);

/// a·b + c in one rounding. 16-bit floats round to float32 first.
Expr fma(const Expr& a, const Expr& b, const Expr& c);

/// Exact. `round` takes ties to even.
Expr sqrt(const Expr& a);
Expr floor(const Expr& a);
Expr ceil(const Expr& a);
Expr round(const Expr& a);
Expr trunc(const Expr& a);

/// Approximate, within the bounds that docs/language.md states.
Expr exp(const Expr& a);
Expr log(const Expr& a);
Expr tanh(const Expr& a);
Expr erf(const Expr& a);
Expr sigmoid(const Expr& a);
Expr pow(const Expr& base, const Expr& exponent);
Expr sin(const Expr& a);
Expr cos(const Expr& a);

std::string to_string(const Expr& expr);
std::ostream& operator<<(std::ostream& out, const Expr& expr);

}  // namespace weft
