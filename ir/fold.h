#pragma once

#include <weft/ir/node.h>
#include <weft/runtime/buffer.h>

namespace weft {

/// The value of an operation on constants. Other nodes, and approximate functions, are returned as they are.
Expr fold(const Expr& expr);

/// An element of a dense buffer, as a constant.
Expr element_of(const Buffer& buffer, int64_t position);

}  // namespace weft
