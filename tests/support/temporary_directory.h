#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace weft::testing {

/// A new, empty directory, removed with its contents at the end of the scope.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// The path of an entry, which need not exist.
  std::string operator/(const std::string& name) const { return path_ / name; }

  /// Writes a file, with the directories that lead to it, and returns its path.
  std::string write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace weft::testing
