#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace weft::gpu {

/// Who makes an access, and when. A *phase* lasts from one barrier to the next, and all blocks' phases count up from 1.
struct Visitor {
  uint16_t thread;
  uint32_t phase;
  uint32_t first_phase;  ///< of its block
};

/// Remembers who last used each element of a buffer, and so finds the accesses that nothing orders.
class RaceWatch {
 public:
  explicit RaceWatch(int64_t elements);

  /// Notes an access. If it races, says with what: "thread 3 wrote it with no barrier between". Shared memory starts
  /// afresh for each block.
  std::optional<std::string> visit(int64_t element, const Visitor& visitor, bool is_write, bool is_shared);

 private:
  struct Cell {
    uint32_t written, read;  ///< phases; 0 for never
    uint16_t writer, reader;
    bool is_read_by_several, is_read_by_other_block;
  };

  std::shared_ptr<void> cells_;
};

}  // namespace weft::gpu
