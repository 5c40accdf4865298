#include <weft/interop/onnx/reductions.h>
#include <weft/ir/reduction.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft::importer {
namespace {

using Elements = const std::vector<Expr>&;

/// Before opset 13, all axes from `axis` on count as one.
std::vector<size_t> softmax_axes(const Node& n) {
  const size_t axis = axis_in(n.integer("axis", n.opset < 13 ? 1 : -1), n.input(0).rank());
  return n.opset < 13 ? axes_from(axis, n.input(0)) : std::vector{axis};
}

template <bool Log>
Outputs convert_softmax(Node& n) {
  return softmax(n, n.name, softmax_axes(n), Log);
}

Outputs convert_hardmax(Node& n) {
  const Tensor& x = n.input(0);
  const std::vector<size_t> axes = softmax_axes(n);
  const Tensor first =
      reduced(n.name + ".first", x, axes, true, [](const Expr& term, Axes over) { return argmax(term, over).index; });
  return compute(n.name, x.shape(), [&](const Indices& at) {
    Expr position = 0;
    for (const size_t axis : axes) position = position * x.shape()[axis] + at[axis];
    return cast(x.type(), tidy(position) == first(broadcast_index(first.shape(), at)));
  });
}

/// An input of rank 1 has a single channel.
Expr channel_in(const Indices& at) { return at.size() > 1 ? at[1] : 0; }

/// Operand `i`, checked to have one float for each channel of the input, in the type of the input's sums.
Tensor channel_operand(const Node& n, size_t i) {
  const Tensor& x = n.input(0);
  const Tensor& operand = n.input(i);
  check_float("the input", x);
  if (x.rank() == 0 || operand.rank() != 1 || !same_extent(operand.shape()[0], x.rank() > 1 ? x.shape()[1] : 1)) {
    fail<DefinitionError>("input {} of shape {} must have one element for each channel of {}", i,
                          describe(operand.shape()), describe(x.shape()));
  }
  if (operand.type() == sum_type(x.type())) return operand;
  return elementwise(fmt::format("{}.input{}", n.name, i), {operand},
                     [&](Elements e) { return cast(sum_type(x.type()), e[0]); });
}

Outputs convert_batch_norm(Node& n) {
  const Tensor& x = n.input(0);
  const Tensor shift = channel_operand(n, 2);
  const Tensor mean = channel_operand(n, 3);
  const Tensor scale = elementwise(n.name + ".scale", {channel_operand(n, 1), channel_operand(n, 4)},
                                   [&](Elements e) { return e[0] / sqrt(e[1] + n.real("epsilon", 1e-5)); });
  if (n.operands[0].refold && std::all_of(n.operands.begin() + 1, n.operands.end(), std::mem_fn(&Value::fixed))) {
    return n.operands[0].refold(mean, scale, shift);
  }
  return compute(n.name, x.shape(), [&](const Indices& at) {
    const Expr c = channel_in(at);
    return cast(x.type(), (widen(x(at)) - mean(c)) * scale(c) + shift(c));
  });
}

struct Normalized {
  Tensor mean;
  Tensor inverse_deviation;
  Tensor values;
};

/// To mean 0 and variance 1 over the axes from `first` on, in the type of the input's sums.
Normalized normalize(const Node& n, const Tensor& x, size_t first) {
  check_float("the input", x);
  const Tensor mean = reduced(n.name + ".mean", x, axes_from(first, x), true, wide_mean);
  const Tensor centred = elementwise(n.name + ".centred", {x, mean}, [](Elements e) { return widen(e[0]) - e[1]; });
  const Tensor inverse =
      reduced(n.name + ".inverse", centred, axes_from(first, x), true,
              [&](const Expr& d, Axes over) { return 1 / sqrt(wide_mean(d * d, over) + n.real("epsilon", 1e-5)); });
  return {mean, inverse,
          elementwise(n.name + ".normalized", {centred, inverse}, [](Elements e) { return e[0] * e[1]; })};
}

Outputs convert_instance_norm(Node& n) {
  const Tensor scale = channel_operand(n, 1);
  const Tensor shift = channel_operand(n, 2);
  const Tensor values = normalize(n, n.input(0), 2).values;
  return compute(n.name, values.shape(), [&](const Indices& at) {
    return cast(n.input(0).type(), values(at) * scale(channel_in(at)) + shift(channel_in(at)));
  });
}

Outputs convert_layer_norm(Node& n) {
  const Normalized normalized = normalize(n, n.input(0), axis_in(n.integer("axis", -1), n.input(0).rank()));
  std::vector<Tensor> operands = {normalized.values, n.input(1)};
  if (n.given(2)) operands.push_back(n.input(2));
  const Tensor y = elementwise(n.name, operands, [&](Elements e) {
    const Expr scaled = e[0] * widen(e[1]);
    return cast(n.input(0).type(), e.size() > 2 ? scaled + widen(e[2]) : scaled);
  });
  const auto stashed = [](const Tensor& statistic) {
    return elementwise(statistic.name() + ".float32", {statistic}, [](Elements e) { return cast(f32, e[0]); });
  };
  return std::vector{y, stashed(normalized.mean), stashed(normalized.inverse_deviation)};
}

Outputs convert_lrn(Node& n) {
  const Tensor& x = n.input(0);
  const int64_t size = n.integer("size", 0);
  check_float("the input", x);
  check_range("size", {size}, 1);
  const size_t channel = axis_in(1, x.rank());
  return compute(n.name, x.shape(), [&](const Indices& at) {
    const Axis r = reduce_axis("r", size);
    Indices near = at;
    near[channel] = at[channel] + r - (size - 1) / 2;
    const Expr squares = sum(widen(x(near)) * widen(x(near)), {r}, in_range(near[channel], x.shape()[channel]));
    const Expr base = n.real("bias", 1) + squares * (n.real("alpha", 1e-4) / static_cast<double>(size));
    return cast(x.type(), widen(x(at)) / pow(base, n.real("beta", 0.75)));
  });
}

Outputs convert_group_norm(Node& n) {
  const Tensor& x = n.input(0);
  const int64_t groups = n.integer("num_groups", 0);
  const int64_t channels = constant_extent("the channel count", x.shape()[axis_in(1, x.rank())]);
  if (groups < 1 || channels % groups != 0) {
    fail<DefinitionError>("num_groups {} must divide the {} channels", groups, channels);
  }
  Shape grouped = x.shape();
  grouped[1] = channels / groups;
  grouped.insert(grouped.begin() + 1, groups);
  const Tensor values = normalize(n, reshaped(n.name + ".groups", x, grouped), 2).values;
  // Before opset 21, there is a scale and a bias for each group.
  for (const size_t i : {1, 2})
    check_shape(i == 1 ? "the scale" : "the bias", n.input(i), {n.opset < 21 ? groups : channels});
  return compute(n.name, x.shape(), [&](Indices at) {
    const Expr channel = at[1], group = tidy(channel / grouped[2]), c = n.opset < 21 ? group : channel;
    at[1] = tidy(channel % grouped[2]);
    at.insert(at.begin() + 1, group);
    return cast(x.type(), values(at) * widen(n.input(1)(c)) + widen(n.input(2)(c)));
  });
}

Outputs convert_rms_norm(Node& n) {
  const Tensor &x = n.input(0), &scale = n.input(1);
  check_float("the input", x);
  check_broadcast("the scale", scale, x.shape());
  const std::vector<size_t> axes = axes_from(axis_in(n.integer("axis", -1), x.rank()), x);
  const Tensor inverse = reduced(n.name + ".inverse", x, axes, true, [&](const Expr& term, Axes over) {
    return 1 / sqrt(wide_mean(widen(term) * widen(term), over) + n.real("epsilon", 1e-5));
  });
  return elementwise(n.name, {x, inverse, scale}, [&](Elements e) {
    return cast(scale.type(), cast(sum_type(scale.type()), widen(e[0]) * e[1]) * widen(e[2]));
  });
}

/// Relative to the greatest magnitude, so that no square overflows or vanishes. Zeros stay zeros.
Outputs convert_lp_norm(Node& n) {
  const Tensor& x = n.input(0);
  check_float("the input", x);
  const std::vector<size_t> axes = {axis_in(n.integer("axis", -1), x.rank())};
  const Tensor top = reduced(n.name + ".max", x, axes, true, [](const Expr& term, Axes over) {
    const Expr most = maximum(abs(widen(term)), over);
    return select(most > 0 && most < highest(most.type()), most, 1);
  });
  const Tensor scaled = elementwise(n.name + ".scaled", {x, top}, [](Elements e) { return widen(e[0]) / e[1]; });
  const Tensor norm = reduced(n.name + ".norm", scaled, axes, true, [&](const Expr& term, Axes over) {
    return max(n.integer("p", 2) == 1 ? sum(abs(term), over) : sqrt(sum(term * term, over)), 1);
  });
  return elementwise(n.name, {scaled, norm}, [&](Elements e) { return cast(x.type(), e[0] / e[1]); });
}

Outputs convert_mean_variance_norm(Node& n) {
  const Tensor& x = n.input(0);
  check_float("the input", x);
  std::vector<size_t> axes = axes_in(n.has("axes") ? n.integers("axes") : std::vector<int64_t>{0, 2, 3}, x.rank());
  if (axes.empty()) axes = axes_from(0, x);
  const Tensor mean = reduced(n.name + ".mean", x, axes, true, wide_mean);
  const Tensor centred = elementwise(n.name + ".centred", {x, mean}, [](Elements e) { return widen(e[0]) - e[1]; });
  const Tensor deviation = reduced(n.name + ".deviation", centred, axes, true, [&](const Expr& d, Axes over) {
    return sqrt(wide_mean(d * d, over)) + n.real("epsilon", 1e-9);
  });
  return elementwise(n.name, {centred, deviation}, [&](Elements e) { return cast(x.type(), e[0] / e[1]); });
}

}  // namespace

