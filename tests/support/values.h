#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <vector>

namespace weft::testing {

using Values = std::vector<double>;

/// The elements, row-major.
inline Values values_of(const Buffer& buffer) {
  Values values(buffer.size());
  for (int64_t i = 0; i < buffer.size(); ++i) values[i] = buffer.get(i);
  return values;
}

/// Seeded whole numbers from -4 to 4, on which arithmetic is exact in any order.
inline Buffer small_integers(const Tensor& tensor, uint64_t seed) {
  const Buffer whole = random_buffer(is_unsigned_integer(tensor.type()) ? u8 : i8, tensor.extents(), seed);
  return Buffer::of(tensor.type(), tensor.extents(), values_of(whole));
}

}  // namespace weft::testing
