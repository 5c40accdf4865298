#pragma once

#include <weft/compiler/llvm/builder.h>

namespace weft {

/// `total` plus the `Op::dot` of two words, all equally wide. A null total stands for zero.
Value add_dot(const Builder& out, const Expr& dot, Value a, Value b, Value total);

/// The `Op::pack` of these parts, by shifts.
Value pack_parts(const Builder& out, const Expr& pack, std::span<const Value> parts);

}  // namespace weft
