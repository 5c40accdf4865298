#include <weft/interop/onnx/resize_sampling.h>
#include <weft/interop/onnx/size_arithmetic.h>
#include <weft/ir/node.h>
#include <weft/ir/reduction.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::importer {
namespace {

int64_t checked_length(double length, const ResizedAxis& axis) {
  if (length > longest_axis) {
    fail<DefinitionError>("axis {} would take a table of {} elements, more than the limit of {} (2^22)", axis.axis,
                          length, longest_axis);
  }
  if (!(length >= 0) || (axis.input == 0 && length > 0)) {
    fail<DefinitionError>("cannot resize axis {} from {} elements to {}", axis.axis, axis.input, length);
  }
  return static_cast<int64_t>(length);
}

void keep_aspect_ratio(const Node& n, bool not_larger, std::vector<ResizedAxis>& axes) {
  const auto scale = [](const ResizedAxis& axis) { return axis.numerator / axis.denominator; };
  const ResizedAxis ruling = not_larger ? std::ranges::min(axes, {}, scale) : std::ranges::max(axes, {}, scale);
  for (ResizedAxis& axis : axes) {
    axis.numerator = ruling.numerator;
    axis.denominator = ruling.denominator;
    const double exact = std::floor((scale(ruling) * static_cast<double>(axis.input)) + 0.5);
    const double rounded = std::round(ruling.scale() * static_cast<float>(axis.input));
    axis.output = checked_length(rounded != exact && n.corrects() ? rounded : exact, axis);
  }
}

/// The axes that a node names. Fixed ones are resized by tables, and ranged ones by formulas.
struct Resizing {
  std::vector<ResizedAxis> fixed;
  std::vector<RangedAxis> ranged;
  Expr keeps_shape = true;

  void add_by_size(ResizedAxis axis, const Expr& input, const Expr& output) {
    if (is_constant(input) && is_constant(output)) {
      axis.numerator = static_cast<double>(*output.as_integer());
      axis.denominator = static_cast<double>(axis.input);
      axis.output = checked_length(axis.numerator, axis);
      fixed.push_back(axis);
      return;
    }
    const auto factor = exact_quotient(output, input);
    const Expr scale = factor && is_constant(*factor) ? cast(f32, *factor) : cast(f32, output) / cast(f32, input);
    add_ranged(axis, {axis.axis, input, output, tidy(scale)});
  }

  /// The length is multiplied in float32, where 10 · 0.7 is 7.
  void add_by_scale(ResizedAxis axis, const Expr& input, double scale) {
    if (!(scale > 0)) fail<DefinitionError>("scales must be positive, but one is {}", scale);
    const auto factor = static_cast<float>(scale);
    if (is_constant(input)) {
      axis.numerator = scale;
      axis.output = checked_length(std::floor(static_cast<float>(axis.input) * factor), axis);
      fixed.push_back(axis);
      return;
    }
    const Expr output = factor == std::floor(factor) ? count_of({input, checked_length(factor, {axis.axis, 1})})
                                                     : as_extent(floor(cast(f32, input) * factor));
    add_ranged(axis, {axis.axis, input, output, factor});
  }

  void add_ranged(const ResizedAxis& crop, const RangedAxis& axis) {
    if (crop.crop_start != 0 || crop.crop_end != 1) fail<DefinitionError>("cropping a ranged axis is not supported");
    const auto* scale = as<Real>(axis.scale);
    if (scale == nullptr || scale->value != 1) ranged.push_back(axis);
  }
};

Resizing resizing_of(const Node& n) {
  const Tensor& x = n.input(0);
  std::vector<int64_t> all(x.rank());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<size_t> axes = axes_in(n.integers("axes").empty() ? all : n.integers("axes"), x.rank());
  const std::vector<double> scales = n.has("scales") ? n.reals("scales") : n.known_reals(is_legacy(n) ? 1 : 2);
  const Shape sizes = n.given(3) && count_of(n.input(3).shape()).as_integer() != 0 ? n.known_extents(3) : Shape();
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size()) {
    fail<DefinitionError>("it needs either scales or sizes, with one number for each of {} axes", axes.size());
  }
  const bool crops = coordinate_mode(n) == "tf_crop_and_resize";
  const std::vector<double> roi = crops ? n.known_reals(1) : std::vector<double>();
  if (crops &&
      (roi.size() != 2 * axes.size() || !std::ranges::all_of(roi, [](double at) { return std::isfinite(at); }))) {
    fail<DefinitionError>("roi must have {} finite numbers", 2 * axes.size());
  }

