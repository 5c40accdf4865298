#include <weft/interop/onnx/node.h>
#include <weft/interop/onnx/size_arithmetic.h>
#include <weft/ir/node.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft::importer {
namespace {

/// Where the element `at` of `shape` lies in `source`. Runs of axes that hold equally many elements are matched with
/// each other, since the analysis can't take apart a position whose strides are sizes.
Indices reshaped_index(const Indices& at, const Shape& shape, const Shape& source) {
  Indices result(source.size(), 0), run;
  Shape extents;
  size_t next = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i].as_integer() == 1) continue;
    run.push_back(at[i]);
    extents.push_back(shape[i]);
    std::vector<size_t> axes;
    Shape counterparts;
    for (size_t j = next; j < source.size() && !run.empty(); ++j) {
      if (source[j].as_integer() == 1) continue;
      axes.push_back(j);
      counterparts.push_back(source[j]);
      if (!same_extent(count_of(counterparts), count_of(extents))) continue;
      for (size_t k = 0; const Expr& index : unflatten(flatten(run, extents), counterparts)) result[axes[k++]] = index;
      run.clear();
      extents.clear();
      next = j + 1;
    }
  }
  return result;
}

}  // namespace

const Tensor& Node::input(size_t i) const {
  if (!given(i)) fail<DefinitionError>("input {} is missing", i);
  return operands[i].tensor;
}

std::vector<Tensor> Node::inputs() const {
  std::vector<Tensor> all = {input(0)};
  for (size_t i = 1; i < operands.size(); ++i) all.push_back(input(i));
  return all;
}

DType Node::type_attribute(std::string_view attribute, std::optional<DType> fallback) const {
  if (const auto type = element_type(integer(attribute, 0))) return *type;
  if (!fallback) fail<DefinitionError>("attribute '{}' is missing", attribute);
  return *fallback;
}

Expr Node::scalar(size_t i) const {
  if (element_count(input(i).shape()).as_integer() != 1) {
    fail<DefinitionError>("input {} must have one element, but its shape is {}", i, describe(input(i).shape()));
  }
  return input(i)(Indices(input(i).rank(), 0));
}

Shape Node::known_extents(size_t i) const {
  if (!given(i)) return {};
  if (is_float(input(i).type()))
    fail<DefinitionError>("input {} must hold integers, not {}", i, name_of(input(i).type()));
  Shape extents = known.symbolic_operand(input(i));
  for (Expr& extent : extents)
    extent = is_constant(extent) ? make_integer(i64, *extent.as_integer()) : as_extent(extent);
  return extents;
}

Shape Node::list_of_extents(std::string_view attribute, size_t i) const {
  if (!has(attribute)) return known_extents(i);
  Shape extents;
  for (const int64_t value : integers(attribute)) extents.push_back(make_integer(i64, value));
  return extents;
}

std::vector<int64_t> Node::known_integers(size_t i) const {
  const std::string role = fmt::format("input {}", i);
  std::vector<int64_t> values;
  for (const Expr& extent : known_extents(i)) values.push_back(constant_extent(role, extent));
  return values;
}

std::vector<double> Node::known_reals(size_t i) const {
  if (!given(i) || element_count(input(i).shape()).as_integer() == 0) return {};
  const Buffer buffer = known.shape_operand(input(i));
  std::vector<double> values;
  for (int64_t at = 0; at < buffer.size(); ++at) values.push_back(buffer.get(at));
  return values;
}

size_t axis_in(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail<DefinitionError>("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<size_t> axes_in(const std::vector<int64_t>& axes, int64_t rank) {
  std::vector<size_t> result;
  for (const int64_t axis : axes) {
    if (std::ranges::count(result, axis_in(axis, rank)) > 0) fail<DefinitionError>("axes {} repeat", describe(axes));
    result.push_back(axis_in(axis, rank));
  }
  return result;
}

Expr index_within(const Expr& extent, const Expr& given) {
  if (!is_integer(given.type())) fail<DefinitionError>("indices must be integers, not {}", name_of(given.type()));
  const Expr index = cast(i64, given);
  return select(index < 0, index + extent, index);
}

Tensor elementwise(const std::string& name, const std::vector<Tensor>& operands,
                   const std::function<Expr(const std::vector<Expr>&)>& formula) {
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shape(shape, operand.shape());
  return compute(name, shape, [&](const Indices& at) {
    std::vector<Expr> elements;
    for (const Tensor& operand : operands) {
      // An operand of the full shape keeps its plain indices, so that it is seen to be read element by element.
      const bool full = std::ranges::equal(operand.shape(), shape, same_extent);
      elements.push_back(operand(full ? at : broadcast_index(operand.shape(), at)));
    }
    return formula(elements);
  });
}

Tensor reshaped(const std::string& name, const Tensor& x, const Shape& shape) {
  if (std::ranges::equal(x.shape(), shape, same_extent)) return x;
  if (!same_extent(count_of(shape), count_of(x.shape()))) {
    fail<DefinitionError>("shape {} cannot become {}", describe(x.shape()), describe(shape));
  }
  const bool is_fixed = is_constant(count_of(shape));
  return compute(name, shape, [&](const Indices& at) {
    return x(is_fixed ? unflatten(flatten(at, shape), x.shape()) : reshaped_index(at, shape, x.shape()));
  });
}

void check_shape(std::string_view role, const Tensor& tensor, const Shape& shape) {
  if (!std::ranges::equal(tensor.shape(), checked_shape(shape, role), same_extent)) {
    fail<DefinitionError>("{} must have the shape {}, not {}", role, describe(shape), describe(tensor.shape()));
  }
}

void check_broadcast(std::string_view role, const Tensor& tensor, const Shape& shape) {
  if (!std::ranges::equal(broadcast_shape(shape, tensor.shape()), shape, same_extent)) {
    fail<DefinitionError>("{} of shape {} does not broadcast to {}", role, describe(tensor.shape()), describe(shape));
  }
}

}  // namespace weft::importer
