#pragma once

#include <weft/runtime/dtype.h>

#include <cstdint>

namespace weft {

/// The value of the float type `type` that is nearest to `value`, ties to even, in one rounding.
double round_to(DType type, double value);

/// The bits of `round_to(type, value)`, in the low end of the word.
uint64_t float_bits(DType type, double value);

/// The value that these bits stand for in the float type `type`.
double float_from_bits(DType type, uint64_t bits);

/// `value` modulo the width of the integer type `type`, sign- or zero-extended. For `boolean`, whether it is not 0.
int64_t wrap_to(DType type, int64_t value);

}  // namespace weft
