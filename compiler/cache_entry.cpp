// An entry is the line "weft.kernel VERSION STEPS_BYTES IMAGE_BYTES DIGEST", then the steps and the image.

#include <weft/compiler/cache_entry.h>
#include <weft/compiler/llvm/digest.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>

#include <array>
#include <fstream>
#include <sstream>

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int format_version = 1;

fs::path path_of(const fs::path& folder, const std::string& key) { return folder / (key + ".kernel"); }

/// The digest covers the key, so an entry is of no use under another's name.
std::string heading_of(const std::string& key, const CacheEntry& entry) {
  return fmt::format("weft.kernel {} {} {} {}", format_version, entry.steps.size(), entry.image.size(),
                     digest_of({key, entry.steps, entry.image}));
}

}  // namespace

std::optional<CacheEntry> read_entry(const fs::path& folder, const std::string& key) {
  const fs::path path = path_of(folder, key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);  // an error for a pipe too, on which opening would wait
  if (error) return {};
  std::ifstream file(path, std::ios::binary);
  std::array<char, 128> line{};
  if (!file.getline(line.data(), line.size())) return {};

  const uintmax_t rest = size - file.gcount();
  std::string format;
  int version = 0;
  uintmax_t steps_bytes = 0, image_bytes = 0;
  std::istringstream(line.data()) >> format >> version >> steps_bytes >> image_bytes;
  if (version != format_version || steps_bytes > rest || image_bytes != rest - steps_bytes) return {};
  CacheEntry entry{std::string(steps_bytes, 0), std::string(image_bytes, 0)};
  file.read(entry.steps.data(), std::ssize(entry.steps)).read(entry.image.data(), std::ssize(entry.image));
  if (!file || heading_of(key, entry) != line.data()) return {};
  return entry;
}

void write_entry(const fs::path& folder, const std::string& key, const CacheEntry& entry) {
  if (build_identity().empty()) fail("this weft was linked with no build ID, so it could not tell its own entries");
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot create the folder '{}': {}", folder.string(), error.message());
  // `write_file` would write through a link or into a pipe.
  const fs::path path = path_of(folder, key);
  if (const auto status = fs::symlink_status(path, error); fs::exists(status) && !fs::is_regular_file(status))
    fs::remove(path, error);
  write_file(path, {heading_of(key, entry), "\n", entry.steps, entry.image});
}

}  // namespace weft
