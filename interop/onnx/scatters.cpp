// Where several updates go to one element and no reduction is named, the last one wins, as in ONNX's reference code.

#include <weft/interop/onnx/node.h>
#include <weft/ir/reduction.h>
#include <weft/ir/scatter.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft::importer {
namespace {

enum class Merge : uint8_t { none, add, mul, max, min };

Merge merge_of(const Node& n) { return n.choice<Merge>("reduction", {"none", "add", "mul", "max", "min"}); }

/// The data, with each update merged into the element at `indices`. `axes` run over the updates.
Tensor merged(const Node& n, const Indices& indices, const std::vector<Axis>& axes) {
  const Tensor& data = n.input(0);
  const auto number = [&](const Expr& value) { return data.type() == boolean ? cast(i64, value) : widen(value); };
  const Expr term = number(n.input(2)(Indices(axes.begin(), axes.end())));
  const Merge merge = merge_of(n);
  const auto reducer = merge == Merge::add   ? sum
                       : merge == Merge::mul ? product
                       : merge == Merge::max ? maximum
                                             : minimum;
  const Tensor updates = scatter(n.name + ".updates", data.shape(), indices, reducer(term, axes, true));
  return elementwise(n.name, {data, updates}, [&](const std::vector<Expr>& e) {
    const Expr old = number(e[0]);
    return cast(data.type(), merge == Merge::add   ? old + e[1]
                             : merge == Merge::mul ? old * e[1]
                             : merge == Merge::max ? max(old, e[1])
                                                   : min(old, e[1]));
  });
}

Outputs convert_scatter_elements(Node& n) {
  const Tensor &data = n.input(0), &indices = n.input(1), &updates = n.input(2);
  const size_t axis = axis_in(n.integer("axis", 0), data.rank());
  check_type("updates", updates, data.type());
  check_rank("indices", indices, data.rank());
  if (!same_shape(indices.shape(), updates.shape()))
    fail<DefinitionError>("indices {} and updates {} must have one shape", describe(indices.shape()),
                          describe(updates.shape()));
  const std::vector<Axis> axes = reduce_axes(indices.shape());
  Indices targets(axes.begin(), axes.end());
  targets[axis] = index_within(data.shape()[axis], indices(targets));
  if (merge_of(n) != Merge::none) return merged(n, targets, axes);

  const Tensor last = scatter(n.name + ".last", data.shape(), targets, maximum(axes[axis], axes));
  return compute(n.name, data.shape(), [&](const Indices& at) {
    Indices source = at;
    source[axis] = last(at);
    return select(last(at) >= 0, updates(source), data(at));
  });
}

/// The last axis of the indices lists positions on the first axes of the data.
Outputs convert_scatter_nd(Node& n) {
  const Tensor &data = n.input(0), &indices = n.input(1), &updates = n.input(2);
  check_type("updates", updates, data.type());
  const int outer = indices.rank() - 1;
  const int64_t depth = outer < 0 ? INT64_MAX : constant_extent("the last axis of the indices", indices.shape().back());
  Shape expected;
  if (depth <= data.rank()) {
    expected.assign(indices.shape().begin(), indices.shape().end() - 1);
    expected.insert(expected.end(), data.shape().begin() + depth, data.shape().end());
  }
  if (depth > data.rank() || !std::ranges::equal(expected, updates.shape(), same_extent)) {
    fail<DefinitionError>("indices {} and updates {} don't fit data {}", describe(indices.shape()),
                          describe(updates.shape()), describe(data.shape()));
  }
  const std::vector<Axis> axes = reduce_axes(updates.shape()), entries(axes.begin(), axes.begin() + outer);
  Indices targets;
  for (int64_t i = 0; i < depth; ++i) {
    Indices entry(entries.begin(), entries.end());
    entry.emplace_back(i);
    targets.push_back(index_within(data.shape()[i], indices(entry)));
  }
  if (merge_of(n) != Merge::none) {
    targets.insert(targets.end(), axes.begin() + outer, axes.end());
    return merged(n, targets, axes);
  }
  const Tensor last = scatter(n.name + ".last", {data.shape().begin(), data.shape().begin() + depth}, targets,
                              maximum(flatten({entries.begin(), entries.end()}, extents_of(entries)), entries));
  return compute(n.name, data.shape(), [&](const Indices& at) {
    const Expr entry = last(Indices(at.begin(), at.begin() + depth));
    Indices source = unflatten(entry, extents_of(entries));
    source.insert(source.end(), at.begin() + depth, at.end());
    return select(entry >= 0, updates(source), data(at));
  });
}

Shape unpooled_shape(const Node& n) {
  const Tensor& x = n.input(0);
  const size_t rank = axis_in(1, x.rank()) + x.rank() - 3;
  if (n.given(2)) {
    if (Shape shape = n.known_extents(2); std::ssize(shape) == x.rank()) return shape;
    const std::vector<int64_t> extents = list_of("output_shape", n.known_integers(2), x.rank(), 0);
    return {extents.begin(), extents.end()};
  }
  if (!n.has("kernel_shape")) fail<DefinitionError>("kernel_shape is missing");
  const auto kernel = list_of("kernel_shape", n.integers("kernel_shape"), rank, 1);
  const auto strides = list_of("strides", n.integers("strides"), rank, 1);
  const auto pads = list_of("pads", n.integers("pads"), 2 * rank, 0);
  Shape shape = x.shape();
  for (size_t i = 0; i < rank; ++i)
    shape[i + 2] = tidy((shape[i + 2] - 1) * strides[i] + (kernel[i] - pads[i] - pads[rank + i]));
  return shape;
}

Outputs convert_max_unpool(Node& n) {
  const Tensor &x = n.input(0), &indices = n.input(1);
  check_type("I", indices, i64);
  if (!same_shape(indices.shape(), x.shape()))
    fail<DefinitionError>("X {} and I {} must have one shape", describe(x.shape()), describe(indices.shape()));
  const Shape shape = unpooled_shape(n);
  const std::vector<Axis> axes = reduce_axes(x.shape());
  const Indices at(axes.begin(), axes.end());
  const Tensor last =
      scatter(n.name + ".last", {checked_count(shape)}, {indices(at)}, maximum(flatten(at, x.shape()), axes));
  return compute(n.name, shape, [&](const Indices& place) {
    const Expr source = last(flatten(place, shape));
    return select(source >= 0, x(unflatten(source, x.shape())), cast(x.type(), 0));
  });
}

}  // namespace

std::vector<Converter> scatter_converters() {
  constexpr std::string_view reduction = "reduction=none|add|mul|max|min";
  return {
      {"MaxUnpool", 3, {"kernel_shape", "pads", "strides"}, convert_max_unpool},
      {"Scatter", 3, {"axis"}, convert_scatter_elements},
      {"ScatterElements", 3, {"axis", reduction}, convert_scatter_elements},
      {"ScatterND", 3, {reduction}, convert_scatter_nd},
  };
}

}  // namespace weft::importer
