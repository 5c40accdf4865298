#include <weft/interop/onnx/layers.h>
#include <weft/interop/onnx/reductions.h>
#include <weft/ir/reduction.h>
#include <weft/ops/einsum.h>
#include <weft/ops/image.h>
#include <weft/ops/operands.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

namespace weft::importer {
namespace {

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
  if (n.opset < 29 || a.rank() == 0) check_rank("A", a, 2);
  check_rank("B", b, 2);
  check_type("B", b, a.type());
  const int a_inner = std::max(a.rank() - (transposes(n, "transA") ? 2 : 1), 0);
  const int b_inner = transposes(n, "transB") ? 1 : 0;
  if (!same_extent(a.shape()[a_inner], b.shape()[b_inner])) {
    fail<DefinitionError>("shapes {} and {} don't multiply with transA {} and transB {}", describe(a.shape()),
                          describe(b.shape()), n.integer("transA", 0), b_inner);
  }
  Shape shape = a.shape();
  shape.erase(shape.begin() + a_inner);
  shape.push_back(b.shape()[1 - b_inner]);
  if (n.given(2)) {
    check_type("C", n.input(2), a.type());
    check_broadcast("C", n.input(2), shape);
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
  const Tensor y = compute(n.name, shape, [&](const Indices& at) {
    const Axis k = reduce_axis("k", a.shape()[a_inner]);
    const Expr& j = at.back();
    Indices row(at.begin(), at.end() - 1);
    row.insert(row.begin() + a_inner, k);
    const Expr term = widen(a(row)) * widen(b_inner == 0 ? b(k, j) : b(j, k));
    const Expr total = scaled(sum(term, {k}), "alpha");
    if (!adds) return cast(a.type(), total);
    const Expr addend = scaled(widen(n.input(2)(broadcast_index(n.input(2).shape(), at))), "beta");
    return total.type() == addend.type() ? cast(a.type(), total + addend) : truncated_sum(a.type(), total, addend);
  });
  n.flops = 2 * volume(shape) * volume({a.shape()[a_inner]});
  return y;
}

Outputs convert_einsum(Node& n) { return einsum(n.text("equation", ""), n.inputs(), {n.name}); }

/// The p-th root of the sum of the magnitudes' p-th powers.
template <bool Global>
Outputs convert_lp_pool(Node& n) {
  const Tensor& x = n.input(0);
  check_float("the input", x);
  const int64_t p = n.integer("p", 2);
  check_range("p", {p}, 1);
  const auto raised = [&](const Expr& base, double exponent) { return p == 1 ? base : pow(base, exponent); };
  const Tensor powers = elementwise(n.name + ".powers", {x}, [&](const std::vector<Expr>& e) {
    return raised(abs(widen(e[0])), static_cast<double>(p));
  });
  const Shape image = image_shape(x, Layout::channels_first).spatial;
  if (Global) {
    return reduced(n.name, powers, axes_from(2, x), true, [&](const Expr& term, Axes axes) {
      return cast(x.type(), raised(sum(term, axes), 1 / static_cast<double>(p)));
    });
  }
  if (!n.has("kernel_shape")) fail<DefinitionError>("kernel_shape is missing");
  const Window window = window_of(n, image, n.integers("kernel_shape"));
  return compute_image(
      n.name, {x.shape()[0], x.shape()[1], window.windows()}, Layout::channels_first, [&](const ImageAxes& at) {
        const std::vector<Axis> taps = window.taps();
        const GuardedIndex place = window.position(at.spatial, {taps.begin(), taps.end()});
        const Expr term = powers(ImageAxes{at.batch, at.channel, place.indices}.stored(Layout::channels_first));
        return cast(x.type(), raised(sum(term, taps, place.valid), 1 / static_cast<double>(p)));
      });
}

/// Each row meets the matrices that its indices choose.
Outputs convert_grouped_matmul(Node& n) {
  const Tensor &x = n.input(0), &w = n.input(1), &groups = n.input(2);
  check_float("the input", x);
  check_rank("the input", x, 2);
  check_rank("the weights", w, 3);
  check_rank("group_indices", groups, 2);
  const bool is_transposed = transposes(n, "transB");
  const Expr &count = w.shape()[0], &depth = x.shape()[1], &width = w.shape()[is_transposed ? 1 : 2];
  check_shape("the weights", w, is_transposed ? Shape{count, width, depth} : Shape{count, depth, width});
  check_shape("group_indices", groups, {x.shape()[0], groups.shape()[1]});
  if (n.given(3)) check_shape("the bias", n.input(3), {count, width});
  n.flops = 2 * volume({x.shape()[0], groups.shape()[1], width, depth});
  return compute(n.name, {x.shape()[0], groups.shape()[1], width}, [&](const Expr& i, const Expr& s, const Expr& j) {
    const Axis k = reduce_axis("k", depth);
    const Expr g = groups(i, s);
    const Expr total = sum(widen(x(i, k)) * widen(is_transposed ? w(g, j, k) : w(g, k, j)), {k});
    return cast(x.type(), n.given(3) ? total + widen(n.input(3)(g, j)) : total);
  });
}

}  // namespace

Window window_of(const Node& n, const Shape& image, const std::vector<int64_t>& kernel) {
  const auto auto_pad = n.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  return slide_over(image, {kernel, n.integers("strides"), n.integers("dilations"), n.integers("pads"), auto_pad},
                    n.flag("ceil_mode"));
}

std::vector<Converter> layer_converters() {
  std::vector<Converter> converters = {
      {"Col2Im", 3, {"dilations", "pads", "strides"}, convert_col2im},
      {"Conv", 3, attribute_names("Conv"), convert_conv},
      {"ConvTranspose", 3, attribute_names("ConvTranspose"), convert_conv},
      {"Einsum", Converter::any, {"equation"}, convert_einsum},
      {"Gemm", 3, {"alpha", "beta", "broadcast", "transA", "transB"}, convert_gemm},
      {"GlobalLpPool", 1, {"p"}, convert_lp_pool<true>},
      {"GroupedMatMul", 4, {"transB"}, convert_grouped_matmul},
      {"LpPool",
       1,
       {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "p", "pads", "strides"},
       convert_lp_pool<false>},
  };
  for (const char* op : {"AveragePool", "ConvInteger", "GlobalAveragePool", "GlobalMaxPool", "MatMul", "MaxPool"}) {
    converters.push_back({op, Converter::any, attribute_names(op), from_library});
  }
  return converters;
}

}  // namespace weft::importer
