#pragma once

#include <cstdint>

namespace weft {

/// What runs the iterations of a loop on a GPU.
enum class GpuUnit : uint8_t { blocks, threads };

/// Where a GPU keeps a stage: for a whole block, or for each thread.
enum class GpuMemory : uint8_t { shared, registers };

}  // namespace weft
