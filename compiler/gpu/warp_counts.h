#pragma once

#include <cstdint>
#include <vector>

namespace weft::gpu {

inline constexpr int sector_bytes = 32;

/// What the warps' requests cost.
struct WarpCounts {
  double sectors = 0;
  double used_bytes = 0;  ///< of those sectors
  double shared_accesses = 0;
  double read_conflicts = 0;
  double write_conflicts = 0;

  void scale(double factor);
};

/// Collects what threads access one after the other, and counts it as their warps would request it: the nth visits of
/// a warp's threads to one instruction are one request.
class AccessLog {
 public:
  struct Access {
    int32_t site;
    int16_t thread;
    int8_t bytes;
    bool is_shared;
    bool is_write;
    uint64_t address;
    int32_t visit = 0;
  };

  void add(const Access& access) { accesses_.push_back(access); }

  /// Wherever the threads meet, which is at a barrier and at the block's end.
  void count(WarpCounts& counts);

 private:
  std::vector<Access> accesses_;
};

}  // namespace weft::gpu