  Resizing result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr& input = x.shape()[axes[i]];
    const ResizedAxis axis{.axis = axes[i],
                           .input = input.as_integer().value_or(0),
                           .crop_start = crops ? roi[i] : 0,
                           .crop_end = crops ? roi[axes.size() + i] : 1};
    if (sizes.empty()) result.add_by_scale(axis, input, scales[i]);
    if (scales.empty()) result.add_by_size(axis, input, sizes[i]);
  }
  if (const std::string policy = n.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch" && scales.empty()) {
    if (result.fixed.size() < axes.size()) fail<DefinitionError>("{} is not supported for a ranged axis", policy);
    keep_aspect_ratio(n, policy == "not_larger", result.fixed);
  }
  if (!result.ranged.empty() && (crops || is_cubic(n) || (is_linear(n) && n.flag("antialias")))) {
    fail<DefinitionError>("a cubic, antialiased or cropping resize of a ranged axis is not supported");
  }
  if (crops) return result;

  Expr keeps = std::ranges::equal(result.fixed, result.fixed, {}, &ResizedAxis::input, &ResizedAxis::output);
  for (const RangedAxis& axis : result.ranged) keeps = keeps && axis.input == axis.output;
  result.keeps_shape = simplify(keeps);
  const bool antialiases = is_linear(n) && n.flag("antialias");
  for (ResizedAxis& axis : result.fixed)
    axis.is_copied = is_true(result.keeps_shape) || (antialiases && axis.input == axis.output);
  return result;
}

/// The weight of an element at this distance from an output's position.
double filter_at(const Node& n, double distance) {
  if (!is_cubic(n)) return std::max(0.0, 1 - distance);
  const double a = n.real("cubic_coeff_a", -0.75);
  return distance <= 1 ? cubic_near(distance, a) : cubic_far(std::min(distance, 2.0), a);
}

bool widens_filter(const Node& n, const ResizedAxis& axis) {
  return is_linear(n) && n.flag("antialias") && axis.numerator < axis.denominator;
}

/// Antialiased shrinking widens the filter by the inverse of the scale. Row `i` holds output `i`'s weights, for the
/// elements from `radius` before `indices[i]` on.
Buffer filter_weights(const Node& n, const ResizedAxis& axis, const Sampling& sampling, int64_t radius, DType type) {
  const int64_t taps = 2 * radius + 2;
  const bool copies = axis.is_copied && n.corrects();
  const double numerator = copies || !widens_filter(n, axis) ? axis.denominator : axis.numerator;
  std::vector<double> weights;
  for (int64_t i = 0; i < axis.output; ++i) {
    const double centre = sampling.positions[i];
    const auto weight_of = [&](int64_t tap) {
      const double at = sampling.indices[i] + static_cast<double>(tap - radius);
      const bool excluded = n.flag("exclude_outside") && (at < 0 || at >= static_cast<double>(axis.input));
      return excluded ? 0 : filter_at(n, std::abs(at - centre) * numerator / axis.denominator);
    };
    for (int64_t tap = 0; tap < taps; ++tap) weights.push_back(weight_of(tap));
    // A position before the first element reaches one further, where that element repeats.
    if (is_cubic(n) && centre < 0) weights.end()[-taps] += weight_of(-1);
    const double total = std::reduce(weights.end() - taps, weights.end());
    std::for_each(weights.end() - taps, weights.end(), [&](double& weight) { weight /= total; });
  }
  return Buffer::of(type, {axis.output, taps}, weights);
}