std::vector<Converter> normalization_converters() {
  return {
      {"BatchNormalization", 5, {"epsilon", "is_test", "momentum", "spatial=1", "training_mode=0"}, convert_batch_norm},
      {"GroupNormalization", 3, {"epsilon", "num_groups", "stash_type=1"}, convert_group_norm},
      {"Hardmax", 1, {"axis"}, convert_hardmax},
      {"InstanceNormalization", 3, {"epsilon"}, convert_instance_norm},
      {"LRN", 1, {"alpha", "beta", "bias", "size"}, convert_lrn},
      {"LayerNormalization", 3, {"axis", "epsilon", "stash_type=1"}, convert_layer_norm},
      {"LogSoftmax", 1, {"axis"}, convert_softmax<true>},
      {"LpNormalization", 1, {"axis", "p=1|2"}, convert_lp_norm},
      {"MeanVarianceNormalization", 1, {"axes", "epsilon"}, convert_mean_variance_norm},
      {"RMSNormalization", 2, {"axis", "epsilon", "stash_type=1"}, convert_rms_norm},
      {"SimplifiedLayerNormalization", 2, {"axis", "epsilon", "stash_type=1"}, convert_rms_norm},
      {"Softmax", 1, {"axis"}, convert_softmax<false>},
  };
}

}  // namespace weft::importer
