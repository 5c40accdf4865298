#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace weft {

/// The values that one call gives to size variables.
class Sizes {
 public:
  /// Takes each size variable from the first axis whose extent it is, then checks the count, types and shapes of
  /// `buffers`. Errors are `CallError`s that call the tensors `role`s. It allocates only for variables it has not seen.
  void match(std::span<const Tensor> tensors, std::span<const Buffer> buffers, std::string_view role);

  /// Only takes the values, from buffers that are as many as the tensors.
  void learn(std::span<const Tensor> tensors, std::span<const Buffer> buffers);

  /// Forgets the values, for another call.
  void clear() { values_.clear(); }

  /// An int64 expression of constants and size variables.
  int64_t evaluate(const Expr& expr) const;

  /// The tensor's shape. A negative extent or too many elements is a `CallError`.
  std::vector<int64_t> shape_of(const Tensor& tensor) const;

 private:
  std::vector<std::pair<const Node*, int64_t>> values_;
};

/// Checks that `inputs` are distinct placeholders or parameters, include all that `outputs` read, and determine every
/// size variable. Returns those variables.
std::vector<Expr> check_signature(std::span<const Tensor> outputs, std::span<const Tensor> inputs);

}  // namespace weft
