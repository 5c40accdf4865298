#pragma once

#include <weft/interop/onnx/node.h>

#include <string>
#include <vector>

namespace weft::importer {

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
  bool is_copied = false;  ///< it keeps its length, and onnxruntime then ignores its scale

  float scale() const { return static_cast<float>(numerator) / static_cast<float>(denominator); }
};

/// An axis whose length is an expression of ranged dimensions, before or after.
struct RangedAxis {
  size_t axis;
  Expr input;
  Expr output;
  Expr scale;  ///< a float32
};

/// The `coordinate_transformation_mode` of a Resize or Upsample.
std::string coordinate_mode(const Node& n);

/// Before opset 11 there were neither coordinate modes nor nearest modes.
inline bool is_legacy(const Node& n) { return n.file.op == "Upsample" || n.opset < 11; }

/// Whether it interpolates, as a cubic resize does too.
inline bool is_linear(const Node& n) { return n.text("mode", "nearest") != "nearest"; }

inline bool is_cubic(const Node& n) { return n.text("mode", "nearest") == "cubic"; }

/// Keys' cubic kernel with the parameter `a`, at a distance of up to 1 and from 1 to 2. `Number` may be an `Expr`.
template <class Number>
Number cubic_near(const Number& distance, double a) {
  return (distance * (a + 2) - (a + 3)) * distance * distance + 1;
}
template <class Number>
Number cubic_far(const Number& distance, double a) {
  return (distance - 1) * (distance - 2) * (distance - 2) * a;
}

/// Where the outputs along one axis lie in the input.
struct Sampling {
  std::vector<double> positions;
  std::vector<double> indices;    ///< of the nearest element, or for a linear resize the one before
  std::vector<double> fractions;  ///< of the way from there to the next
  std::vector<double> inside;     ///< 1 or 0
  Expr index;                     ///< `indices[at]`
};

/// Follows onnxruntime, which computes positions in float32. Tables are named after `name`.
Sampling sampling_of(const Node& n, const std::string& name, const ResizedAxis& axis, const Expr& at);

struct Sample {
  Expr index;     ///< as in `Sampling`
  Expr fraction;  ///< a float32
};

/// The same for one output of a nearest or linear resize, as formulas. Where `is_copied` holds, the scale is ignored.
Sample sample_of(const Node& n, const RangedAxis& axis, const Expr& is_copied, const Expr& at);

}  // namespace weft::importer
