#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <fuzz/recipe.h>

#include <vector>

namespace weft::fuzz {

struct Program {
  std::vector<Tensor> outputs;
  std::vector<Tensor> inputs;
  std::vector<Buffer> buffers;  ///< one for each input
  bool has_bad_index = false;   ///< in its data; otherwise all reads are in range
};

///  `large` gives it extents at which tiling pays.
Program random_program(const Recipe& recipe, Choices& setup, bool large);

}  // namespace weft::fuzz
