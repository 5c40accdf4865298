#pragma once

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

}  // namespace weft::testing
