#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/target.h>

#include <span>
#include <string>
#include <string_view>

namespace weft {

/// A digest of all that decides a kernel's image. `steps` are those of its schedule, or say how they are chosen.
/// Unlike a tuning log's fingerprint, it covers names and alternatives, and holds for one build of weft.
std::string cache_key(std::span<const Tensor> outputs, std::span<const Tensor> inputs, std::string_view steps,
                      const Target& target);

}  // namespace weft
