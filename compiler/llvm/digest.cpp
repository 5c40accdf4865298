#include <weft/compiler/llvm/digest.h>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <link.h>
#include <llvm-c/Core.h>
#include <llvm-c/blake3.h>

#include <algorithm>
#include <array>
#include <span>

namespace weft {
namespace {

std::string hexadecimal(std::span<const uint8_t> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

/// The GNU build ID among the notes of a loaded segment, or nothing.
std::string build_id_in(const dl_phdr_info& library, const ElfW(Phdr) & segment) {
  const size_t alignment = std::max<size_t>(segment.p_align, 4);
  const auto padded = [&](size_t bytes) { return (bytes + alignment - 1) / alignment * alignment; };
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* notes = reinterpret_cast<const uint8_t*>(library.dlpi_addr + segment.p_vaddr);
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment.p_memsz;) {
    const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(notes + at);
    const std::string_view owner(reinterpret_cast<const char*>(note + 1), note->n_namesz);
    const size_t contents = padded(at + sizeof *note + note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU"))
      return hexadecimal({notes + contents, note->n_descsz});
    at = padded(contents + note->n_descsz);
  }
  return {};
}

/// Of the library that holds this address. It is read from memory, since the file may have been replaced.
std::string build_id_at(uintptr_t address) {
  struct Search {
    uintptr_t address;
    std::string id;
  } search{address, {}};
  const auto look_in = [](dl_phdr_info* library, size_t, void* state) {
    auto& [wanted, id] = *static_cast<Search*>(state);
    const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
    const auto holds_it = [place = wanted - library->dlpi_addr](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && place - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_it)) return 0;
    for (const ElfW(Phdr) & segment : segments) {
      if (segment.p_type == PT_NOTE) id += build_id_in(*library, segment);
    }
    return 1;
  };
  dl_iterate_phdr(look_in, &search);
  return search.id;
}

}  // namespace

std::string digest_of(std::initializer_list<std::string_view> parts) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  for (const std::string_view part : parts) llvm_blake3_hasher_update(&hasher, part.data(), part.size());
  std::array<uint8_t, LLVM_BLAKE3_OUT_LEN> digest{};
  llvm_blake3_hasher_finalize(&hasher, digest.data(), digest.size());
  return hexadecimal(digest);
}

const std::string& build_identity() {
  static const std::string identity = [] {
    const std::string own = build_id_at(reinterpret_cast<uintptr_t>(&build_id_at));
    unsigned major = 0, minor = 0, patch = 0;
    LLVMGetVersion(&major, &minor, &patch);
    const std::string llvm = build_id_at(reinterpret_cast<uintptr_t>(&LLVMGetVersion));
    return own.empty() ? own : fmt::format("weft {}, LLVM {}.{}.{} {}", own, major, minor, patch, llvm);
  }();
  return identity;
}

}  // namespace weft
