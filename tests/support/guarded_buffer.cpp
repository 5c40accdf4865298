#include <support/guarded_buffer.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace weft::testing {
namespace {

constexpr char poison = 0x7b;

size_t page_bytes() { return sysconf(_SC_PAGESIZE); }

}  // namespace

Buffer guarded(const Buffer& contents, Side side) {
  const size_t page = page_bytes();
  const size_t bytes = contents.bytes();
  const size_t usable = (bytes + page - 1) / page * page;
  const size_t total = usable + 2 * page;
  void* mapping = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  const std::shared_ptr<void> owner(mapping, [total](void* start) { munmap(start, total); });
  char* first = static_cast<char*>(mapping) + page;
  if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  std::memset(first, poison, usable);
  char* data = side == Side::start ? first : first + usable - bytes;
  if (bytes > 0) std::memcpy(data, contents.data(), bytes);
  return Buffer::view(data, contents.type(), contents.shape(), {}, owner);
}

bool margins_intact(const Buffer& buffer) {
  const size_t page = page_bytes();
  const char* start = static_cast<const char*>(buffer.data());
  const char* end = start + buffer.bytes();
  const auto untouched = [](const char* from, size_t count) {
    return std::all_of(from, from + count, [](char byte) { return byte == poison; });
  };
  const size_t before = reinterpret_cast<uintptr_t>(start) % page;
  return untouched(start - before, before) && untouched(end, -reinterpret_cast<uintptr_t>(end) % page);
}

Buffer poisoned(DType type, std::vector<int64_t> shape) {
  Buffer buffer(type, std::move(shape));
  if (buffer.bytes() > 0) std::memset(buffer.data(), poison, buffer.bytes());
  return buffer;
}

}  // namespace weft::testing
