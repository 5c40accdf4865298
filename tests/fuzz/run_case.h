#pragma once

#include <fuzz/random_schedule.h>
#include <fuzz/recipe.h>

#include <cstdint>
#include <string>

namespace weft::fuzz {

struct Outcome {
  Coverage coverage;
  int64_t checked = 0;  ///< elements compared with the interpreter's
  int64_t elements = 0;
  bool confirmed = false;  ///< the verdict was "right", not "not checked"
  bool guarded_scratch = false;
  bool strided = false;   ///< some buffer was not dense
  bool in_place = false;  ///< an output was the buffer of an input
  int refused_updates = 0;
  bool too_large = false;  ///< a schedule by hand was refused, as it passes a GPU's limits
  bool shares_memory = false;
  bool shuffles = false;
  bool bad_index = false;  ///< the case ended, rightly, in an error
};

/// Compiles the recipe's program and schedule, runs the kernel between guard pages and compares it with the
/// interpreter. A fault throws, crashes or hangs.
Outcome run_case(const Recipe& recipe);

/// Prints the case as the body of a C++ function, piece by piece, in case that making the next one crashes.
void print_case(const Recipe& recipe);

}  // namespace weft::fuzz
