#pragma once

#include <weft/interop/onnx.h>
#include <weft/interop/onnx/model_file.h>
#include <weft/ir/traverse.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weft::importer {

/// "float32 [batch, 3]", as far as it is stated.
std::string declaration(const FileValue& value);

/// Whether a value of this type and shape is as declared. A symbolic dimension may be anything.
bool agrees(const FileValue& declared, DType type, const Shape& shape);

/// What the symbolic dimensions of a model's inputs stand for: each a number, or a size variable if it has a range.
class Dimensions {
 public:
  /// Checks the options' dimensions, ranges and inputs against the model and each other.
  Dimensions(const std::vector<FileValue>& inputs, const OnnxOptions& options);

  bool has_ranges() const { return has_ranges_; }

  /// `given` may be null.
  Shape shape_of(const FileValue& input, const Buffer* given) const;

  /// A layer's work at the sizes of the given inputs, over its work at the sizes at which `volume` counts.
  double share_of_work(const OnnxLayer& layer) const;

 private:
  /// From the axes whose names are sums, or from the others.
  void learn(const FileValue& input, const Buffer& given, bool sums);

  /// The value of a name such as "past + 2*n + 1", if those of its parts are known.
  std::optional<Expr> value_of_sum(const std::string& name) const;

  std::map<std::string, Expr> extents_;
  ExprMap<Expr> given_sizes_;
  bool has_ranges_ = false;
};

/// What to add to the error of a node with these operands, if ranges may be its cause.
std::string advice_on_ranges(const std::vector<Tensor>& operands);

}  // namespace weft::importer
