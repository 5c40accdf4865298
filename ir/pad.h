#pragma once

#include <weft/ir/tensor.h>

namespace weft {

/// What lies beyond the border of `a b c d`.
enum class PadMode : uint8_t {
  edge,     ///< a a | a b c d | d d
  reflect,  ///< c b | a b c d | c b
  wrap,     ///< c d | a b c d | a b
};

/// `tensor` with `before[i]` and `after[i]` more elements on axis `i`, which hold `value`.
Tensor pad(const Tensor& tensor, const Shape& before, const Shape& after, const Expr& value = 0);

/// The same, with the new elements taken from the tensor. Pads may be longer than the axis.
Tensor pad(const Tensor& tensor, const Shape& before, const Shape& after, PadMode mode);

}  // namespace weft
