#pragma once

#include <weft/compiler/executable.h>
#include <weft/compiler/origin.h>

#include <list>
#include <mutex>

namespace weft {

/// Lets a program that was compiled for dense buffers take strided ones. It compiles `PitchedCalls` for those whose
/// rows have a pitch, and *stages* the others: the code works on a dense copy. Many threads may use it at once.
class Views {
 public:
  /// The origin must outlive it.
  Views(const Origin& origin, Target target, bool perf_map)
      : origin_(&origin), target_(std::move(target)), perf_map_(perf_map) {}

  /// Chooses the code for the workspace's buffers, and copies the inputs that are staged.
  void prepare(Workspace& workspace, const ThreadPool& pool) const;

  /// Copies the staged outputs to their buffers.
  static void finish(const Workspace& workspace, const ThreadPool& pool);

 private:
  struct Variant {
    std::vector<int> wanted;  ///< as `lower_pitched` takes it
    PitchedCode code;
  };

  /// Null if there is none, and no room for another.
  const PitchedCode* code_for(std::span<const Passed> buffers) const;

  const Origin* origin_;
  Target target_;
  bool perf_map_;
  mutable std::mutex mutex_;
  mutable std::list<Variant> variants_;
};

}  // namespace weft
