#pragma once

#include <weft/ir/expr.h>

#include <fuzz/recipe.h>

#include <functional>

namespace weft::fuzz {

/// Any type, and float32 most often.
DType random_type(Choices& choices);

/// Up to `depth` operations, one on top of another, on `value` and on further operands of its type.
Expr random_operations(Choices& choices, Expr value, int depth, const std::function<Expr(DType)>& operand);

}  // namespace weft::fuzz
