#include <weft/interop/onnx/node.h>
#include <weft/interop/onnx/size_arithmetic.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <cmath>

// Operators that make constants, read shapes, or change nothing but a shape.

namespace weft::importer {
namespace {

Buffer integer_buffer(const std::vector<int64_t>& values) {
  Buffer buffer(i64, {std::ssize(values)});
  std::ranges::copy(values, buffer.as<int64_t>().begin());
  return buffer;
}

Shape known_shape(const Node& n, size_t i) {
  check_rank("the shape", n.input(i), 1);
  return checked_shape(n.known_extents(i), "the result");
}

/// A table, unless an extent is an expression of ranged dimensions.
Tensor list_tensor(const std::string& name, const Shape& extents) {
  if (std::ranges::all_of(extents, is_constant)) {
    std::vector<int64_t> values;
    for (const Expr& extent : extents) values.push_back(*extent.as_integer());
    return constant(name, integer_buffer(values));
  }
  return compute(name, {std::ssize(extents)}, [&](const Expr& i) {
    Expr element = extents[0];
    for (int64_t at = 1; at < std::ssize(extents); ++at) element = select(i == at, extents[at], element);
    return element;
  });
}

Buffer constant_value(const Node& n) {
  if (n.file.tensor) return *n.file.tensor;
  if (n.has("value_float")) return Buffer::of(f32, {}, {n.real("value_float", 0)});
  if (n.has("value_floats")) return Buffer::of(f32, {std::ssize(n.reals("value_floats"))}, n.reals("value_floats"));
  if (n.has("value_int")) return Buffer::scalar(n.integer("value_int", 0));
  if (n.has("value_ints")) return integer_buffer(n.integers("value_ints"));
  fail<DefinitionError>("it has no value");
}

/// Some exporters store weights in Constant nodes; those become parameters, as initializers do.
Outputs convert_constant(Node& n) {
  const Buffer value = constant_value(n);
  return value.size() <= 2 * limits::rank && !is_float(value.type()) ? constant(n.name, value)
                                                                     : n.known.weights(n.name, value);
}

Outputs convert_constant_of_shape(Node& n) {
  const Tensor value = constant(n.name + ".value", n.file.tensor.value_or(Buffer(f32, {1})));
  if (element_count(value.shape()).as_integer() != 1) fail<DefinitionError>("attribute 'value' must have one element");
  return compute(n.name, known_shape(n, 0), [&](const Indices&) { return value(Indices(value.rank(), 0)); });
}

Outputs convert_shape(Node& n) {
  const Shape& extents = n.input(0).shape();
  const int64_t rank = n.input(0).rank();
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(n.integer("start", 0));
  const int64_t end = std::max(start, bound(n.integer("end", rank)));
  return list_tensor(n.name, {extents.begin() + start, extents.begin() + end});
}

Outputs convert_size(Node& n) {
  Expr count = count_of(n.input(0).shape());
  return is_constant(count) ? constant(n.name, Buffer::scalar(*count.as_integer()))
                            : compute(n.name, {}, [&] { return count; });
}

/// Integers are counted exactly. Floats are subtracted in float32, unless they are float64, and divided in float64.
double range_count(const Node& n) {
  const DType type = n.input(0).type();
  if (is_float(type)) {
    const double distance = Buffer::of(sum_type(type), {}, {n.known_reals(1)[0] - n.known_reals(0)[0]}).get(0);
    return std::ceil(distance / n.known_reals(2)[0]);
  }
  const int64_t start = n.known_integers(0)[0], limit = n.known_integers(1)[0], delta = n.known_integers(2)[0];
  if (delta == 0) return NAN;
  if (start == limit || (start < limit) != (delta > 0)) return 0;
  const auto gap = [](int64_t a, int64_t b) { return static_cast<uint64_t>(std::max(a, b)) - std::min(a, b); };
  const uint64_t steps = (gap(start, limit) - 1) / gap(delta, 0);
  return static_cast<double>(steps) + 1;
}

int64_t fixed_range_length(const Node& n, bool has_one_type) {
  double count = std::ceil((n.known_reals(1)[0] - n.known_reals(0)[0]) / n.known_reals(2)[0]);
  if (has_one_type && range_count(n) != count && n.corrects()) count = range_count(n);
  if (!has_one_type || !std::isfinite(count) || count > static_cast<double>(limits::elements)) {
    fail<DefinitionError>("start, limit and delta must have one type and give a finite range");
  }
  return static_cast<int64_t>(std::max(count, 0.0));
}

/// As `range_count`, where the ends may be expressions of ranged dimensions.
Expr range_length(const Node& n) {
  const DType type = n.input(0).type();
  const bool has_one_type = n.input(1).type() == type && n.input(2).type() == type;
  const Expr start = n.known.symbolic_operand(n.input(0))[0], limit = n.known.symbolic_operand(n.input(1))[0];
  if (!has_one_type || (is_constant(start) && is_constant(limit)) || n.known_reals(2)[0] == 0)
    return fixed_range_length(n, has_one_type);
  if (is_float(type)) {
    const Expr steps = cast(f64, widen(limit) - widen(start)) / n.known_reals(2)[0];
    return canonical(max(as_extent(ceil(steps)), 0));
  }
  const int64_t delta = std::clamp(n.known_integers(2)[0], -limits::elements, limits::elements);
  const Expr distance = (as_extent(limit) - as_extent(start)) * (delta > 0 ? 1 : -1);
  return canonical(max((distance + (std::abs(delta) - 1)) / std::abs(delta), 0));
}

/// 16-bit floats count in float32, whatever `stash_type` says.
Outputs convert_range(Node& n) {
  const Expr start = n.scalar(0);
  n.scalar(1);
  const Expr delta = n.scalar(2);
  const DType type = start.type();
  const Expr length = range_length(n);
  const DType wide = sum_type(type) != type && n.corrects() ? sum_type(type) : type;
  return compute(n.name, {length},
                 [&](const Expr& i) { return cast(type, cast(wide, start) + cast(wide, i) * cast(wide, delta)); });
}

/// In the new shape, 0 copies an extent unless `allowzero`, and -1 takes what is left.
Outputs convert_reshape(Node& n) {
  const Tensor& x = n.input(0);
  if (!n.has("shape")) check_rank("the shape", n.input(1), 1);
  const Shape wanted = n.list_of_extents("shape", 1);
  const bool zero_copies = !n.flag("allowzero");
  Shape shape;
  std::vector<size_t> open;
  for (const Expr& extent : wanted) {
    const size_t axis = shape.size();
    const bool is_own = axis < x.shape().size() && same_extent(extent, x.shape()[axis]);
    if (!is_constant(extent) && !is_own && !prove(extent >= (zero_copies ? 1 : 0)))
      fail<DefinitionError>("the new extent {} may be 0 or -1, which have meanings of their own", to_string(extent));
    if (extent.as_integer() == -1) open.push_back(axis);
    const bool copied = zero_copies && extent.as_integer() == 0;
    if (copied) shape.push_back(x.shape()[axis_in(std::ssize(shape), x.rank())]);
    if (!copied) shape.push_back(extent.as_integer() == -1 ? 1 : extent);
  }
  if (!open.empty()) {
    const auto rest = exact_quotient(count_of(x.shape()), count_of(shape));
    if (open.size() > 1 || !rest)
      fail<DefinitionError>("shape {} cannot become {}", describe(x.shape()), describe(wanted));
    shape[open[0]] = *rest;
  }
  return reshaped(n.name, x, shape);
}

Outputs convert_flatten(Node& n) {
  const Shape& shape = n.input(0).shape();
  const int64_t axis = n.integer("axis", 1);
  const auto cut =
      shape.begin() + (axis == std::ssize(shape) ? axis : static_cast<int64_t>(axis_in(axis, std::ssize(shape))));
  return reshaped(n.name, n.input(0), {count_of(Shape(shape.begin(), cut)), count_of(Shape(cut, shape.end()))});
}

Outputs convert_squeeze(Node& n) {
  const Tensor& x = n.input(0);
  const std::vector<size_t> axes = axes_in(n.list("axes", 1), x.rank());
  Shape shape;
  for (size_t i = 0; i < x.shape().size(); ++i) {
    const bool is_one = x.shape()[i].as_integer() == 1;
    const bool named = std::ranges::count(axes, i) > 0;
    if (named && !is_one) fail<DefinitionError>("axis {} of {} is not 1", i, describe(x.shape()));
    if (axes.empty() && !is_one && !prove(x.shape()[i] != 1))
      fail<DefinitionError>("axis {} of {} is 1 at some sizes, so the rank would vary", i, describe(x.shape()));
    if (axes.empty() ? !is_one : !named) shape.push_back(x.shape()[i]);
  }
  return reshaped(n.name, x, shape);
}

Outputs convert_unsqueeze(Node& n) {
  const std::vector<int64_t> given = n.list("axes", 1);
  if (!n.has("axes") && !n.given(1)) fail<DefinitionError>("axes are missing");
  Shape shape = n.input(0).shape();
  std::vector<size_t> axes = axes_in(given, std::ssize(shape) + std::ssize(given));
  std::ranges::sort(axes);
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return reshaped(n.name, n.input(0), shape);
}

Outputs convert_expand(Node& n) {
  const Tensor& x = n.input(0);
  return compute(n.name, broadcast_shape(x.shape(), known_shape(n, 1)),
                 [&](const Indices& at) { return x(broadcast_index(x.shape(), at)); });
}

}  // namespace

std::vector<Converter> shape_converters() {
  return {
      {"Constant", 0, {"value", "value_float", "value_floats", "value_int", "value_ints"}, convert_constant},
      {"ConstantOfShape", 1, {"value"}, convert_constant_of_shape},
      {"Expand", 2, {}, convert_expand},
      {"Flatten", 1, {"axis"}, convert_flatten},
      {"Range", 3, {"stash_type"}, convert_range},
      {"Reshape", 2, {"allowzero", "shape"}, convert_reshape},
      {"Shape", 1, {"end", "start"}, convert_shape},
      {"Size", 1, {}, convert_size},
      {"Squeeze", 2, {"axes"}, convert_squeeze},
      {"Unsqueeze", 2, {"axes"}, convert_unsqueeze},
  };
}

}  // namespace weft::importer
