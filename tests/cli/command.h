#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "support/process.h"
#include "support/temporary_directory.h"

namespace weft::testing {

/// Runs the built command as a user would.
class Command : public ::testing::Test {
 protected:
  static Outcome weft(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), WEFT_COMMAND);
    return run_program(arguments);
  }

  TemporaryDirectory folder;
};

}  // namespace weft::testing
