#pragma once

#include <weft/compiler/executable.h>

namespace weft::gpu {

/// An executable whose calls are launches on the target's device. Buffers that its code cannot use as they are, since
/// they are on the host, strided, misaligned or overwritten by an output, get a copy for the call.
std::unique_ptr<Executable> load(Image image, const Target& target);

}  // namespace weft::gpu
