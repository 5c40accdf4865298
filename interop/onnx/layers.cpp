#include <weft/interop/onnx/node.h>
#include <weft/ir/reduction.h>
#include <weft/ops/einsum.h>
#include <weft/ops/operands.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <numeric>

namespace weft::importer {
namespace {

using Elements = const std::vector<Expr>&;
using Axes = const std::vector<Axis>&;
using Fold = std::function<Expr(const Expr& term, Axes axes)>;

OperatorCall call_of(const Node& n) {
  OperatorCall call{n.file.op, {}, n.file.attributes, Layout::channels_first, static_cast<int>(n.output_count), n.name};
  for (const Value& operand : n.operands) call.inputs.push_back(operand.tensor);
  return call;
}

Outputs build(Node& n, const OperatorCall& call) {
  const OperatorResult result = call_operator(call);
  n.flops = result.flops;
  return result.outputs;
}

Outputs from_library(Node& n) { return build(n, call_of(n)); }

/// The new weights are formulas of parameters, so they are computed when those are bound and need no copy here.
Outputs convert_conv(Node& n) {
  const OperatorCall call = call_of(n);
  Outputs result = build(n, call);
  const DType type = n.input(0).type();
  if (!n.operands[1].fixed || sum_type(type) != type) return result;
  n.refold = [call, group = n.integer("group", 1)](const Tensor& mean, const Tensor& scale, const Tensor& shift) {
    const Tensor& w = call.inputs[1];
    const Tensor bias = call.inputs.size() > 2 ? call.inputs[2] : Tensor();
    const Tensor weights = compute(call.name + ".weights", w.shape(), [&](const Indices& at) {
      const Expr channel = call.op == "Conv" ? at[0] : tidy(at[0] / (w.shape()[0] / group) * w.shape()[1] + at[1]);
      return w(at) * scale(channel);
    });
    const Tensor offsets = compute(call.name + ".bias", scale.shape(), [&](const Expr& k) {
      return (bias.defined() ? bias(k) - mean(k) : -mean(k)) * scale(k) + shift(k);
    });
    OperatorCall folded = call;
    folded.inputs = {call.inputs[0], weights, offsets};
    return call_operator(folded).outputs[0];
  };
  return result;
}

Outputs convert_col2im(Node& n) {
  OperatorCall call = call_of(n);
  call.inputs = {n.input(0)};
  call.attrs["image_shape"] = n.known_integers(1);
  call.attrs["block_shape"] = n.known_integers(2);
  return build(n, call);
}

/// `a + b` rounded toward zero, where one is an integer of `type`, whose digits are all kept, and the other a float64.
/// It has no `select`, under which a reduction in `a` would get a second stage.
Expr truncated_sum(DType type, const Expr& a, const Expr& b) {
  const auto rounded_down = [&](const Expr& term) {
    return is_float(term.type()) ? cast(type, max(floor(term), 0)) - cast(type, max(-floor(term), 0)) : term;
  };
  const Expr& real = is_float(a.type()) ? a : b;
  const Expr total = rounded_down(a) + rounded_down(b);
  return total + cast(type, total < 0) * cast(type, real != floor(real));
}

Outputs convert_gemm(Node& n) {
  const Tensor& a = n.input(0);
  const Tensor& b = n.input(1);
  check_rank("A", a, 2);
  check_rank("B", b, 2);
  check_type("B", b, a.type());
  const int a_inner = n.flag("transA") ? 0 : 1;
  const int b_inner = n.flag("transB") ? 1 : 0;
  if (!same_extent(a.shape()[a_inner], b.shape()[b_inner])) {
    fail<DefinitionError>("shapes {} and {} don't multiply with transA {} and transB {}", describe(a.shape()),
                          describe(b.shape()), 1 - a_inner, b_inner);
  }
  const Shape shape = {a.shape()[1 - a_inner], b.shape()[1 - b_inner]};
  if (n.given(2)) {
    check_type("C", n.input(2), a.type());
    if (!std::ranges::equal(broadcast_shape(shape, n.input(2).shape()), shape, same_extent)) {
      fail<DefinitionError>("C of shape {} does not broadcast to {}", describe(n.input(2).shape()), describe(shape));
    }
  }
  const bool adds = n.given(2) && n.real("beta", 1) != 0;
  const auto is_element = [&](std::string_view factor) {
    return is_float(a.type()) || Buffer::of(a.type(), {}, {n.real(factor, 1)}).get(0) == n.real(factor, 1);
  };
  // Integers meet any other factor in float64, and the result is truncated.
  const bool in_floats = !(is_element("alpha") && (!adds || is_element("beta"))) && n.corrects();
  const auto scaled = [&](const Expr& value, std::string_view factor) {
    const bool fits_float64 = byte_size(a.type()) < 8;
    if (in_floats && (fits_float64 || !is_element(factor))) return cast(f64, value) * n.real(factor, 1);
    return n.real(factor, 1) == 1 ? value : value * cast(value.type(), n.real(factor, 1));
  };
  const Tensor y = compute(n.name, shape, [&](const Expr& i, const Expr& j) {
    const Axis k = reduce_axis("k", a.shape()[a_inner]);
    const Expr term = widen(a_inner == 0 ? a(k, i) : a(i, k)) * widen(b_inner == 0 ? b(k, j) : b(j, k));
    const Expr total = scaled(sum(term, {k}), "alpha");
    if (!adds) return cast(a.type(), total);
    const Expr addend = scaled(widen(n.input(2)(broadcast_index(n.input(2).shape(), {i, j}))), "beta");
    return total.type() == addend.type() ? cast(a.type(), total + addend) : truncated_sum(a.type(), total, addend);
  });
  n.flops = 2 * volume({shape[0], shape[1], a.shape()[a_inner]});
  return y;
}

Outputs convert_einsum(Node& n) { return einsum(n.text("equation", ""), n.inputs(), {n.name}); }

Tensor reduced(const std::string& name, const Tensor& x, const std::vector<size_t>& axes, bool keep, const Fold& fold) {
  const auto is_reduced = [&](size_t i) { return std::ranges::count(axes, i) > 0; };
  Shape shape;
  for (size_t i = 0; i < x.shape().size(); ++i) {
    if (keep || !is_reduced(i)) shape.push_back(is_reduced(i) ? 1 : x.shape()[i]);
  }
  return compute(name, shape, [&](const Indices& at) {
    std::vector<Axis> over;
    Indices source;
    for (size_t i = 0; i < x.shape().size(); ++i) {
      if (is_reduced(i)) over.push_back(reduce_axis(fmt::format("r{}", i), x.shape()[i]));
      source.push_back(is_reduced(i) ? over.back() : at[keep ? i : i - over.size()]);
    }
    return fold(x(source), over);
  });
}

std::vector<size_t> axes_from(size_t first, const Tensor& x) {
  std::vector<size_t> axes(x.shape().size() - std::min(first, x.shape().size()));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Expr wide_sum(const Expr& x, Axes axes) { return sum(widen(x), axes); }
Expr wide_product(const Expr& x, Axes axes) { return product(widen(x), axes); }
Expr least(const Expr& x, Axes axes) { return x.type() == boolean ? minimum(cast(u8, x), axes) : minimum(x, axes); }
Expr greatest(const Expr& x, Axes axes) { return x.type() == boolean ? maximum(cast(u8, x), axes) : maximum(x, axes); }
Expr euclidean_norm(const Expr& x, Axes axes) { return sqrt(sum(widen(x) * widen(x), axes)); }

Expr wide_mean(const Expr& x, Axes axes) {
  const Expr total = wide_sum(x, axes);
  const Expr count = tidy(cast(total.type(), element_count(extents_of(axes))));
  // Integer means round toward zero.
  return is_signed_integer(x.type()) ? select(total < 0, -(-total / count), total / count) : total / count;
}

Expr int64_mean(const Expr& x, Axes axes) { return wide_mean(cast(i64, x), axes); }

/// No type is wider than 64 bits, so the terms' quotients and remainders by their count are summed apart.
Expr mean_by_parts(const Expr& x, Axes axes) {
  const Expr count = tidy(cast(x.type(), element_count(extents_of(axes)))), zero = cast(x.type(), 0);
  const Reducer two_sums{"sum", {zero, zero}, [](const Reducer::Tuple& a, const Reducer::Tuple& b) {
                           return Reducer::Tuple{a[0] + b[0], a[1] + b[1]};
                         }};
  const std::vector<Expr> sums = reduce(two_sums, {x / count, x % count}, axes);
  const Expr down = sums[0] + sums[1] / count;
  // The `select` gives the stages that `wide_mean` has.
  return is_signed_integer(x.type()) ? select(down < 0, down + cast(x.type(), sums[1] % count != 0), down) : down;
}

template <Expr (*Formula)(const Expr&, Axes)>
Outputs convert_reduce(Node& n) {
  const Tensor& x = n.input(0);
  std::vector<size_t> axes = axes_in(n.list("axes", 1), x.rank());
  if (axes.empty() && !n.flag("noop_with_empty_axes")) axes = axes_from(0, x);
  return reduced(n.name, x, axes, n.flag("keepdims", true),
                 [&](const Expr& term, Axes over) { return cast(x.type(), Formula(term, over)); });
}

/// A mean fits its type even where the sum or the count does not.
Outputs convert_mean(Node& n) {
  const DType type = n.input(0).type();
  if (!is_integer(type) || !n.corrects()) return convert_reduce<wide_mean>(n);
  return byte_size(type) < 8 ? convert_reduce<int64_mean>(n) : convert_reduce<mean_by_parts>(n);
}

template <auto Formula>
Outputs convert_arg(Node& n) {
  const Tensor& x = n.input(0);
  const size_t axis = axis_in(n.integer("axis", 0), x.rank());
  return reduced(n.name, x, {axis}, n.flag("keepdims", true), [&](const Expr& term, Axes over) {
    if (!n.flag("select_last_index")) return Formula(term, over, true, {}).index;
    const Expr last = x.shape()[axis] - 1;
    return last - Formula(term, over, true, last - over[0]).index;
  });
}

/// Before opset 13, all axes from `axis` on count as one.
template <bool Log>
Outputs convert_softmax(Node& n) {
  const Tensor& x = n.input(0);
  check_float("the input", x);
  const size_t axis = axis_in(n.integer("axis", n.opset < 13 ? 1 : -1), x.rank());
  const std::vector<size_t> axes = n.opset < 13 ? axes_from(axis, x) : std::vector{axis};
  const Tensor top = reduced(n.name + ".max", x, axes, true, greatest);
  const Tensor powers =
      elementwise(n.name + ".exp", {x, top}, [](Elements e) { return exp(widen(e[0]) - widen(e[1])); });
  const Tensor total = reduced(n.name + ".sum", powers, axes, true, wide_sum);
  if (!Log) return elementwise(n.name, {powers, total}, [&](Elements e) { return cast(x.type(), e[0] / e[1]); });
  return elementwise(n.name, {x, top, total},
                     [&](Elements e) { return cast(x.type(), widen(e[0]) - widen(e[1]) - log(e[2])); });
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
Normalized normalize(const Node& n, size_t first) {
  const Tensor& x = n.input(0);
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
  const Tensor values = normalize(n, 2).values;
  return compute(n.name, values.shape(), [&](const Indices& at) {
    return cast(n.input(0).type(), values(at) * scale(channel_in(at)) + shift(channel_in(at)));
  });
}

Outputs convert_layer_norm(Node& n) {
  const Normalized normalized = normalize(n, axis_in(n.integer("axis", -1), n.input(0).rank()));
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

}  // namespace

std::vector<Converter> layer_converters() {
  const std::vector<std::string_view> reduce = {"axes", "keepdims", "noop_with_empty_axes"};
  const std::vector<std::string_view> arg = {"axis", "keepdims", "select_last_index"};
  std::vector<Converter> converters = {
      {"ArgMax", 1, arg, convert_arg<argmax>},
      {"ArgMin", 1, arg, convert_arg<argmin>},
      {"BatchNormalization", 5, {"epsilon", "is_test", "momentum", "spatial=1", "training_mode=0"}, convert_batch_norm},
      {"Col2Im", 3, {"dilations", "pads", "strides"}, convert_col2im},
      {"Conv", 3, attribute_names("Conv"), convert_conv},
      {"ConvTranspose", 3, attribute_names("ConvTranspose"), convert_conv},
      {"Einsum", Converter::any, {"equation"}, convert_einsum},
      {"Gemm", 3, {"alpha", "beta", "broadcast", "transA", "transB"}, convert_gemm},
      {"InstanceNormalization", 3, {"epsilon"}, convert_instance_norm},
      {"LRN", 1, {"alpha", "beta", "bias", "size"}, convert_lrn},
      {"LayerNormalization", 3, {"axis", "epsilon", "stash_type=1"}, convert_layer_norm},
      {"LogSoftmax", 1, {"axis"}, convert_softmax<true>},
      {"ReduceL2", 2, reduce, convert_reduce<euclidean_norm>},
      {"ReduceMax", 2, reduce, convert_reduce<greatest>},
      {"ReduceMean", 2, reduce, convert_mean},
      {"ReduceMin", 2, reduce, convert_reduce<least>},
      {"ReduceProd", 2, reduce, convert_reduce<wide_product>},
      {"ReduceSum", 2, reduce, convert_reduce<wide_sum>},
      {"Softmax", 1, {"axis"}, convert_softmax<false>},
  };
  for (const char* op : {"AveragePool", "ConvInteger", "GlobalAveragePool", "GlobalMaxPool", "MatMul", "MaxPool"}) {
    converters.push_back({op, Converter::any, attribute_names(op), from_library});
  }
  return converters;
}

}  // namespace weft::importer
