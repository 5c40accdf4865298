#pragma once

#include <cstdint>
#include <memory>

namespace weft {

/// Zeroed memory, aligned to 64 bytes. Large blocks cost nothing until they are touched, and ask for huge pages.
/// Memory that can't be had is an `Error`.
std::shared_ptr<void> allocate(int64_t bytes);

}  // namespace weft
