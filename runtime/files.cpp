#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>

namespace weft {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Close>;

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code write_parts(const fs::path& path, const char* mode, std::initializer_list<std::string_view> parts) {
  File file(std::fopen(path.c_str(), mode));
  if (!file) return last_error();
  for (const std::string_view part : parts) {
    if (!part.empty() && std::fwrite(part.data(), part.size(), 1, file.get()) != 1) return last_error();
  }
  return std::fclose(file.release()) == 0 ? std::error_code() : last_error();
}

std::error_code replace(const fs::path& path, std::initializer_list<std::string_view> parts) {
  std::error_code error, ignored;
  const fs::file_status old = fs::status(path, ignored);
  // A device or a pipe can't be replaced, and a directory gives the right error this way.
  if (fs::exists(old) && !fs::is_regular_file(old)) return write_parts(path, "wbe", parts);

  const fs::path target = fs::exists(old) ? fs::canonical(path, error) : path;  // a link stays a link
  if (error) return error;
  const fs::path draft = target.parent_path() / fmt::format(".weft-{}-{:x}", getpid(), std::random_device()());
  error = write_parts(draft, "wbxe", parts);
  if (!error && fs::exists(old)) fs::permissions(draft, old.permissions(), ignored);
  if (!error) fs::rename(draft, target, error);
  if (error) fs::remove(draft, ignored);
  return error;
}

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("cannot read '{}': {}", path.string(), last_error().message());
  std::string contents;
  std::array<char, 8192> block{};
  while (std::feof(file.get()) == 0) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (std::ferror(file.get()) != 0) fail("cannot read '{}': {}", path.string(), last_error().message());
    contents.append(block.data(), count);
  }
  return contents;
}

void write_file(const fs::path& path, std::initializer_list<std::string_view> parts) {
  if (const std::error_code error = replace(path, parts)) fail("cannot write '{}': {}", path.string(), error.message());
}

}  // namespace weft