Tensor resize_axis(const Node& n, const std::string& name, const Tensor& x, const ResizedAxis& axis, DType type) {
  const bool linear = is_linear(n);
  Shape shape = x.shape();
  shape[axis.axis] = axis.output;
  return compute(name, shape, [&](const Indices& at) {
    const Expr& i = at[axis.axis];
    Indices source = at;
    const Sampling sampling = sampling_of(n, name, axis, i);
    source[axis.axis] = sampling.index;
    Expr value = x(source);
    if ((widens_filter(n, axis) || is_cubic(n)) && axis.output > 0) {
      const double reach = (is_cubic(n) ? 2 : 1) * axis.denominator / axis.numerator;
      const int64_t radius = widens_filter(n, axis) ? checked_length(std::ceil(reach), axis) : 1;
      checked_length(static_cast<double>(axis.input), axis);
      const Tensor weights = constant(name + ".filter", filter_weights(n, axis, sampling, radius, sum_type(x.type())));
      const Axis tap = reduce_axis("tap", weights.shape()[1]);
      source[axis.axis] = clamp(source[axis.axis] + tap - radius, 0, axis.input - 1);
      value = sum(widen(x(source)) * weights(i, tap), {tap});
    } else if (linear) {
      source[axis.axis] = min(source[axis.axis] + 1, axis.input - 1);
      const Expr share =
          constant(name + ".fraction", Buffer::of(sum_type(x.type()), {axis.output}, sampling.fractions))(i);
      value = widen(value) * (1 - share) + widen(x(source)) * share;
    }
    if (coordinate_mode(n) != "tf_crop_and_resize") return cast(type, value);
    const Expr outside = cast(type, n.real("extrapolation_value", 0));
    return select(constant(name + ".inside", Buffer::of(boolean, {axis.output}, sampling.inside))(i), cast(type, value),
                  outside);
  });
}

Tensor resize_axis(const Node& n, const std::string& name, const Tensor& x, const RangedAxis& axis,
                   const Expr& is_copied, DType type) {
  Shape shape = x.shape();
  shape[axis.axis] = axis.output;
  const auto sample = [&](const Expr& i) { return sample_of(n, axis, is_copied, i); };
  const Tensor shares = compute(name + ".fraction", {axis.output}, [&](const Expr& i) { return sample(i).fraction; });
  return compute(name, shape, [&](Indices at) {
    const Expr i = at[axis.axis];
    at[axis.axis] = sample(i).index;
    const Expr first = x(at);
    if (!is_linear(n)) return cast(type, first);
    at[axis.axis] = min(at[axis.axis] + 1, axis.input - 1);
    const Expr share = cast(sum_type(x.type()), shares(i));
    return cast(type, widen(first) * (1 - share) + widen(x(at)) * share);
  });
}

/// One axis after another, since all modes are separable.
Outputs convert_resize(Node& n) {
  Tensor y = n.input(0);
  const DType type = y.type();
  if (is_linear(n)) check_float("the input of a linear or cubic resize", y);
  auto [fixed, ranged, keeps_shape] = resizing_of(n);
  std::erase_if(fixed, [](const ResizedAxis& axis) {
    return axis.output == axis.input && axis.numerator == axis.denominator && axis.crop_start == 0 &&
           axis.crop_end == 1;
  });
  size_t left = fixed.size() + ranged.size();
  const auto apply = [&](const auto& axis, const auto&... more) {
    const bool is_last = --left == 0;
    const std::string name = is_last ? n.name : fmt::format("{}.axis{}", n.name, axis.axis);
    y = resize_axis(n, name, y, axis, more..., is_last ? type : sum_type(type));
  };
  for (const ResizedAxis& axis : fixed) apply(axis);
  for (const RangedAxis& axis : ranged) apply(axis, keeps_shape);
  return y;
}

}  // namespace

std::vector<Converter> resize_converters() {
  constexpr std::string_view coordinates =
      "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
      "tf_half_pixel_for_nn|tf_crop_and_resize";
  return {
      {"Resize",
       4,
       {"antialias", "axes", coordinates, "cubic_coeff_a", "exclude_outside", "extrapolation_value",
        "keep_aspect_ratio_policy=stretch|not_larger|not_smaller", "mode=nearest|linear|cubic",
        "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil"},
       convert_resize},
      {"Upsample", 2, {"mode=nearest|linear|bilinear", "scales"}, convert_resize},
  };
}

}  // namespace weft::importer
