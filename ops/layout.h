#pragma once

#include <cstdint>

namespace weft {

/// The order of an activation's axes. Weights keep their framework's order in both.
enum class Layout : uint8_t {
  channels_first,  ///< [N, C, spatial...]
  channels_last,   ///< [N, spatial..., C]
};

}  // namespace weft
