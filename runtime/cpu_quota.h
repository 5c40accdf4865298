#pragma once

#include <filesystem>
#include <optional>

namespace weft {

/// How many cores' worth of time this process's control groups (version 1 or 2) allow, rounded up, if they set a
/// limit. `root` is where /proc and the mounts that it lists are looked for.
std::optional<int> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace weft
