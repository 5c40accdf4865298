#include <weft/interop/onnx/resize_sampling.h>
#include <weft/ir/interpreter.h>
#include <weft/ir/node.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::importer {
namespace {

/// A linear resize whose positions move by less than this share of an element keeps the tables of release 0.1, which
/// worked in float64. Tables are part of a formula's hash, so that hash stays the same where the results hardly differ.
constexpr double negligible_shift = 0x1p-19;

/// How far a few float32 operations may move a position, relative to it.
constexpr double float32_drift = 0x1p-21;

/// Where output element `at` lies in the input by ONNX's definition, in float64.
double exact_position(std::string_view mode, const ResizedAxis& axis, double at) {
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

/// The same with onnxruntime's roundings, and with the output's whole length where ONNX takes `input · scale`.
Expr float32_position(std::string_view mode, const RangedAxis& axis, const Expr& index) {
  const Expr at = cast(f32, index), input = cast(f32, axis.input), output = cast(f32, axis.output);
  const Expr& scale = axis.scale;
  if (mode == "asymmetric") return at / scale;
  if (mode == "tf_half_pixel_for_nn") return (at + 0.5F) / scale;
  if (mode == "align_corners") return select(axis.output <= 1, 0.0F, at * (input - 1) / (output - 1));
  if (mode == "pytorch_half_pixel") return select(axis.output <= 1, 0.0F, (at + 0.5F) / scale - 0.5F);
  if (mode == "half_pixel") return (at + 0.5F) / scale - 0.5F;
  const Expr shift = input / 2 * (1 - output / (scale * input));
  return cast(f32, cast(f64, shift) + (cast(f64, index) + 0.5) / cast(f64, scale) - 0.5);
}

Expr float32_position(std::string_view mode, const ResizedAxis& axis, const Expr& index) {
  if (axis.is_copied) return cast(f32, index);
  if (mode != "tf_crop_and_resize")
    return tidy(float32_position(mode, RangedAxis{axis.axis, axis.input, axis.output, axis.scale()}, index));
  const auto input = static_cast<float>(axis.input), output = static_cast<float>(axis.output);
  const Expr start = static_cast<float>(axis.crop_start), end = static_cast<float>(axis.crop_end);
  if (axis.output <= 1) return (start + end) * 0.5F * (input - 1);
  return start * (input - 1) + cast(f32, index) * (end - start) * (input - 1) / (output - 1);
}

/// How a position becomes the element that it reads first.
std::string rounding_of(const Node& n, bool shrinks) {
  const char* legacy_mode = shrinks ? "ceil" : "floor";
  return is_linear(n) ? "floor" : n.text("nearest_mode", is_legacy(n) ? legacy_mode : "round_prefer_floor");
}

/// `Number` is `double`, or a float64 `Expr`.
template <class Number>
Number rounded(std::string_view rounding, const Number& position) {
  using std::ceil, std::floor;
  if (rounding == "floor") return floor(position);
  if (rounding == "ceil") return ceil(position);
  return rounding == "round_prefer_floor" ? ceil(position - 0.5) : floor(position + 0.5);
}

template <class Number>
Number element_at(const Node& n, const ResizedAxis& axis, const Number& position) {
  return rounded(rounding_of(n, axis.numerator < 1), position);
}

/// The element that output `at` reads first, as a quotient of integers, if the axis grows by a whole factor.
std::optional<Expr> element_by_factor(const Node& n, const RangedAxis& axis, const Expr& at) {
  const std::string mode = coordinate_mode(n), rounding = rounding_of(n, false);
  const auto* scale = as<Real>(axis.scale);
  if (scale == nullptr || scale->value < 2 || scale->value > longest_axis || scale->value != std::floor(scale->value))
    return {};
  if (mode == "align_corners" || mode == "tf_half_pixel_for_nn") return {};
  // Positions are counted in steps of 1 / (2·factor).
  const auto factor = static_cast<int64_t>(scale->value);
  const int64_t start = mode == "asymmetric" ? 0 : 1 - factor;
  const int64_t half = rounding == "round_prefer_floor" ? factor - 1 : factor;
  const int64_t lift = rounding == "floor" ? 0 : rounding == "ceil" ? 2 * factor - 1 : half;
  return tidy((at + floor_div(start + lift, 2)) / factor);
}

/// All but its `index`. The positions are `position(i)`.
Sampling tables_of(const Node& n, const ResizedAxis& axis, const std::function<double(int64_t)>& position) {
  Sampling sampling;
  const bool crops = coordinate_mode(n) == "tf_crop_and_resize";
  for (int64_t i = 0; i < axis.output; ++i) {
    sampling.positions.push_back(position(i));
    const double clamped = std::clamp(sampling.positions.back(), 0.0, static_cast<double>(axis.input - 1));
    sampling.indices.push_back(element_at(n, axis, clamped));
    sampling.fractions.push_back(clamped - sampling.indices.back());
    sampling.inside.push_back(!crops || clamped == sampling.positions.back() ? 1 : 0);
  }
  return sampling;
}

/// `table[at]` as `(a·at + b) / d`, if it follows that rule. Most tables do, and in that form the reads can be proved
/// in range and vectorized.
std::optional<Expr> as_quotient(const std::vector<double>& table, const ResizedAxis& axis, const Expr& at) {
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
  return std::nullopt;
}

bool are_close(const Sampling& a, const Sampling& b, double absolute, double relative) {
  return std::ranges::equal(a.positions, b.positions,
                            [&](double x, double y) { return std::abs(x - y) <= absolute + (relative * std::abs(x)); });
}

}  // namespace

std::string coordinate_mode(const Node& n) {
  return n.text("coordinate_transformation_mode", is_legacy(n) ? "asymmetric" : "half_pixel");
}

Sampling sampling_of(const Node& n, const std::string& name, const ResizedAxis& axis, const Expr& at) {
  const std::string mode = coordinate_mode(n);
  const Sampling exact =
      tables_of(n, axis, [&](int64_t i) { return exact_position(mode, axis, static_cast<double>(i)); });
  const auto formula = [&](const Expr& i) { return float32_position(mode, axis, i); };
  const Buffer positions = interpret({compute(name, {axis.output}, formula)}, {}, {})[0];
  Sampling result = tables_of(n, axis, [&](int64_t i) { return positions.get(i); });

  // `exact` is what release 0.1 built. It is kept, and with it the hash, wherever it is as good.
  const bool agree = exact.inside == result.inside &&
                     (is_linear(n) ? are_close(exact, result, negligible_shift, 0) : exact.indices == result.indices);
  if (agree || !n.corrects()) {
    result = exact;
  } else if (is_linear(n) && are_close(exact, result, negligible_shift, float32_drift)) {
    // A position that has slipped just past an element would spoil the rule that the indices follow.
    for (size_t i = 0; i < exact.indices.size(); ++i) {
      result.fractions[i] = std::clamp(result.fractions[i] + result.indices[i] - exact.indices[i], 0.0, 1.0);
    }
    result.indices = exact.indices;
  }

  // A table is a stage, and saved schedules number the stages: so the exact indices alone decide whether there is one.
  const int64_t last = axis.input - 1;
  if (!as_quotient(exact.indices, axis, at)) {
    result.index = clamp(constant(name + ".index", Buffer::of(i64, {axis.output}, result.indices))(at), 0, last);
  } else if (const auto quotient = as_quotient(result.indices, axis, at)) {
    result.index = *quotient;
  } else {
    result.index = clamp(cast(i64, element_at(n, axis, cast(f64, formula(at)))), 0, last);
  }
  return result;
}

Sample sample_of(const Node& n, const RangedAxis& axis, const Expr& is_copied, const Expr& at) {
  const Expr last = axis.input - 1;
  const Expr unclamped = select(is_copied, cast(f32, at), float32_position(coordinate_mode(n), axis, at));
  const Expr position = clamp(tidy(unclamped), 0, cast(f32, last));
  const auto* scale = as<Real>(axis.scale);
  const std::string rounding = rounding_of(n, scale != nullptr && scale->value < 1);
  const Expr element = element_by_factor(n, axis, at).value_or(cast(i64, rounded(rounding, cast(f64, position))));
  const Expr index = clamp(element, 0, last);
  return {index, position - cast(f32, index)};
}

}  // namespace weft::importer
