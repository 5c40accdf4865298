#include <weft/interop/onnx/resize_sampling.h>
#include <weft/ir/reduction.h>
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

void apply_sizes(const Node& n, const std::vector<double>& sizes, std::vector<ResizedAxis>& axes) {
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].output = checked_length(sizes[i], axes[i]);
    axes[i].numerator = sizes[i];
    axes[i].denominator = static_cast<double>(axes[i].input);
  }
  const std::string policy = n.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch") return;
  const auto scale = [](const ResizedAxis& axis) { return axis.numerator / axis.denominator; };
  const ResizedAxis ruling =
      policy == "not_larger" ? std::ranges::min(axes, {}, scale) : std::ranges::max(axes, {}, scale);
  for (ResizedAxis& axis : axes) {
    axis.numerator = ruling.numerator;
    axis.denominator = ruling.denominator;
    const double exact = std::floor((scale(ruling) * static_cast<double>(axis.input)) + 0.5);
    const double rounded = std::round(ruling.scale() * static_cast<float>(axis.input));
    axis.output = checked_length(rounded != exact && n.corrects() ? rounded : exact, axis);
  }
}

std::vector<ResizedAxis> resized_axes(const Node& n) {
  const Tensor& x = n.input(0);
  std::vector<int64_t> named(x.rank());
  std::iota(named.begin(), named.end(), 0);
  std::vector<ResizedAxis> axes;
  for (const size_t axis : axes_in(n.integers("axes").empty() ? named : n.integers("axes"), x.rank())) {
    axes.push_back({axis, x.extents()[axis]});
  }

  const std::vector<double> scales = n.has("scales") ? n.reals("scales") : n.known_reals(is_legacy(n) ? 1 : 2);
  const std::vector<double> sizes = n.known_reals(3);
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != axes.size()) {
    fail<DefinitionError>("it needs either scales or sizes, with one number for each of {} axes", axes.size());
  }
  if (!sizes.empty()) apply_sizes(n, sizes, axes);
  for (size_t i = 0; i < scales.size(); ++i) {
    if (!(scales[i] > 0)) fail<DefinitionError>("scales must be positive, but one is {}", scales[i]);
    axes[i].numerator = scales[i];
    // In float32, where 10 · 0.7 is 7.
    axes[i].output =
        checked_length(std::floor(static_cast<float>(axes[i].input) * static_cast<float>(scales[i])), axes[i]);
  }

  if (coordinate_mode(n) != "tf_crop_and_resize") {
    const bool keeps_shape = std::ranges::equal(axes, axes, {}, &ResizedAxis::input, &ResizedAxis::output);
    const bool antialiases = is_linear(n) && n.flag("antialias");
    for (ResizedAxis& axis : axes) axis.is_copied = keeps_shape || (antialiases && axis.input == axis.output);
    return axes;
  }
  const std::vector<double> roi = n.known_reals(1);
  if (roi.size() != 2 * axes.size() || !std::ranges::all_of(roi, [](double bound) { return std::isfinite(bound); })) {
    fail<DefinitionError>("roi must have {} finite numbers", 2 * axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].crop_start = roi[i];
    axes[i].crop_end = roi[axes.size() + i];
  }
  return axes;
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
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double at = sampling.indices[i] + static_cast<double>(tap - radius);
      const bool excluded = n.flag("exclude_outside") && (at < 0 || at >= static_cast<double>(axis.input));
      weights.push_back(excluded ? 0 : filter_at(n, std::abs(at - centre) * numerator / axis.denominator));
    }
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

/// One axis after another, since all modes are separable.
Outputs convert_resize(Node& n) {
  Tensor y = n.input(0);
  const DType type = y.type();
  if (is_linear(n)) check_float("the input of a linear or cubic resize", y);
  std::vector<ResizedAxis> axes = resized_axes(n);
  std::erase_if(axes, [](const ResizedAxis& axis) {
    return axis.output == axis.input && axis.numerator == axis.denominator && axis.crop_start == 0 &&
           axis.crop_end == 1;
  });
  for (const ResizedAxis& axis : axes) {
    const bool is_last = &axis == &axes.back();
    y = resize_axis(n, is_last ? n.name : fmt::format("{}.axis{}", n.name, axis.axis), y, axis,
                    is_last ? type : sum_type(type));
  }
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
