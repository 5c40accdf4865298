#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace weft {

/// The file's bytes. An error names the path and the system's reason.
std::string read_file(const std::filesystem::path& path);

/// Writes the parts one after another. The file appears whole or not at all: on an error, what was there stays.
void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

inline void write_file(const std::filesystem::path& path, std::string_view contents) { write_file(path, {contents}); }

}  // namespace weft
