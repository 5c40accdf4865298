#include <weft/interop/onnx/quantized.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft::importer {
namespace {

bool is_among(std::string_view op, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, op) > 0;
}

/// Whether each element of the results is one of the first operand, wherever its value.
bool only_moves(std::string_view op) {
  return is_among(op, {"DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
                       "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"});
}

/// Integers of fewer than 8 bits are held in 8, so an operator that wrapped or saturated would do so in the wrong
/// place.
void check_bits(const Node& n) {
  const std::string& op = n.file.op;
  if (is_among(op, {"DequantizeLinear", "QuantizeLinear", "com.microsoft.DequantizeLinear",
                    "com.microsoft.GatherBlockQuantized", "com.microsoft.QuantizeLinear"}))
    return;
  for (size_t i = only_moves(op) || is_among(op, {"Cast", "CastLike", "Shape", "Size"}) ? 1 : 0; i < n.operands.size();
       ++i) {
    if (n.operands[i].bits != 0)
      fail<DefinitionError>("input {} of {}-bit integers is not supported", i, n.operands[i].bits);
  }
}

/// The node's results with `x` as its first operand.
std::vector<Tensor> applied_to(const Converter& converter, Node n, const Tensor& x, std::string_view suffix) {
  n.operands[0] = {x, n.operands[0].fixed};
  n.name += suffix;
  return converter.convert(n).tensors;
}

/// The results of an operator that commutes with dequantization, or none.
std::vector<Quantized> commuted(const Converter& converter, const Node& n) {
  const std::string& op = n.file.op;
  Quantized q = n.operands[0].quantized;
  const bool keeps_order =
      !q.known_scales.empty() && std::ranges::all_of(q.known_scales, [](double s) { return s > 0; });
  if (op == "Relu" && keeps_order) {
    q.integers = compute(n.name + ".integers", q.integers.shape(), [&](const Indices& at) {
      return max(q.integers(at), q.zero_point.defined() ? broadcast_element(q.zero_point, at) : 0);
    });
    return {q};
  }
  const bool picks = keeps_order && n.output_count == 1 && is_among(op, {"GlobalMaxPool", "MaxPool"});
  if (q.is_per_tensor() ? !only_moves(op) && !picks : !is_among(op, {"Identity", "Transpose"})) return {};
  if (q.scale.rank() > 0) q.scale = applied_to(converter, n, q.scale, ".scale")[0];
  if (q.zero_point.defined() && q.zero_point.rank() > 0)
    q.zero_point = applied_to(converter, n, q.zero_point, ".zero")[0];
  std::vector<Quantized> results;
  for (const Tensor& integers : applied_to(converter, n, q.integers, ".integers")) {
    results.push_back(q);
    results.back().integers = integers;
  }
  return results;
}

}  // namespace

const Converter* converter_for(std::string_view op) {
  static const auto converters = [] {
    std::map<std::string_view, Converter> all;
    all.emplace("If", Converter{"If", 1, {"else_branch", "then_branch"}, nullptr});
    for (const auto family : {attention_converters, elementwise_converters, fused_converters, indexing_converters,
                              layer_converters, loss_converters, normalization_converters, quantization_converters,
                              rearranging_converters, reduction_converters, resize_converters, sampling_converters,
                              scan_converters, scatter_converters, shape_converters, signal_converters}) {
      for (const Converter& converter : family()) all.emplace(converter.op, converter);
    }
    return all;
  }();
  const auto found = converters.find(op);
  return found == converters.end() ? nullptr : &found->second;
}

const std::vector<FileNode>& chosen_branch(const Node& n) {
  // The released formulas might choose the other branch, and no release has stored anything for either.
  if (n.edition.is_released) fail<DefinitionError>("the operator is not supported");
  check_type("the condition", n.input(0), boolean);
  const std::string name = n.known_integer(0) != 0 ? "then_branch" : "else_branch";
  if (!n.file.branches.contains(name)) fail<DefinitionError>("attribute '{}' is missing", name);
  return n.file.branches.at(name);
}

std::vector<Value> convert_values(const Converter& converter, Node& n) {
  check_bits(n);
  const Outputs outputs = converter.convert(n);
  std::vector<Value> values;
  for (const Tensor& tensor : outputs.tensors) {
    values.push_back({.tensor = tensor, .quantized = outputs.quantized});
    values.back().bits = only_moves(n.file.op) ? n.operands[0].bits : outputs.bits;
  }
  if (!n.given(0) || !n.operands[0].quantized.integers.defined()) return values;
  if (const auto product = integer_product(n, values[0].tensor)) {
    n.refold = {};
    return {*product};
  }
  for (size_t i = 0; const Quantized& q : commuted(converter, n)) {
    Value& value = values[i++];
    if (value.tensor == n.input(0)) {
      value.quantized = q;
    } else {
      value = dequantized(value.tensor.name(), q, value.tensor.type());
    }
  }
  return values;
}

Value apply_operator(Node& n, const std::string& op, const std::string& name, std::vector<Value> operands,
                     Attributes attributes) {
  const Converter& converter = *converter_for(op);
  FileNode file{.op = op, .attributes = std::move(attributes)};
  for (const std::string_view known : converter.attributes) {
    const std::string attribute(known.substr(0, known.find('=')));
    if (n.has(attribute)) file.attributes.try_emplace(attribute, *n.find(attribute));
  }
  Node inner{AttributeReader(file.attributes), file, name, n.opset, std::move(operands), 1, n.known, n.edition};
  const Value result = convert_values(converter, inner)[0];
  n.flops += inner.flops;
  return result;
}

}  // namespace weft::importer
