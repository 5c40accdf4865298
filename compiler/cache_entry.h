#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace weft {

/// What the kernel cache holds under one key, in a file of its own.
struct CacheEntry {
  std::string steps;  ///< the saved schedule
  std::string image;  ///< encoded
};

/// Nothing unless the folder holds, whole and unchanged, what `write_entry` wrote for this key.
std::optional<CacheEntry> read_entry(const std::filesystem::path& folder, const std::string& key);

/// Makes the folder if need be. Other processes see the new file whole or not at all. A failure is an `Error`.
void write_entry(const std::filesystem::path& folder, const std::string& key, const CacheEntry& entry);

}  // namespace weft
