#include <weft/interop/onnx/node.h>
#include <weft/ir/reduction.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::importer {
namespace {

/// Each axis gets tables of this many entries at most.
constexpr double longest_axis = 1 << 22;

struct ResizedAxis {
  size_t axis;
  int64_t input;
  int64_t output = 0;
  // The scale is a quotient, so that one from `sizes` stays exact.
  double numerator = 1;
  double denominator = 1;
  double crop_start = 0;
  double crop_end = 1;
};

bool is_legacy(const Node& n) { return n.file.op == "Upsample" || n.opset < 11; }

std::string coordinate_mode(const Node& n) {
  return n.text("coordinate_transformation_mode", is_legacy(n) ? "asymmetric" : "half_pixel");
}

int64_t checked_length(double length, const ResizedAxis& axis) {
  if (!(length >= 0 && length <= longest_axis) || (axis.input == 0 && length > 0)) {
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
    axis.output = checked_length(std::floor((scale(ruling) * static_cast<double>(axis.input)) + 0.5), axis);
  }
}

std::vector<ResizedAxis> resized_axes(const Node& n) {
  const Tensor& x = n.input(0);
  std::vector<int64_t> named(x.rank());
  std::iota(named.begin(), named.end(), 0);
  std::vector<ResizedAxis> axes;
  for (const size_t axis : axes_in(n.has("axes") ? n.integers("axes") : named, x.rank())) {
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

  if (coordinate_mode(n) != "tf_crop_and_resize") return axes;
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

/// Where output element `at` lies in the input.
double coordinate(std::string_view mode, const ResizedAxis& axis, double at) {
  const auto input = static_cast<double>(axis.input);
  const double length = input * axis.numerator / axis.denominator;
  const auto unscaled = [&](double position) { return position * axis.denominator / axis.numerator; };
  if (mode == "asymmetric") return unscaled(at);
  if (mode == "tf_half_pixel_for_nn") return unscaled(at + 0.5);
  if (mode == "align_corners") return length <= 1 ? 0 : at * (input - 1) / (length - 1);
  if (mode == "tf_crop_and_resize") {
    if (length <= 1) return (axis.crop_start + axis.crop_end) * (input - 1) / 2;
    return (axis.crop_start * (input - 1)) + (at * (axis.crop_end - axis.crop_start) * (input - 1) / (length - 1));
  }
  if (mode == "pytorch_half_pixel" && axis.output <= 1) return 0;
  const double shift =
      mode == "half_pixel_symmetric" ? input / 2 * (1 - (static_cast<double>(axis.output) / length)) : 0;
  return shift + unscaled(at + 0.5) - 0.5;
}

double nearest(std::string_view mode, double position) {
  if (mode == "floor") return std::floor(position);
  if (mode == "ceil") return std::ceil(position);
  return mode == "round_prefer_floor" ? std::ceil(position - 0.5) : std::floor(position + 0.5);
}

/// `table[at]`, for entries that are indices of the input. Most tables follow `(a·at + b) / d`, and in that form the
/// reads can be proved in range and vectorized.
Expr look_up(const std::string& name, const std::vector<double>& table, const ResizedAxis& axis, const Expr& at) {
  const int64_t last = axis.input - 1;
  for (const int64_t inset : {0, 1}) {
    if (axis.output <= inset || static_cast<double>(axis.input) > longest_axis) continue;
    const int64_t common = std::gcd(axis.input - inset, axis.output - inset);
    const int64_t a = (axis.input - inset) / common;
    const int64_t d = (axis.output - inset) / common;
    int64_t b = -a * axis.output;
    for (int64_t i = 0; i < axis.output; ++i) {
      if (table[i] > 0) b = std::max(b, (static_cast<int64_t>(table[i]) * d) - (a * i));
    }
    bool fits = true;
    for (int64_t i = 0; i < axis.output; ++i) {
      fits = fits && std::clamp<int64_t>((a * i + b) / d, 0, last) == static_cast<int64_t>(table[i]);
    }
    if (fits) return tidy(clamp((at * a + b) / d, 0, last));
  }
  return clamp(constant(name + ".index", Buffer::of(i64, {axis.output}, table))(at), 0, last);
}

/// Antialiased shrinking widens the linear filter by the inverse of the scale. Row `i` holds output `i`'s weights, for
/// the elements from `radius` before `indices[i]` on.
Buffer filter_weights(const Node& n, const ResizedAxis& axis, const std::vector<double>& indices, int64_t radius,
                      DType type) {
  const int64_t taps = 2 * radius + 2;
  std::vector<double> weights;
  for (int64_t i = 0; i < axis.output; ++i) {
    const double centre = coordinate(coordinate_mode(n), axis, static_cast<double>(i));
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double at = indices[i] + static_cast<double>(tap - radius);
      const bool excluded = n.flag("exclude_outside") && (at < 0 || at >= static_cast<double>(axis.input));
      weights.push_back(excluded ? 0 : std::max(0.0, 1 - std::abs(at - centre) * axis.numerator / axis.denominator));
    }
    const double total = std::reduce(weights.end() - taps, weights.end());
    std::for_each(weights.end() - taps, weights.end(), [&](double& weight) { weight /= total; });
  }
  return Buffer::of(type, {axis.output, taps}, weights);
}

Tensor resize_axis(const Node& n, const std::string& name, const Tensor& x, const ResizedAxis& axis, DType type) {
  const bool linear = n.text("mode", "nearest") != "nearest";
  const std::string mode = coordinate_mode(n);
  const std::string legacy_rounding = axis.numerator < 1 ? "ceil" : "floor";
  const std::string rounding =
      linear ? "floor" : n.text("nearest_mode", is_legacy(n) ? legacy_rounding : "round_prefer_floor");
  const auto last = static_cast<double>(axis.input - 1);
  std::vector<double> indices;
  std::vector<double> fractions;
  std::vector<double> inside;
  for (int64_t i = 0; i < axis.output; ++i) {
    const double exact = coordinate(mode, axis, static_cast<double>(i));
    const double position = std::clamp(exact, 0.0, last);
    indices.push_back(nearest(rounding, position));
    fractions.push_back(position - indices.back());
    inside.push_back(exact == position ? 1 : 0);
  }

  Shape shape = x.shape();
  shape[axis.axis] = axis.output;
  return compute(name, shape, [&](const Indices& at) {
    const Expr& i = at[axis.axis];
    Indices source = at;
    source[axis.axis] = look_up(name, indices, axis, i);
    Expr value = x(source);
    if (linear && n.flag("antialias") && axis.numerator < axis.denominator && axis.output > 0) {
      const int64_t radius = checked_length(std::ceil(axis.denominator / axis.numerator), axis);
      checked_length(static_cast<double>(axis.input), axis);
      const Tensor weights = constant(name + ".filter", filter_weights(n, axis, indices, radius, sum_type(x.type())));
      const Axis tap = reduce_axis("tap", weights.shape()[1]);
      source[axis.axis] = clamp(source[axis.axis] + tap - radius, 0, axis.input - 1);
      value = sum(widen(x(source)) * weights(i, tap), {tap});
    } else if (linear) {
      source[axis.axis] = min(source[axis.axis] + 1, axis.input - 1);
      const Expr share = constant(name + ".fraction", Buffer::of(sum_type(x.type()), {axis.output}, fractions))(i);
      value = widen(value) * (1 - share) + widen(x(source)) * share;
    }
    if (mode != "tf_crop_and_resize") return cast(type, value);
    const Expr outside = cast(type, n.real("extrapolation_value", 0));
    return select(constant(name + ".inside", Buffer::of(boolean, {axis.output}, inside))(i), cast(type, value),
                  outside);
  });
}

/// One axis after another, since both modes are separable.
Outputs convert_resize(Node& n) {
  Tensor y = n.input(0);
  const DType type = y.type();
  if (n.text("mode", "nearest") != "nearest") check_float("the input of a linear resize", y);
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
  // `cubic_coeff_a` changes nothing in these modes.
  return {
      {"Resize",
       4,
       {"antialias", "axes", coordinates, "cubic_coeff_a", "exclude_outside", "extrapolation_value",
        "keep_aspect_ratio_policy=stretch|not_larger|not_smaller", "mode=nearest|linear",
        "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil"},
       convert_resize},
      {"Upsample", 2, {"mode=nearest|linear|bilinear", "scales"}, convert_resize},
  };
}

}  // namespace weft::importer
