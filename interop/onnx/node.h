#pragma once

#include <weft/interop/onnx/extents.h>
#include <weft/interop/onnx/known_values.h>
#include <weft/interop/onnx/model_file.h>
#include <weft/ops/attribute_reader.h>

#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

namespace weft::importer {

/// Builds a layer anew with `(y - mean)·scale + shift`, each given by output channel, folded into its weights.
using Refold = std::function<Tensor(const Tensor& mean, const Tensor& scale, const Tensor& shift)>;

/// Integers that stand for the floats `(integers - zero_point)·scale`. The other two broadcast to the integers.
struct Quantized {
  Tensor integers = {};
  Tensor scale = {};
  Tensor zero_point = {};                 ///< undefined if it is 0
  std::vector<double> known_scales = {};  ///< one, or those along one axis, if the model stores them

  bool is_per_tensor() const { return scale.rank() == 0 && (!zero_point.defined() || zero_point.rank() == 0); }
};

/// What a name in the graph stands for.
struct Value {
  Tensor tensor;
  bool fixed = false;        ///< it depends on no input of the model
  Refold refold = {};        ///< set only if a single node reads the value
  Quantized quantized = {};  ///< set if the tensor holds dequantized integers
  int bits = 0;              ///< of integers that are narrower in the model than the 8 bits that they have here
};

/// Which formulas an import builds: today's, or those of release 0.1, whose hash is the key of the logs that it wrote.
struct Edition {
  bool is_released = false;
  bool differs = false;  ///< from the released one, in some node so far
};

/// A node on its way to becoming tensors.
struct Node : AttributeReader {
  const FileNode& file;
  std::string name;
  int64_t opset;
  std::vector<Value> operands;  ///< with undefined tensors for those left out
  size_t output_count;
  KnownValues& known;
  Edition& edition;

  // What a converter may report besides its tensors.
  double flops = 0;
  Refold refold = {};

  /// A converter asks this where the released formula gives a wrong result, and builds that one if the answer is no.
  /// The corrected formula must have the same stages and axes, and read tensors in the same order.
  /// Asking also records, in the import's `edition`, that the model's formulas differ from the released ones.
  bool corrects() const {
    if (edition.is_released) return false;
    edition.differs = true;
    return true;
  }

  bool given(size_t i) const { return i < operands.size() && operands[i].tensor.defined(); }
  const Tensor& input(size_t i) const;
  std::vector<Tensor> inputs() const;

  /// The element type that an attribute names.
  DType type_attribute(std::string_view attribute, std::optional<DType> fallback = {}) const;

  /// An operand of one element.
  Expr scalar(size_t i) const;

  /// An operand's elements, which must be known before compiling. Empty if it is left out.
  std::vector<int64_t> known_integers(size_t i) const;
  std::vector<double> known_reals(size_t i) const;

  /// An operand's integers, which may be expressions of ranged dimensions. Empty if it is left out.
  Shape known_extents(size_t i) const;

  /// The same for an operand of one element.
  int64_t known_integer(size_t i) const {
    scalar(i);
    return known_integers(i)[0];
  }

  /// A list that older opsets give as an attribute and newer ones as an operand.
  std::vector<int64_t> list(std::string_view attribute, size_t i) const {
    return has(attribute) ? integers(attribute) : known_integers(i);
  }
  Shape list_of_extents(std::string_view attribute, size_t i) const;
};

struct Outputs {
  Outputs(const Tensor& only) : tensors{only} {}
  Outputs(std::vector<Tensor> all) : tensors(std::move(all)) {}

  std::vector<Tensor> tensors;
  Quantized quantized;  ///< as in `Value`
  int bits = 0;
};

struct Converter {
  static constexpr size_t any = std::numeric_limits<size_t>::max();

  std::string_view op;
  size_t most_inputs;
  /// Those that it knows. "mode=a|b" also names the values that it supports.
  std::vector<std::string_view> attributes;
  Outputs (*convert)(Node&);
};

/// Null if the operator is not supported.
const Converter* converter_for(std::string_view op);

/// Converts a node, working on the integers behind its operands where that gives the same.
std::vector<Value> convert_values(const Converter& converter, Node& n);

/// The first result of another operator. It gets `attributes`, and those others of the node's that it knows.
Value apply_operator(Node& n, const std::string& op, const std::string& name, std::vector<Value> operands,
                     Attributes attributes = {});

/// The nodes that take the place of an If, whose condition must be known.
const std::vector<FileNode>& chosen_branch(const Node& n);

std::vector<Converter> attention_converters();
std::vector<Converter> elementwise_converters();
std::vector<Converter> fused_converters();
std::vector<Converter> indexing_converters();
std::vector<Converter> layer_converters();
std::vector<Converter> loss_converters();
std::vector<Converter> normalization_converters();
std::vector<Converter> quantization_converters();
std::vector<Converter> rearranging_converters();
std::vector<Converter> reduction_converters();
std::vector<Converter> resize_converters();
std::vector<Converter> sampling_converters();
std::vector<Converter> scan_converters();
std::vector<Converter> scatter_converters();
std::vector<Converter> shape_converters();
std::vector<Converter> signal_converters();

using Indices = std::vector<Expr>;

/// `axis` counted from the front. Negative axes count from the back.
size_t axis_in(int64_t axis, int64_t rank);

/// The same for several, which must differ.
std::vector<size_t> axes_in(const std::vector<int64_t>& axes, int64_t rank);

/// An index that the model supplies: negative ones count from the end.
Expr index_within(const Expr& extent, const Expr& given);

/// `formula` of the elements of `operands`, broadcast against each other.
Tensor elementwise(const std::string& name, const std::vector<Tensor>& operands,
                   const std::function<Expr(const std::vector<Expr>&)>& formula);

/// The same elements, in row-major order, under a shape of the same size.
Tensor reshaped(const std::string& name, const Tensor& x, const Shape& shape);

/// Refuses a tensor of another shape, calling it `role`.
void check_shape(std::string_view role, const Tensor& tensor, const Shape& shape);

/// The same for one that does not broadcast to `shape`.
void check_broadcast(std::string_view role, const Tensor& tensor, const Shape& shape);

}  // namespace weft::importer
