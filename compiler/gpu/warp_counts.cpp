#include <weft/compiler/gpu/warp_counts.h>
#include <weft/runtime/gpu/device.h>

#include <algorithm>
#include <array>
#include <span>
#include <tuple>

namespace weft::gpu {
namespace {

using Access = AccessLog::Access;

constexpr int banks = 32, bank_bytes = 4;

/// The distinct pieces of memory, of `unit` bytes each, that the accesses touch.
std::vector<uint64_t> units_of(std::span<const Access> accesses, int unit) {
  std::vector<uint64_t> units;
  for (const Access& access : accesses) {
    for (int offset = 0; offset < access.bytes; offset += unit) units.push_back((access.address + offset) / unit);
  }
  std::ranges::sort(units);
  units.erase(std::unique(units.begin(), units.end()), units.end());
  return units;
}

/// Calls `visit` on each run of accesses with one key.
template <class Key, class Visit>
void for_each_run(std::span<const Access> accesses, const Key& key, const Visit& visit) {
  while (!accesses.empty()) {
    const auto end = std::ranges::find_if(accesses, [&](const Access& next) { return key(next) != key(accesses[0]); });
    visit(std::span(accesses.begin(), end));
    accesses = {end, accesses.end()};
  }
}

/// Accesses of 8 and 16 bytes are served for half and a quarter of a warp at a time.
double conflicts_in(std::span<const Access> request) {
  const int together = banks * bank_bytes / std::max<int>(request[0].bytes, bank_bytes);
  double conflicts = 0;
  for_each_run(
      request, [&](const Access& access) { return access.thread / together; },
      [&](std::span<const Access> part) {
        std::array<int, banks> words{};
        for (const uint64_t word : units_of(part, bank_bytes)) ++words[word % banks];
        conflicts += std::ranges::max(words) - 1;
      });
  return conflicts;
}

}  // namespace

void WarpCounts::scale(double factor) {
  for (double* count : {&sectors, &used_bytes, &shared_accesses, &read_conflicts, &write_conflicts}) *count *= factor;
}

void AccessLog::count(WarpCounts& counts) {
  const auto by_thread = [](const Access& access) { return std::pair(access.site, access.thread); };
  std::ranges::stable_sort(accesses_, {}, by_thread);
  for (size_t i = 1; i < accesses_.size(); ++i) {
    if (by_thread(accesses_[i]) == by_thread(accesses_[i - 1])) accesses_[i].visit = accesses_[i - 1].visit + 1;
  }
  const auto by_request = [](const Access& access) {
    return std::tuple(access.site, access.thread / warp_threads, access.visit);
  };
  std::ranges::stable_sort(accesses_, {}, by_request);
  for_each_run(accesses_, by_request, [&](std::span<const Access> request) {
    if (request[0].is_shared) {
      ++counts.shared_accesses;
      (request[0].is_write ? counts.write_conflicts : counts.read_conflicts) += conflicts_in(request);
      return;
    }
    counts.sectors += static_cast<double>(units_of(request, sector_bytes).size());
    counts.used_bytes += static_cast<double>(units_of(request, request[0].bytes).size() * request[0].bytes);
  });
  accesses_.clear();
}

}  // namespace weft::gpu
