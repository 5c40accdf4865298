#pragma once

#include <weft/ir/tensor.h>

namespace weft {

/// The product of the extents, for counting arithmetic. A size variable stands at its `typical` hint, or else at its
/// `most`. If it has neither, the result is 0.
double volume(const Shape& shape);

}  // namespace weft
