#include <weft/interop/onnx/layers.h>
#include <weft/interop/onnx/quantized.h>
#include <weft/ir/definition.h>
#include <weft/ir/reduction.h>
#include <weft/ops/matmul.h>
#include <weft/ops/operands.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

// Operators that take or give quantized integers.

namespace weft::importer {
namespace {

using Elements = const std::vector<Expr>&;

constexpr size_t absent = Converter::any;

Granularity granularity_of(const Node& n) { return {n.integer("axis", 1), n.integer("block_size", 0)}; }

/// Operand `i`, checked to hold integers of at most `bytes` and of the type of their zero point.
const Tensor& integer_operand(const Node& n, size_t i, size_t zero_point, int bytes = 1) {
  const Tensor& x = n.input(i);
  if (!is_integer(x.type()) || byte_size(x.type()) > bytes || x.type() == u32) {
    fail<DefinitionError>("input {} must hold quantized integers, not {}", i, name_of(x.type()));
  }
  if (n.given(zero_point)) check_type("the zero point", n.input(zero_point), x.type());
  return x;
}

Outputs convert_dequantize(Node& n) {
  const Quantized q = quantized_by(n, integer_operand(n, 0, 2, 4), 1, 2, granularity_of(n));
  const DType type = n.type_attribute("output_dtype", n.input(1).type());
  if (!is_float(type)) fail<DefinitionError>("output_dtype must be a float type, not {}", name_of(type));
  Outputs result = dequantized(n.name, q, type).tensor;
  result.quantized = q;
  return result;
}

/// `x` on the scale and zero point that are the operands `scale` and the one after it.
Tensor quantize_by(const Node& n, const Value& x, size_t scale, DType type, int bits = 0,
                   Granularity granularity = {}) {
  check_float("the scale", n.input(scale));
  if (n.given(scale + 1)) check_type("the zero point", n.input(scale + 1), type);
  if (!is_integer(type) || byte_size(type) > 2) fail<DefinitionError>("it can't quantize to {}", name_of(type));
  return quantize(n.name, x, quantized_by(n, x.tensor, scale, scale + 1, granularity), type, bits);
}

Outputs convert_quantize(Node& n) {
  check_numeric("the input", n.input(0));
  DType type = n.given(2) ? n.input(2).type() : u8;
  int bits = n.given(2) ? n.operands[2].bits : 0;
  if (const auto packed = packed_type(n.integer("output_dtype", 0))) {
    type = packed->is_signed ? i8 : u8;
    bits = packed->bits;
  }
  type = n.type_attribute("output_dtype", type);
  Outputs result = quantize_by(n, n.operands[0], 1, type, bits, granularity_of(n));
  result.bits = bits;
  return result;
}

/// To uint8, over the input's range and 0.
Quantized dynamically_quantized(const std::string& name, const Tensor& x) {
  check_type("the input", x, f32);
  const Reducer extremes{"range", {0.0F, 0.0F}, [](const Reducer::Tuple& a, const Reducer::Tuple& b) {
                           return Reducer::Tuple{min(a[0], b[0]), max(a[1], b[1])};
                         }};
  const std::vector<Tensor> range = compute_tuple(name + ".range", {}, [&](const Indices&) {
    const std::vector<Axis> axes = reduce_axes(x.shape());
    const Expr element = x(Indices(axes.begin(), axes.end()));
    return reduce(extremes, {min(element, 0), max(element, 0)}, axes);
  });
  Quantized q;
  q.scale =
      elementwise(name + ".scale", range, [](Elements e) { return select(e[0] == e[1], 1, (e[1] - e[0]) / 255); });
  q.zero_point =
      elementwise(name + ".zero", {range[0], q.scale}, [](Elements e) { return cast(u8, round(-e[0] / e[1])); });
  q.integers = quantize(name, {x}, q, u8);
  return q;
}

Outputs convert_dynamic_quantize(Node& n) {
  const Quantized q = dynamically_quantized(n.name, n.input(0));
  return std::vector{q.integers, q.scale, q.zero_point};
}

/// A vector of zero points or scales has one for each row of the first matrix, or each column of the second.
constexpr Granularity by_row = {-2}, by_column = {-1};

Outputs convert_matmul_integer(Node& n) {
  const Tensor y = integer_matmul(n.name, quantized_by(n, integer_operand(n, 0, 2), absent, 2, by_row),
                                  quantized_by(n, integer_operand(n, 1, 3), absent, 3, by_column));
  n.flops = 2 * volume(y.shape()) * volume({n.input(0).shape().back()});
  return y;
}

/// The floats that operand `i` stands for, whose scale and zero point follow it.
Value dequantized_operand(const Node& n, size_t i, Granularity granularity = {}) {
  check_float("the scale", n.input(i + 1));
  const Quantized q = quantized_by(n, integer_operand(n, i, i + 2), i + 1, i + 2, granularity);
  return dequantized(fmt::format("{}.input{}", n.name, i), q, f32);
}

/// The int32 operand `i`, whose scale is the product of the two others' and `factor`.
Value bias_operand(const Node& n, size_t i, const Quantized& x, const Quantized& w, double factor = 1) {
  if (!n.given(i)) return {};
  check_type("the bias", n.input(i), i32);
  const Tensor by_channel = reshaped(n.name + ".scales", w.scale, {element_count(w.scale.shape())});
  Quantized q{n.input(i)};
  q.scale = elementwise(n.name + ".bias.scale", {x.scale, w.scale.rank() == 0 ? w.scale : by_channel},
                        [&](Elements e) { return cast(f32, e[0]) * cast(f32, e[1]) * factor; });
  if (x.scale.rank() > 0 || (q.scale.rank() > 0 && (q.integers.rank() == 0 ||
                                                    !same_extent(q.integers.shape().back(), by_channel.shape()[0])))) {
    fail<DefinitionError>("the bias of shape {} does not fit the scales", describe(q.integers.shape()));
  }
  for (size_t k = 0; !x.known_scales.empty() && k < w.known_scales.size(); ++k) {
    q.known_scales.push_back(x.known_scales[0] * w.known_scales[k] * factor);
  }
  return dequantized(n.name + ".bias", q, f32);
}

/// `op` of floats, quantized by the operand `scale` and the one after it.
Outputs requantized(Node& n, const std::string& op, std::vector<Value> operands, size_t scale) {
  const DType type = n.given(scale + 1) ? n.input(scale + 1).type() : operands.at(0).quantized.integers.type();
  return quantize_by(n, apply_operator(n, op, n.name + ".floats", std::move(operands)), scale, type);
}

Outputs convert_qlinear_conv(Node& n) {
  const Value x = dequantized_operand(n, 0), w = dequantized_operand(n, 3, {0});
  return requantized(n, "Conv", {x, w, bias_operand(n, 8, x.quantized, w.quantized)}, 6);
}

Outputs convert_qlinear_matmul(Node& n) {
  return requantized(n, "MatMul", {dequantized_operand(n, 0, by_row), dequantized_operand(n, 3, by_column)}, 6);
}

Outputs convert_qgemm(Node& n) {
  const Value a = dequantized_operand(n, 0), b = dequantized_operand(n, 3, {transposes(n, "transB") ? 0 : 1});
  const std::vector operands = {a, b, bias_operand(n, 6, a.quantized, b.quantized, n.real("alpha", 1))};
  return n.given(7) ? requantized(n, "Gemm", operands, 7) : apply_operator(n, "Gemm", n.name, operands).tensor;
}

/// "com.microsoft.QLinearAdd" is Add of operands that come in threes, followed by the result's scale and zero point.
template <size_t Count>
Outputs convert_qlinear(Node& n) {
  std::vector<Value> operands;
  for (size_t i = 0; i < Count; ++i) operands.push_back(dequantized_operand(n, 3 * i));
  return requantized(n, n.file.op.substr(std::string_view("com.microsoft.QLinear").size()), operands, 3 * Count);
}

Outputs convert_qlinear_softmax(Node& n) {
  n.opset = n.integer("opset", n.opset);
  return convert_qlinear<1>(n);
}

Outputs convert_qlinear_concat(Node& n) {
  std::vector operands = {dequantized_operand(n, 2)};
  for (size_t i = 5; i < n.operands.size(); i += 3) operands.push_back(dequantized_operand(n, i));
  return requantized(n, "Concat", operands, 0);
}

/// An element of a tensor whose bytes each hold several, of so many `bits`, along the last axis.
Expr packed_element(const Tensor& bytes, Indices at, int bits) {
  if (bits == 8) return bytes(at);
  const Expr position = std::exchange(at.back(), at.back() / (8 / bits));
  return bit_field(bytes(at), position, bits, false);
}

/// Gather from a table that is quantized in blocks. Only the elements that are picked become floats.
Outputs convert_gather_block_quantized(Node& n) {
  const Tensor &table = integer_operand(n, 0, 3), &indices = n.input(1), &scales = n.input(2);
  const bool holds_bytes = n.operands[0].bits == 0;
  if (holds_bytes) check_type("the table", table, u8);
  check_float("the scales", scales);
  const int bits = holds_bytes ? static_cast<int>(n.integer("bits", 4)) : 8, per_byte = 8 / bits;
  const auto axis = static_cast<ptrdiff_t>(axis_in(n.integer("gather_axis", 0), table.rank()));
  const size_t along = axis_in(n.integer("quantize_axis", 1), table.rank());
  const int64_t block = n.integer("block_size", 128);
  check_range("block_size", {block}, 1);

  Shape shape = table.shape();
  shape.back() = count_of({shape.back(), per_byte});
  Shape blocks = shape;
  blocks[along] = (shape[along] + (block - 1)) / block;
  check_shape("the scales", scales, blocks);
  blocks.back() = (blocks.back() + (per_byte - 1)) / per_byte;
  if (n.given(3)) check_shape("the zero points", n.input(3), blocks);
  const Expr rows = shape[axis];
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return compute(n.name, shape, [&](Indices at) {
    const auto first = at.begin() + axis;
    const Expr row = index_within(rows, indices(Indices(first, first + indices.rank())));
    at.insert(at.erase(first, first + indices.rank()), row);
    const Expr integer = cast(f32, packed_element(table, at, bits));
    at[along] = at[along] / block;
    const Expr zero = n.given(3) ? packed_element(n.input(3), at, bits) : Expr(holds_bytes ? 1 << (bits - 1) : 0);
    return cast(scales.type(), (integer - tidy(cast(f32, zero))) * cast(f32, scales(at)));
  });
}

/// Floats times a matrix [K, N] whose columns are stored packed, in blocks that each have a scale and a zero point.
Outputs convert_matmul_n_bits(Node& n) {
  const int64_t rows = n.integer("K", 0), columns = n.integer("N", 0), block = n.integer("block_size", 0);
  check_range("K, N and block_size", {rows, columns, block / 8}, 1);
  if (n.given(4)) fail<DefinitionError>("g_idx is not supported");
  check_float("the input", n.input(0));
  check_type("the weights", n.input(1), u8);
  const int bits = static_cast<int>(n.integer("bits", 4));
  const int64_t per_byte = 8 / bits, blocks = (rows + block - 1) / block;
  const auto matrix = [&](size_t i, const Expr& width) {
    return reshaped(fmt::format("{}.input{}", n.name, i), n.input(i), {columns, width});
  };
  const Tensor bytes = matrix(1, checked_count({blocks, block / per_byte})), scales = matrix(2, blocks);
  const bool zeros_are_packed = n.given(3) && n.input(3).type() == u8;
  const Tensor zeros =
      n.given(3) ? matrix(3, zeros_are_packed ? (blocks + per_byte - 1) / per_byte : blocks) : Tensor();
  const Tensor weights = compute(n.name + ".weights", {rows, columns}, [&](const Expr& k, const Expr& j) {
    Expr zero = 1 << (bits - 1);
    if (zeros.defined())
      zero = cast(f32, zeros_are_packed ? packed_element(zeros, {j, k / block}, bits) : zeros(j, k / block));
    return cast(n.input(0).type(),
                (cast(f32, packed_element(bytes, {j, k}, bits)) - zero) * cast(f32, scales(j, k / block)));
  });
  const Value y = apply_operator(n, "MatMul", n.given(5) ? n.name + ".sum" : n.name, {n.operands[0], {weights, true}});
  return n.given(5) ? apply_operator(n, "Add", n.name, {y, n.operands[5]}).tensor : y.tensor;
}

}  // namespace

std::vector<Converter> quantization_converters() {
  std::vector<std::string_view> pool = attribute_names("AveragePool");
  pool.emplace_back("channels_last=0");
  // `saturate` concerns only the 8-bit floats. The division is in float32, whatever `precision` says.
  return {
      {"DequantizeLinear", 3, {"axis", "block_size", "output_dtype"}, convert_dequantize},
      {"DynamicQuantizeLinear", 1, {}, convert_dynamic_quantize},
      {"MatMulInteger", 4, {}, convert_matmul_integer},
      {"QLinearConv", 9, attribute_names("Conv"), convert_qlinear_conv},
      {"QLinearMatMul", 8, {}, convert_qlinear_matmul},
      {"QuantizeLinear", 3, {"axis", "block_size", "output_dtype", "precision", "saturate"}, convert_quantize},

      {"com.microsoft.DequantizeLinear", 3, {"axis"}, convert_dequantize},
      {"com.microsoft.GatherBlockQuantized",
       4,
       {"bits=2|4|8", "block_size", "gather_axis", "quantize_axis"},
       convert_gather_block_quantized},
      {"com.microsoft.MatMulNBits",
       6,
       {"K", "N", "accuracy_level", "bits=2|4|8", "block_size", "weight_prepacked=0"},
       convert_matmul_n_bits},
      {"com.microsoft.QGemm", 9, {"alpha", "transA", "transB"}, convert_qgemm},
      {"com.microsoft.QLinearAdd", 8, {}, convert_qlinear<2>},
      {"com.microsoft.QLinearAveragePool", 5, pool, convert_qlinear<1>},
      {"com.microsoft.QLinearConcat", Converter::any, {"axis"}, convert_qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 5, {"channels_last=0"}, convert_qlinear<1>},
      {"com.microsoft.QLinearLeakyRelu", 5, {"alpha"}, convert_qlinear<1>},
      {"com.microsoft.QLinearMul", 8, {}, convert_qlinear<2>},
      {"com.microsoft.QLinearSigmoid", 5, {}, convert_qlinear<1>},
      {"com.microsoft.QLinearSoftmax", 5, {"axis", "opset"}, convert_qlinear_softmax},
      {"com.microsoft.QuantizeLinear", 3, {"axis"}, convert_quantize},
  };
}

}  // namespace weft::importer
