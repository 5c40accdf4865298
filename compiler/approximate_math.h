#pragma once

#include <weft/ir/expr.h>

namespace weft {

/// If `expr` is a scalar float32 or float64 exp, log, tanh, erf, sigmoid, pow, sin or cos: the same function of the
/// same operands, in arithmetic, bit operations and `select` alone. Any other node is returned as it is.
Expr approximate_math(const Expr& expr);

}  // namespace weft
