#include <weft/interop/onnx/layers.h>
#include <weft/interop/onnx/quantized.h>
#include <weft/ir/bounds.h>
#include <weft/ir/definition.h>
#include <weft/ir/fold.h>
#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>
#include <weft/ir/simplify.h>
#include <weft/ir/traverse.h>
#include <weft/ops/conv.h>
#include <weft/ops/formulas.h>
#include <weft/ops/matmul.h>
#include <weft/ops/operands.h>

#include <algorithm>
#include <cmath>

// Convolutions and matrix products of 8-bit integers, summed in int32 and scaled afterwards.

namespace weft::importer {
namespace {

/// `sums` with the formulas of its operands in their place, so that its terms read 8 bits.
Tensor with_operands_inlined(const Tensor& sums) {
  Formula formula = sums->formula;
  const Rewriter fold_scalars([](const Expr& node) {
    const auto* read = as<Read>(node);
    return read != nullptr && node->args.empty() ? broadcast_element(read->tensor, {}) : fold(node);
  });
  formula.rewrite(Rewriter([](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read == nullptr) return node;
    const Formula& operand = read->tensor->formula;
    ExprMap<Expr> indices;
    for (size_t i = 0; i < operand.axes.size(); ++i) indices[operand.axes[i]] = node->args[i];
    return substitute(operand.values[0], indices);
  }));
  formula.rewrite(Rewriter(fold_scalars));
  return define_stage(sums.name(), checked_formula(sums.name(), formula))[0];
}

bool is_8_bit(const Quantized& q) { return q.integers.defined() && byte_size(q.integers.type()) == 1; }

/// Whether the scale and the zero point vary along no axis but `axis`.
bool varies_only_along(const Quantized& q, int axis) {
  for (const Tensor& tensor : {q.scale, q.zero_point}) {
    for (int i = 0; tensor.defined() && i < tensor.rank(); ++i) {
      if (i != axis && tensor.shape()[i].as_integer() != 1) return false;
    }
  }
  return true;
}

/// Whether so many terms can't overflow an int32.
bool sums_fit(const Quantized& a, const Quantized& b, const Expr& terms) {
  const auto reach = [](const Quantized& q) { return q.integers.type() == i8 && !q.zero_point.defined() ? 128 : 255; };
  const Expr count = simplify(terms);
  return Facts().bounds(count).high <= std::numeric_limits<int32_t>::max() / (reach(a) * reach(b));
}

/// A scale or zero point that varies along one axis at most, with that axis followed by `trailing` of extent 1.
Tensor along_axis(const std::string& name, const Tensor& tensor, size_t trailing) {
  if (!tensor.defined() || tensor.rank() == 0) return tensor;
  Shape shape(trailing + 1, 1);
  shape[0] = element_count(tensor.shape());
  return reshaped(name, tensor, shape);
}

Tensor integer_conv(const Node& n, const Quantized& x, const Quantized& w) {
  ConvOptions options{.strides = n.integers("strides"),
                      .dilations = n.integers("dilations"),
                      .group = n.integer("group", 1),
                      .name = n.name + ".sum"};
  const Shape& shape = x.integers.shape();
  const Window window = window_of(n, {shape.begin() + 2, shape.end()}, kernel_of(w.integers));
  Shape before(2, 0), after(2, 0);
  bool is_padded = false;
  for (const WindowAxis& axis : window.axes) {
    before.push_back(axis.pad_begin);
    after.push_back(axis.pad_end);
    is_padded = is_padded || axis.pad_begin.as_integer() != 0 || axis.pad_end.as_integer() != 0;
  }
  const Expr fill = x.zero_point.defined() ? broadcast_element(x.zero_point, {}) : 0;
  return with_operands_inlined(conv_integer(is_padded ? pad(x.integers, before, after, fill) : x.integers, w.integers,
                                            x.zero_point, along_axis(n.name + ".zero", w.zero_point, 0), options));
}

Tensor integer_gemm(const Node& n, const Quantized& a, const Quantized& b, const Shape& shape) {
  return compute(n.name + ".sum", shape, [&](const Expr& i, const Expr& j) {
    const Axis k = reduce_axis("k", a.integers.shape()[transposes(n, "transA") ? 0 : 1]);
    return sum(centred(a, transposes(n, "transA") ? Indices{k, i} : Indices{i, k}) *
                   centred(b, transposes(n, "transB") ? Indices{j, k} : Indices{k, j}),
               {k});
  });
}

/// Whether the bias holds int32 on the scale of the sums, to float32's precision.
bool has_scale(const Quantized& bias, const std::vector<double>& scales) {
  return bias.integers.defined() && bias.integers.type() == i32 && !scales.empty() &&
         std::ranges::equal(bias.known_scales, scales,
                            [](double a, double b) { return std::abs(a - b) <= std::abs(b) * 0x1p-22; });
}

/// `sums` on the operands' scales, plus the node's bias. The result's channel axis is followed by `trailing` others.
Value scaled(const Node& n, const Tensor& sums, size_t trailing, DType type) {
  const Quantized &a = n.operands[0].quantized, &b = n.operands[1].quantized;
  const double alpha = n.real("alpha", 1), beta = n.real("beta", 1);
  const Tensor by_channel = along_axis(n.name + ".channels", b.scale, trailing);
  Shape shape = by_channel.shape();
  if (!shape.empty()) shape.insert(shape.begin(), sums.rank() - shape.size(), 1);
  Quantized q{sums, n.known.folded(compute(n.name + ".scale", shape, [&](const Indices& at) {
                const Expr scale =
                    cast(f32, broadcast_element(a.scale, {})) * cast(f32, broadcast_element(by_channel, at));
                return alpha == 1 ? scale : scale * alpha;
              }))};
  for (size_t i = 0; !a.known_scales.empty() && i < b.known_scales.size(); ++i) {
    q.known_scales.push_back(static_cast<float>(a.known_scales[0] * b.known_scales[i] * alpha));
  }
  if (!n.given(2) || beta == 0) return dequantized(n.name, q, type);

  const auto bias_at = [&](const Indices& at) {
    return broadcast_index(n.input(2).shape(), {at.begin(), at.end() - static_cast<ptrdiff_t>(trailing)});
  };
  const Quantized& bias = n.operands[2].quantized;
  if (beta == 1 && n.input(2).rank() == 1 && has_scale(bias, q.known_scales)) {
    q.integers = compute(n.name + ".biased", sums.shape(),
                         [&](const Indices& at) { return sums(at) + centred(bias, bias_at(at)); });
    return dequantized(n.name, q, type);
  }
  const Tensor product = dequantized(n.name + ".scaled", q, f32).tensor;
  return {compute(n.name, sums.shape(), [&](const Indices& at) {
    const Expr addend = cast(f32, n.input(2)(bias_at(at)));
    return cast(type, product(at) + (beta == 1 ? addend : addend * beta));
  })};
}

}  // namespace

