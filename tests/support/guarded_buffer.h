#pragma once

#include <weft/runtime/buffer.h>

#include <cstdint>

namespace weft::testing {

enum class Side : uint8_t { start, end };

/// A copy of a dense buffer, with an unmapped page directly against one side. Touching that page is a crash.
Buffer guarded(const Buffer& contents, Side side);

/// Whether the rest of the page at the other side of a guarded buffer is still as it was made.
bool margins_intact(const Buffer& buffer);

/// A buffer whose bytes are such that an element which nothing wrote will hardly pass for a result.
Buffer poisoned(DType type, std::vector<int64_t> shape);

}  // namespace weft::testing
