#pragma once

#include <weft/ir/expr.h>

#include <functional>
#include <string>
#include <vector>

namespace weft {

// A reduction may stand anywhere in a `compute` body. If it is not the whole body, it becomes a stage of its own, which
// `Tensor::producers` lists. Terms for which `where` is false are left out, and read nothing.

Expr sum(const Expr& term, const std::vector<Axis>& axes, const Expr& where = true);
Expr product(const Expr& term, const std::vector<Axis>& axes, const Expr& where = true);

/// With no terms, these give `highest` and `lowest`.
Expr minimum(const Expr& term, const std::vector<Axis>& axes, const Expr& where = true);
Expr maximum(const Expr& term, const std::vector<Axis>& axes, const Expr& where = true);

struct Extremum {
  Expr value;
  Expr index;  ///< int64; -1 if there are no terms
};

/// The extreme term and its index: NaN wins over every number, and the lowest index wins ties. `index` is a term's
/// row-major position along `axes` unless another non-negative expression is given.
Extremum argmin(const Expr& term, const std::vector<Axis>& axes, const Expr& where = true, const Expr& index = {});
Extremum argmax(const Expr& term, const std::vector<Axis>& axes, const Expr& where = true, const Expr& index = {});

/// A way to combine tuples. Schedules reorder terms, so `combine` must be associative and commutative, and `identity`
/// must leave any tuple unchanged.
struct Reducer {
  using Tuple = std::vector<Expr>;

  std::string name;
  Tuple identity;  ///< constants
  std::function<Tuple(const Tuple&, const Tuple&)> combine;
};

/// Reduces the tuples `term` and returns the result's components.
std::vector<Expr> reduce(const Reducer& reducer, const std::vector<Expr>& term, const std::vector<Axis>& axes,
                         const Expr& where = true);

}  // namespace weft
