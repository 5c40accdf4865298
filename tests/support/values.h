#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <array>
#include <random>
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

/// Seeded integers of 8 or 16 bits from all of their range, half of them at its ends.
inline Buffer extremes(const Tensor& tensor, uint64_t seed) {
  const int64_t least = *lowest(tensor.type()).as_integer(), most = *highest(tensor.type()).as_integer();
  std::mt19937_64 random(seed);
  Buffer buffer(tensor.type(), tensor.extents());
  for (int64_t i = 0; i < buffer.size(); ++i) {
    const int64_t any = least + static_cast<int64_t>(random() % static_cast<uint64_t>(most - least + 1));
    buffer.set(i, static_cast<double>(std::array{least, most, any, any}[random() % 4]));
  }
  return buffer;
}

}  // namespace weft::testing
