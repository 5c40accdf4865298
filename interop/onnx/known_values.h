#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft::importer {

/// Whether the tensor is a short list that depends on no input's elements, as what is computed from shapes is.
bool is_size_arithmetic(const Tensor& tensor);

/// The data behind parameters, and behind the inputs that the user gave, from which shapes can be worked out.
class KnownValues {
 public:
  void add(const Tensor& input, const Buffer& value);
  const Buffer& of(const Tensor& input) const { return values_.at(input.operator->()).second; }

  /// A parameter with this value; a scalar becomes a constant instead, so that it folds into the code.
  Tensor weights(const std::string& name, const Buffer& value);

  /// Computes `tensor` now, for a node whose shape it decides. An input without a value is an error that names it.
  Buffer shape_operand(const Tensor& tensor);

  /// The same where the elements may be expressions of ranged dimensions.
  std::vector<Expr> symbolic_operand(const Tensor& tensor);

  const std::vector<Tensor>& shape_operands() const { return shape_operands_; }

  /// A table in place of a small tensor that depends on tables alone, or on sizes that leave it constant, and any other
  /// tensor as it is.
  Tensor folded(const Tensor& tensor) const;

 private:
  Buffer evaluate(const Tensor& tensor) const;
  std::vector<Expr> elements(const Tensor& tensor) const;

  std::vector<Tensor> shape_operands_;
  std::unordered_map<const Definition*, std::pair<Tensor, Buffer>> values_;
};

}  // namespace weft::importer