Tensor integer_matmul(const std::string& name, const Quantized& a, const Quantized& b) {
  const auto operand = [&](const Quantized& q) {
    return compute(name + ".centred", q.integers.shape(), [&](const Indices& at) { return centred(q, at); });
  };
  return with_operands_inlined(matmul(operand(a), operand(b), {name}));
}

std::optional<Value> integer_product(const Node& n, const Tensor& floats) {
  const std::string& op = n.file.op;
  if (op != "Conv" && op != "Gemm" && op != "MatMul") return std::nullopt;
  const Quantized &a = n.operands[0].quantized, &b = n.operands[1].quantized;
  if (!is_8_bit(a) || !is_8_bit(b) || !a.is_per_tensor()) return std::nullopt;
  if (op == "Gemm" && floats.rank() != 2) return std::nullopt;
  const Shape& shape = b.integers.shape();
  const int rank = b.integers.rank();
  const bool channels_lead = op == "Conv" || transposes(n, "transB");
  const Expr terms = channels_lead ? element_count({shape.begin() + 1, shape.end()}) : shape[std::max(rank - 2, 0)];
  if (!varies_only_along(b, channels_lead ? 0 : std::max(rank - 1, 1)) || !sums_fit(a, b, terms)) return std::nullopt;
  if (op == "Conv") return scaled(n, integer_conv(n, a, b), rank - 2, floats.type());
  if (op == "Gemm") return scaled(n, integer_gemm(n, a, b, floats.shape()), 0, floats.type());
  return scaled(n, integer_matmul(n.name + ".sum", a, b), 0, floats.type());
}

}  // namespace weft::importer
