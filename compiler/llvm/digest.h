#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace weft {

/// The BLAKE3 hash of the parts laid end to end, as 64 hexadecimal digits.
std::string digest_of(std::initializer_list<std::string_view> parts);

/// Differs between any two builds of weft or of the LLVM that it has loaded. Empty if weft was linked with no build ID.
const std::string& build_identity();

}  // namespace weft
