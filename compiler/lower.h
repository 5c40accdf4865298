#pragma once

#include <weft/runtime/target.h>
#include <weft/schedules/schedule.h>

#include <string>
#include <vector>

namespace weft {

struct LowerOptions {
  Target target = Target::host();
  /// One of `pass_names()` or of a GPU's passes, or "llvm" or "asm". By default: the loop nests as scheduled.
  std::string after = "loops";
};

/// The program as text, as it stands after a pass.
std::string lower(const Schedule& schedule, const LowerOptions& options = {});

/// The lowering passes, in order.
std::vector<std::string> pass_names();

}  // namespace weft
