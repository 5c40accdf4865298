#pragma once

#include <weft/compiler/image.h>
#include <weft/tuner/channel.h>

#include <cstdint>

/// What the tuner and its worker say to each other. The tuner first sends the target, the inputs and the sizes of
/// the outputs. Each request then names a kernel by a number of the tuner's choosing. Every answer begins with an error
/// message, which is empty if all went well.
namespace weft::protocol {

/// Where the worker finds its end of the channel.
inline constexpr int descriptor = 3;

enum class Request : uint8_t {
  load,  ///< then an encoded `Image` whose sizes are fixed
  run,   ///< answered by the time, the threads that took part, and the outputs
  time,  ///< then a budget; answered by the median time of a call and of each of its stages
};

}  // namespace weft::protocol
