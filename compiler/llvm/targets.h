#pragma once

#include <weft/runtime/target.h>

#include <string>
#include <vector>

namespace weft {

/// The features that code for the target may use: those of `cpu_features.h` that its CPU has. A CPU that LLVM doesn't
/// know is an error.
std::vector<std::string> features_of(const Target& target);

/// Those that an AArch64 machine has, by Linux's AT_HWCAP and AT_HWCAP2.
std::vector<std::string> features_in_hwcaps(uint64_t first, uint64_t second);

/// The CPU and the list of features from which LLVM selects instructions for the target.
struct InstructionSet {
  std::string cpu;
  std::string features;
};

InstructionSet instruction_set_of(const Target& target);

/// Those that code for `target` may use and this machine lacks; or the architecture, if that differs.
std::vector<std::string> features_missing_on_host(const Target& target);

/// An error that says what this machine lacks, unless it can run code for the target.
void require_runnable(const Target& target);

}  // namespace weft
