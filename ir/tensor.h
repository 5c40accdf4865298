#pragma once

#include <weft/ir/expr.h>
#include <weft/runtime/buffer.h>

#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace weft {

struct Definition;

/// Extents: constants, or expressions of size variables.
using Shape = std::vector<Expr>;

/// An input, a table of constants, or a formula over indices. It is a handle to an immutable definition.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(std::shared_ptr<const Definition> definition, int component = 0)
      : definition_(std::move(definition)), component_(component) {}

  bool defined() const { return definition_ != nullptr; }
  const std::string& name() const;
  DType type() const;
  const Shape& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }

  /// The shape as numbers. It is an error if an extent depends on a size variable.
  std::vector<int64_t> extents() const;

  /// The tensors that the formula reads, each once.
  std::vector<Tensor> producers() const;

  /// An element. Indices of any integer type are widened to int64.
  Expr operator()(const std::vector<Expr>& indices) const;

  template <std::convertible_to<Expr>... Indices>
  Expr operator()(const Indices&... indices) const {
    return (*this)(std::vector<Expr>{Expr(indices)...});
  }

  bool operator==(const Tensor&) const = default;

  /// The definition and which of its results this is. Neither is part of the public interface.
  const Definition* operator->() const { return definition_.get(); }
  int component() const { return component_; }

 private:
  std::shared_ptr<const Definition> definition_;
  int component_ = 0;
};

/// An input that each call passes. One of rank 0 is a scalar argument: read it as `alpha()`.
Tensor placeholder(std::string name, DType type, const Shape& shape);

/// An input that seldom changes, such as weights. Stages that depend on parameters alone run once, in `Kernel::bind`.
Tensor parameter(std::string name, DType type, const Shape& shape);

/// A table that is part of the formula. The values are copied; reads at constant indices fold away.
Tensor constant(std::string name, const Buffer& values);

namespace detail {

using Body = std::function<std::vector<Expr>(const std::vector<Expr>&)>;

/// `arity` is the number of indices that the user's function takes, or -1 if it takes them as a vector.
std::vector<Tensor> define(const std::string& name, const Shape& shape, int arity, const Body& body,
                           const std::vector<std::string>& axis_names);

template <class F, class... Indices>
constexpr int arity_of() {
  if constexpr (std::invocable<F, Indices...>) {
    return sizeof...(Indices);
  } else {
    static_assert(sizeof...(Indices) < 12, "a body takes one Expr per axis, or a const std::vector<Expr>&");
    return arity_of<F, Expr, Indices...>();
  }
}

/// How many indices `F` takes, or -1 if it takes them as a vector.
template <class F>
constexpr int index_count() {
  if constexpr (std::invocable<F, Expr>) {
    return 1;
  } else if constexpr (std::invocable<F, const std::vector<Expr>&>) {
    return -1;
  } else {
    return arity_of<F>();
  }
}

template <class F>
auto call_with(const F& function, const std::vector<Expr>& indices) {
  if constexpr (index_count<F>() < 0) {
    return function(indices);
  } else {
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return function(indices[I]...);
    }(std::make_index_sequence<index_count<F>()>());
  }
}

}  // namespace detail

/// The tensor whose elements are `body(indices)`. `body` takes one `Expr` per axis, or all of them as a
/// `const std::vector<Expr>&`. A read that is provably out of range is refused here, with an index that shows it.
template <class F>
Tensor compute(const std::string& name, const Shape& shape, const F& body,
               const std::vector<std::string>& axis_names = {}) {
  auto one = [&](const std::vector<Expr>& at) { return std::vector<Expr>{Expr(detail::call_with(body, at))}; };
  return detail::define(name, shape, detail::index_count<F>(), one, axis_names)[0];
}

/// Several tensors that one loop nest computes: `body` returns a `std::vector<Expr>`.
template <class F>
std::vector<Tensor> compute_tuple(const std::string& name, const Shape& shape, const F& body,
                                  const std::vector<std::string>& axis_names = {}) {
  auto all = [&](const std::vector<Expr>& at) -> std::vector<Expr> { return detail::call_with(body, at); };
  return detail::define(name, shape, detail::index_count<F>(), all, axis_names);
}

/// Another formula for the same values, which a schedule may choose. weft takes its author's word for that.
struct Alternative {
  std::string name;
  Tensor formula;
  /// 0 if the formula has the definition's terms. Otherwise it is inexact: it may spread NaN, and differ from the
  /// definition by this share of the result's largest magnitude.
  double error_bound = 0;
};

/// A tensor with the definition of `tensor` and one more alternative.
Tensor with_alternative(const Tensor& tensor, Alternative alternative);

/// Seeded random data of the tensor's type and shape.
Buffer random_buffer(const Tensor& tensor, uint64_t seed);

/// The definitions of the tensors and of all that they read, producers first.
std::string to_string(const std::vector<Tensor>& tensors);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace weft
