#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace weft {

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// An operator as its framework spells it.
struct OperatorCall {
  std::string op;
  std::vector<Tensor> inputs;  ///< an optional input may be left off the end, or be undefined
  Attributes attrs = {};
  Layout layout = Layout::channels_first;
  int outputs = 1;
  std::string name = "y";  ///< of the result, and the start of the names of its other stages
};

struct OperatorResult {
  std::vector<Tensor> outputs;
  /// Arithmetic of the textbook algorithm, a multiply-add counting as two. A size variable counts as its
  /// `typical` or else its `most`; with neither, this is 0.
  double flops = 0;
};

/// Builds the operator. An unknown operator or attribute is a `DefinitionError` that lists the known ones.
OperatorResult call_operator(const OperatorCall& call);

/// The operators that `call_operator` knows.
std::vector<std::string> operator_names();

}  // namespace weft
