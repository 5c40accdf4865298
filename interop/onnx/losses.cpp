#include <weft/interop/onnx/reductions.h>
#include <weft/ops/operands.h>

namespace weft::importer {
namespace {

/// The weighted loss of the labels that are operand 1, whose classes lie along axis 1 of `logarithms`.
Tensor likelihood_loss(const Node& n, const Tensor& logarithms) {
  const Tensor& labels = n.input(1);
  check_float("the input", logarithms);
  Shape shape = logarithms.shape();
  const Expr classes = shape[axis_in(1, logarithms.rank())];
  shape.erase(shape.begin() + 1);
  check_shape("the labels", labels, shape);
  if (n.given(2)) check_shape("the weights", n.input(2), {classes});

  const DType type = logarithms.type();
  const auto unless_ignored = [&](const Indices& at, const Expr& value) {
    return n.has("ignore_index") ? select(cast(i64, labels(at)) == n.integer("ignore_index", 0), 0, value) : value;
  };
  const auto weight = [&](const Indices& at) { return cast(sum_type(type), n.given(2) ? n.input(2)(labels(at)) : 1); };
  const auto loss = [&](const Indices& at) {
    Indices source = at;
    source.insert(source.begin() + 1, labels(at));
    return unless_ignored(at, -widen(logarithms(source)) * weight(at));
  };
  const std::string reduction = n.text("reduction", "mean");
  if (reduction == "none") return compute(n.name, shape, [&](const Indices& at) { return cast(type, loss(at)); });
  return compute(n.name, {}, [&](const Indices&) {
    const auto total = [&](const auto& term) {
      const std::vector<Axis> axes = reduce_axes(shape);
      return wide_sum(term(Indices(axes.begin(), axes.end())), axes);
    };
    if (reduction == "sum") return cast(type, total(loss));
    return cast(type, total(loss) / total([&](const Indices& at) { return unless_ignored(at, weight(at)); }));
  });
}

Outputs convert_cross_entropy(Node& n) {
  const Tensor logarithms = softmax(n, n.name + ".log", {axis_in(1, n.input(0).rank())}, true);
  return std::vector{likelihood_loss(n, logarithms), logarithms};
}

}  // namespace

std::vector<Converter> loss_converters() {
  const std::vector<std::string_view> attributes = {"ignore_index", "reduction=none|sum|mean"};
  return {
      {"NegativeLogLikelihoodLoss", 3, attributes, [](Node& n) -> Outputs { return likelihood_loss(n, n.input(0)); }},
      {"SoftmaxCrossEntropyLoss", 3, attributes, convert_cross_entropy},
  };
}

}  // namespace weft::importer
