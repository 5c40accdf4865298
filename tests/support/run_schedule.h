#pragma once

#include <weft/compiler/kernel.h>

#include <gtest/gtest.h>
#include <support/values.h>

#include <vector>

namespace weft::testing {

/// The host and, on x86-64, the baseline with its narrow vectors and lack of masks.
std::vector<Target> test_targets();

/// The first output's elements. The kernel runs with every buffer against a guard page, on each side and for each of
/// `test_targets()`, and the test fails unless all outputs equal the interpreter's.
Values run_checked(const Schedule& schedule, const std::vector<Tensor>& inputs, const std::vector<Buffer>& buffers);

/// The same on `small_integers`.
Values run_checked(const Schedule& schedule, const std::vector<Tensor>& inputs = {});

}  // namespace weft::testing
