#pragma once

#include <string>
#include <vector>

namespace weft::testing {

struct Outcome {
  int status;  ///< negative for a signal
  std::string out;
  std::string err;
};

/// Runs a program, found through PATH, to its end.
Outcome run_program(std::vector<std::string> arguments);

}  // namespace weft::testing
