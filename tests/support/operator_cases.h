#pragma once

#include <weft/ops/registry.h>
#include <weft/ops/workload.h>
#include <weft/runtime/buffer.h>

#include <gtest/gtest.h>
#include <support/values.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::testing {

/// A workload line with its answer.
struct OperatorCase {
  WorkloadLine line;
  std::optional<std::string> error;  ///< a word of the message, if the line must be refused
  std::vector<Buffer> inputs;
  std::vector<Buffer> expected;  ///< as float64

  ::testing::AssertionResult is_answered_by(const std::vector<Buffer>& outputs) const;
};

/// The lines of a file in tests/ops/cases.
std::vector<OperatorCase> read_operator_cases(const std::string& file);

/// A valid call of `op` with small, awkward sizes, and data on which its sums are exact.
struct RandomOperator {
  OperatorCall call;
  std::vector<Tensor> outputs;
  std::vector<Buffer> data;
};

RandomOperator random_operator(const std::string& op, uint64_t seed);

/// Differs between operators, and moves with --gtest_random_seed.
uint64_t first_seed(const std::string& op);

}  // namespace weft::testing
