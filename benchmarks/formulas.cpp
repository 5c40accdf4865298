#include "formulas.h"

#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>

namespace weft::benchmark {
namespace {

using Extents = std::vector<int64_t>;

Shape shape_of(const Extents& extents) { return {extents.begin(), extents.end()}; }

Tensor relu(const Tensor& x) {
  return compute("relu", x.shape(), [&](const std::vector<Expr>& at) { return max(x(at), 0.0F); });
}

Workload conv_bias_relu(const Extents& image, const Extents& filter) {
  const Tensor x = placeholder("x", f32, shape_of(image));
  const Tensor w = parameter("w", f32, shape_of(filter)), b = parameter("b", f32, {filter[0]});
  const Tensor padded = pad(x, {0, 0, 1, 1}, {0, 0, 1, 1});
  const Axis c = reduce_axis("c", image[1]), r = reduce_axis("r", 3), s = reduce_axis("s", 3);
  const Tensor conv = compute("conv", {image[0], filter[0], image[2], image[3]}, [&](Expr n, Expr k, Expr i, Expr j) {
    return sum(padded(n, c, i + r, j + s) * w(k, c, r, s), {c, r, s});
  });
  const Tensor y =
      compute("y", conv.shape(), [&](Expr n, Expr k, Expr i, Expr j) { return max(conv(n, k, i, j) + b(k), 0.0F); });
  return {.inputs = {x, w, b}, .outputs = {y}, .flops = 18.0 * image[0] * image[1] * image[2] * image[3] * filter[0]};
}

/// Both operands change from call to call, as attention's queries and keys do.
Workload matmul_transposed(const Extents& left, const Extents& right) {
  const Tensor a = placeholder("a", f32, shape_of(left)), b = placeholder("b", f32, shape_of(right));
  const Axis k = reduce_axis("k", left[2]);
  const Tensor c = compute("c", {left[0], left[1], right[1]},
                           [&](Expr n, Expr i, Expr j) { return sum(a(n, i, k) * b(n, j, k), {k}); });
  return {.inputs = {a, b}, .outputs = {c}, .flops = 2.0 * left[0] * left[1] * left[2] * right[1]};
}

Workload softmax(const Extents& extents) {
  const Tensor x = placeholder("x", f32, shape_of(extents));
  const Axis k = reduce_axis("k", extents[1]), l = reduce_axis("l", extents[1]);
  const Tensor top = compute("top", {extents[0]}, [&](Expr i) { return maximum(x(i, k), {k}); });
  const Tensor power = compute("power", x.shape(), [&](Expr i, Expr j) { return exp(x(i, j) - top(i)); });
  const Tensor total = compute("total", {extents[0]}, [&](Expr i) { return sum(power(i, l), {l}); });
  return {.inputs = {x}, .outputs = {compute("y", x.shape(), [&](Expr i, Expr j) { return power(i, j) / total(i); })}};
}

Workload blur(const Extents& extents) {
  const Tensor x = placeholder("x", f32, shape_of(extents));
  const Tensor rows = compute("rows", {extents[0], extents[1] - 2},
                              [&](Expr i, Expr j) { return (x(i, j) + x(i, j + 1) + x(i, j + 2)) * (1.0F / 3); });
  const Tensor y = compute("y", {extents[0] - 2, extents[1] - 2},
                           [&](Expr i, Expr j) { return (rows(i, j) + rows(i + 1, j) + rows(i + 2, j)) * (1.0F / 3); });
  return {.inputs = {x}, .outputs = {y}};
}

}  // namespace

Workload build_case(const Json& line) {
  const Json &op = line.at("op"), &inputs = line.at("inputs");
  if (op == "formula.conv_bias_relu") return conv_bias_relu(inputs.at(0), inputs.at(1));
  if (op == "formula.matmul_transposed") return matmul_transposed(inputs.at(0), inputs.at(1));
  if (op == "formula.softmax") return softmax(inputs.at(0));
  if (op == "formula.blur") return blur(inputs.at(0));
  return build_workload({.name = line.at("name"), .text = line.dump(), .origin = line.at("name")});
}

std::optional<Workload> build_from_library(const Json& line) {
  if (line.at("op") != "formula.conv_bias_relu") return std::nullopt;
  Json conv = line;
  conv["op"] = "Conv";
  conv["attrs"]["pads"] = {1, 1, 1, 1};
  Workload workload = build_case(conv);
  workload.outputs = {relu(workload.outputs[0])};
  return workload;
}

}  // namespace weft::benchmark
