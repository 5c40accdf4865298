#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "support/temporary_directory.h"

namespace weft::testing {

struct Outcome {
  int status;  ///< negative for a signal
  std::string out;
  std::string err;
};

/// Runs the built command as a user would.
class Command : public ::testing::Test {
 protected:
  Outcome weft(std::vector<std::string> arguments) const;

  TemporaryDirectory folder;
};

}  // namespace weft::testing
