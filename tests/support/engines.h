#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>
#include <weft/runtime/target.h>

#include <gtest/gtest.h>

#include <cstdint>
#include <ostream>
#include <vector>

namespace weft::testing {

enum class Engine : uint8_t {
  interpreter,
  plain_loops,  ///< the JIT with an empty schedule
  automatic,    ///< the JIT with `auto_schedule`, inexact alternatives off
  emulator,     ///< the same for a GPU
};

inline constexpr Engine engines[] = {Engine::interpreter, Engine::plain_loops, Engine::automatic, Engine::emulator};

Target emulated_gpu();

std::ostream& operator<<(std::ostream& out, Engine engine);

std::vector<Buffer> run_on(Engine engine, const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                           const std::vector<Buffer>& buffers);

/// Whether the two have one type and shape, and their elements differ by `absolute + relative·|expected|` at most.
/// NaN matches NaN, and integers must be equal.
::testing::AssertionResult matches(const Buffer& actual, const Buffer& expected, double relative = 0,
                                   double absolute = 0);

}  // namespace weft::testing
