#pragma once

#include <weft/ir/tensor.h>

#include <string>

namespace weft {

struct MatMulOptions {
  std::string name = "matmul";
};

/// NumPy's `matmul`: the last two axes are matrices, the others broadcast, and an operand of rank 1 is a vector.
Tensor matmul(const Tensor& a, const Tensor& b, const MatMulOptions& options = {});

}  // namespace weft
