#pragma once

#include <weft/runtime/target.h>
#include <weft/schedules/schedule.h>

#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weft {

struct ExplainOptions {
  std::optional<Target> target = {};  ///< by default, `schedule.target()`

  /// Size variables by name. Any other has its typical value, or else the one that automatic schedules plan for.
  std::map<std::string, int64_t> sizes = {};
};

/// What one call of a schedule's kernel does. docs/explain.md defines each count.
struct Explanation {
  struct Stage {
    std::string name;
    std::string root;  ///< the stage in whose loops it is computed, which may be itself
    bool is_root = false;
    bool at_bind = false;  ///< it runs once, in `Kernel::bind`, and not in a call

    double elements = 0;  ///< of its shape
    double needed = 0;    ///< of those, at most how many the outputs depend on
    double computed = 0;

    double work = 0;             ///< elements computed, or for a reduction, terms
    double in_vectors = 0;       ///< the share of the work
    double in_full_vectors = 0;  ///< likewise, where all lanes of the target's vectors are in use

    double instructions = 0;
    double gathered = 0;    ///< elements that vector code loads or stores one at a time
    double scalarized = 0;  ///< lanes of vector operations that are computed one at a time

    // Of the root's loops:
    double tasks = 0;  ///< iterations of parallel loops
    double busy = 0;   ///< the share of the threads' time in which they have work

    int64_t scratch_bytes = 0;  ///< inside another stage's loop: for each thread
    double code_size = 0;       ///< instructions written

    double seconds = 0;  ///< predicted by the target's machine model
    std::string limit;   ///< what takes most of that time: "arithmetic", "memory", ...
  };

  std::vector<Stage> stages;          ///< by root, in the order in which those run
  std::vector<std::string> findings;  ///< what is likely to be slow and why, the costliest first

  std::map<std::string, int64_t> sizes;
  int threads = 1;
  bool sampled = false;  ///< a long, irregular loop was sampled, so the counts are estimates

  double instructions = 0;
  double busy = 0;
  int64_t scratch_bytes = 0;  ///< as `Kernel::scratch_bytes`, on `threads` threads
  int64_t packed_bytes = 0;
  double code_size = 0;  ///< code that equal stages share counts once
  double seconds = 0;

  /// One root stage on a GPU. The counts of accesses are the emulator's, over a few blocks.
  struct Launch {
    std::string name;
    bool at_bind = false;
    int64_t blocks = 0;
    int threads = 0;
    int64_t shared_bytes = 0;

    double sectors = 0;          ///< of 32 bytes of global memory, that the warps request
    double sector_use = 0;       ///< the share of their bytes that the threads read or write
    double shared_accesses = 0;  ///< of warps to shared memory
    double read_conflicts = 0;   ///< further turns that reads take, where threads want other words of one bank
    double write_conflicts = 0;
  };

  std::vector<Launch> launches = {};  ///< for a GPU, in the place of `stages`
};

/// Counts what the lowered program would do. Large extents take no longer. Nothing is compiled or run, but for a GPU,
/// where the emulator runs a few blocks.
Explanation explain(const Schedule& schedule, const ExplainOptions& options = {});

/// A table of the stages, the totals and the findings.
std::string to_string(const Explanation& explanation);
std::ostream& operator<<(std::ostream& out, const Explanation& explanation);

}  // namespace weft
