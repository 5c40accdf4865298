#pragma once

#include <weft/interop/halide.h>
#include <weft/ir/node.h>

#include <vector>

namespace weft {

Halide::Type halide_type(DType type);

/// weft's operation `op` with a result of `type`, in Halide's terms.
Halide::Expr halide_operation(Op op, DType type, const std::vector<Halide::Expr>& operands,
                              const HalideOptions& options);

}  // namespace weft
