#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <vector>

namespace weft {

/// Computes `outputs` by walking their definitions as written, checking every read. `buffers[i]` holds `inputs[i]`.
std::vector<Buffer> interpret(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                              const std::vector<Buffer>& buffers);

}  // namespace weft
