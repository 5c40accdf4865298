#pragma once

#include <weft/weft.h>

#include <gtest/gtest.h>

#include "support/engines.h"
#include "support/values.h"

namespace weft::testing {

/// Whether the emulator gives exactly what the interpreter does, by default on `small_integers`.
inline ::testing::AssertionResult is_right(const Schedule& schedule, const std::vector<Tensor>& inputs,
                                           std::vector<Buffer> buffers = {}) {
  while (buffers.size() < inputs.size()) buffers.push_back(small_integers(inputs[buffers.size()], buffers.size()));
  const std::vector<Buffer> results = compile(schedule, inputs, {.target = emulated_gpu()}).run(buffers);
  const std::vector<Buffer> expected = interpret(schedule.outputs(), inputs, buffers);
  for (size_t i = 0; i < results.size(); ++i) {
    if (auto same = matches(results[i], expected[i]); !same) return same;
  }
  return ::testing::AssertionSuccess();
}

inline std::string ptx_of(const Schedule& schedule, const std::string& target = "sm_90") {
  return lower(schedule, {.target = target_named(target), .after = "asm"});
}

}  // namespace weft::testing
