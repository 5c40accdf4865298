#pragma once

#include <weft/ir/traverse.h>

#include <string>
#include <vector>

namespace weft {

/// The distinct size variables of an expression.
std::vector<Expr> sizes_in(const Expr& expr);

/// The values that a call may give a size variable, in words: "from 1 to 512" or "at most 512".
std::string allowed_values(const Expr& size);

/// The value to plan for: the size variable's `typical` hint, or else `guess`, as far as its bounds allow.
int64_t typical_of(const Expr& size, int64_t guess);

/// `expr`, simplified, with each size variable at its `typical_of`.
Expr at_typical_sizes(const Expr& expr, int64_t guess);

/// The extent of an axis or a loop, in a form that the integer analysis can use. That knows nothing about a product of
/// size variables, which might overflow, although every call checks that its shapes are far from that.
Expr bounded_extent(const Expr& extent);

}  // namespace weft
