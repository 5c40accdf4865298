#pragma once

#include <weft/runtime/target.h>

#include <string>
#include <vector>

namespace weft {

/// LLVM's names of the features of the target's CPU. A CPU that LLVM doesn't know is an error.
std::vector<std::string> features_of(const Target& target);

/// Those that code for `target` may use and this machine lacks; or the architecture, if that differs.
std::vector<std::string> features_missing_on_host(const Target& target);

}  // namespace weft
