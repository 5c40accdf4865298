#include <weft/interop/onnx/elementary.h>
#include <weft/interop/onnx/reductions.h>
#include <weft/ir/reduction.h>
#include <weft/ir/scan.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <numeric>

namespace weft::importer {
namespace {

using Elements = const std::vector<Expr>&;

Expr wide_product(const Expr& x, Axes axes) { return product(widen(x), axes); }
Expr least(const Expr& x, Axes axes) { return x.type() == boolean ? minimum(cast(u8, x), axes) : minimum(x, axes); }
Expr greatest(const Expr& x, Axes axes) { return x.type() == boolean ? maximum(cast(u8, x), axes) : maximum(x, axes); }

Expr int64_mean(const Expr& x, Axes axes) { return wide_mean(cast(i64, x), axes); }

/// Two sums in one stage.
std::vector<Expr> sums_of(const Expr& first, const Expr& second, Axes axes) {
  const Expr zero = cast(first.type(), 0);
  const Reducer two_sums{"sum", {zero, zero}, [](const Reducer::Tuple& a, const Reducer::Tuple& b) {
                           return Reducer::Tuple{a[0] + b[0], a[1] + b[1]};
                         }};
  return reduce(two_sums, {first, second}, axes);
}

/// No type is wider than 64 bits, so the terms' quotients and remainders by their count are summed apart.
Expr mean_by_parts(const Expr& x, Axes axes) {
  const Expr count = tidy(cast(x.type(), element_count(extents_of(axes))));
  const std::vector<Expr> sums = sums_of(x / count, x % count, axes);
  const Expr down = sums[0] + sums[1] / count;
  // The `select` gives the stages that `wide_mean` has.
  return is_signed_integer(x.type()) ? select(down < 0, down + cast(x.type(), sums[1] % count != 0), down) : down;
}

std::vector<size_t> reduced_axes(const Node& n) {
  const std::vector<size_t> axes = axes_in(n.list("axes", 1), n.input(0).rank());
  return axes.empty() && !n.flag("noop_with_empty_axes") ? axes_from(0, n.input(0)) : axes;
}

template <Expr (*Formula)(const Expr&, Axes)>
Outputs convert_reduce(Node& n) {
  const Tensor& x = n.input(0);
  return reduced(n.name, x, reduced_axes(n), n.flag("keepdims", true),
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

/// Integers are summed in float64, and the result is truncated.
Expr in_floats(const Expr& x) { return is_float(x.type()) ? widen(x) : cast(f64, x); }

Expr euclidean_norm(const Expr& x, Axes axes) { return sqrt(sum(in_floats(x) * in_floats(x), axes)); }
Expr sum_of_magnitudes(const Expr& x, Axes axes) { return sum(abs(widen(x)), axes); }
Expr sum_of_squares(const Expr& x, Axes axes) { return sum(widen(x) * widen(x), axes); }
Expr log_of_sum(const Expr& x, Axes axes) { return log(sum(in_floats(x), axes)); }

/// The powers are taken relative to the greatest term, where that is finite.
Outputs convert_log_sum_exp(Node& n) {
  const Tensor& x = n.input(0);
  check_numeric("the input", x);
  const std::vector<size_t> axes = reduced_axes(n);
  const Tensor top = reduced(n.name + ".max", x, axes, true, [](const Expr& term, Axes over) {
    const Expr most = maximum(in_floats(term), over);
    return select(abs(most) < highest(most.type()), most, 0);
  });
  const Tensor powers = elementwise(n.name + ".exp", {x, top}, [](Elements e) { return exp(in_floats(e[0]) - e[1]); });
  const Tensor total = reduced(n.name + ".sum", powers, axes, n.flag("keepdims", true), wide_sum);
  return elementwise(n.name, {total, reshaped(n.name + ".offset", top, total.shape())},
                     [&](Elements e) { return cast(x.type(), log(e[0]) + e[1]); });
}

/// Also where `count` is a minimum of `extent` and something else, as exporters write it.
bool is_at_most(const Expr& count, const Expr& extent) {
  const auto fits = [&](const Expr& bound) { return prove(bound <= extent); };
  return fits(count) || (is_op(count, Op::min) && std::ranges::any_of(count->args, fits));
}

/// Each position of a scan picks the best of the elements that come after the one before. NaN counts as infinity.
Outputs convert_top_k(Node& n) {
  const Tensor& x = n.input(0);
  check_numeric("the input", x);
  const size_t axis = axis_in(n.integer("axis", -1), x.rank());
  if (!n.has("k")) n.scalar(1);
  const Expr k = n.has("k") ? make_integer(i64, n.integer("k", 0)) : n.known_extents(1)[0];
  if (!prove(k >= 0) || !is_at_most(k, x.shape()[axis])) {
    fail<DefinitionError>("k {} is out of range for axis {} of {}", to_string(k), axis, describe(x.shape()));
  }
  Shape shape = x.shape();
  shape[axis] = k;
  const Tensor keys = elementwise(n.name + ".keys", {x}, [](Elements e) {
    const Expr key = widen(e[0]);
    return select(key <= highest(key.type()), key, highest(key.type()));
  });
  const bool descends = n.flag("largest", true);
  const auto step = [&](const std::vector<Tensor>& picked, const Indices& at) {
    const Axis i = reduce_axis("i", x.shape()[axis]);
    Indices source = at, before = at;
    source[axis] = i;
    before[axis] = at[axis] - 1;
    const Expr key = keys(source), last = picked[0](before);
    const Expr follows = (descends ? key < last : key > last) || (key == last && i > picked[1](before));
    const Extremum best = (descends ? argmax : argmin)(key, {i}, select(at[axis] > 0, follows, true), {});
    return std::vector{best.value, best.index};
  };
  const Tensor picked = scan_tuple(n.name + ".picked", {keys.type(), i64}, shape, static_cast<int>(axis), step)[1];
  const Tensor values = compute(n.name, shape, [&](Indices at) {
    at[axis] = picked(at);
    return x(at);
  });
  return std::vector{values, elementwise(n.name + ".indices", {picked}, [](Elements e) { return e[0]; })};
}

/// As `reduced`, for a fold with several results.
std::vector<Tensor> reduced_to_tuple(const std::string& name, const Tensor& x, const std::vector<size_t>& axes,
                                     bool keep, const std::function<std::vector<Expr>(const Expr&, Axes)>& fold) {
  const auto is_reduced = [&](size_t i) { return std::ranges::count(axes, i) > 0; };
  Shape shape;
  for (size_t i = 0; i < x.shape().size(); ++i) {
    if (keep || !is_reduced(i)) shape.push_back(is_reduced(i) ? 1 : x.shape()[i]);
  }
  return compute_tuple(name, shape, [&](const Indices& at) {
    std::vector<Axis> over;
    Indices source;
    for (size_t i = 0; i < x.shape().size(); ++i) {
      if (is_reduced(i)) over.push_back(reduce_axis(fmt::format("r{}", i), x.shape()[i]));
      source.push_back(is_reduced(i) ? over.back() : at[keep ? i : i - over.size()]);
    }
    return fold(x(source), over);
  });
}

}  // namespace

Tensor reduced(const std::string& name, const Tensor& x, const std::vector<size_t>& axes, bool keep, const Fold& fold) {
  return reduced_to_tuple(name, x, axes, keep,
                          [&](const Expr& term, Axes over) { return std::vector{fold(term, over)}; })[0];
}

std::vector<size_t> axes_from(size_t first, const Tensor& x) {
  std::vector<size_t> axes(x.shape().size() - std::min(first, x.shape().size()));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Expr wide_sum(const Expr& x, Axes axes) { return sum(widen(x), axes); }

Expr wide_mean(const Expr& x, Axes axes) {
  const Expr total = wide_sum(x, axes);
  const Expr count = tidy(cast(total.type(), element_count(extents_of(axes))));
  // Integer means round toward zero.
  return is_signed_integer(x.type()) ? select(total < 0, -(-total / count), total / count) : total / count;
}

Tensor softmax(const Node& n, const std::string& name, const std::vector<size_t>& axes, bool logarithm) {
  const Tensor& x = n.input(0);
  check_float("the input", x);
  const Tensor top = reduced(name + ".max", x, axes, true, greatest);
  const Tensor powers = elementwise(name + ".exp", {x, top}, [](Elements e) { return exp(widen(e[0]) - widen(e[1])); });
  if (logarithm && n.corrects()) {
    // The greatest power is 1, and would swallow the small ones that make the logarithm of a near certainty.
    const std::vector<Tensor> sums =
        reduced_to_tuple(name + ".sum", powers, axes, true, [](const Expr& power, Axes over) {
          return sums_of(select(power == 1, power, 0), select(power == 1, 0, power), over);
        });
    return elementwise(name, {x, top, sums[0], sums[1]},
                       [&](Elements e) { return cast(x.type(), widen(e[0]) - widen(e[1]) - log1p(e[2] - 1 + e[3])); });
  }
  const Tensor total = reduced(name + ".sum", powers, axes, true, wide_sum);
  if (!logarithm) return elementwise(name, {powers, total}, [&](Elements e) { return cast(x.type(), e[0] / e[1]); });
  return elementwise(name, {x, top, total},
                     [&](Elements e) { return cast(x.type(), widen(e[0]) - widen(e[1]) - log(e[2])); });
}

std::vector<Converter> reduction_converters() {
  const std::vector<std::string_view> reduce = {"axes", "keepdims", "noop_with_empty_axes"};
  const std::vector<std::string_view> arg = {"axis", "keepdims", "select_last_index"};
  return {
      {"ArgMax", 1, arg, convert_arg<argmax>},
      {"ArgMin", 1, arg, convert_arg<argmin>},
      {"ReduceL1", 2, reduce, convert_reduce<sum_of_magnitudes>},
      {"ReduceL2", 2, reduce, convert_reduce<euclidean_norm>},
      {"ReduceLogSum", 2, reduce, convert_reduce<log_of_sum>},
      {"ReduceLogSumExp", 2, reduce, convert_log_sum_exp},
      {"ReduceMax", 2, reduce, convert_reduce<greatest>},
      {"ReduceMean", 2, reduce, convert_mean},
      {"ReduceMin", 2, reduce, convert_reduce<least>},
      {"ReduceProd", 2, reduce, convert_reduce<wide_product>},
      {"ReduceSum", 2, reduce, convert_reduce<wide_sum>},
      {"ReduceSumSquare", 2, reduce, convert_reduce<sum_of_squares>},
      {"TopK", 2, {"axis", "k", "largest", "sorted"}, convert_top_k},
  };
}

}  // namespace weft::importer
