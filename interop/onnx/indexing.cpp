#include <weft/interop/onnx/reductions.h>
#include <weft/ir/node.h>
#include <weft/ir/traverse.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

// Operators that pick each element by comparing or looking up indices.

namespace weft::importer {
namespace {

Outputs convert_gather_elements(Node& n) {
  const Tensor &x = n.input(0), &indices = n.input(1);
  const size_t axis = axis_in(n.integer("axis", 0), x.rank());
  check_rank("indices", indices, x.rank());
  return compute(n.name, indices.shape(), [&](Indices at) {
    at[axis] = index_within(x.shape()[axis], indices(at));
    return x(at);
  });
}

Outputs convert_one_hot(Node& n) {
  const Tensor &indices = n.input(0), &values = n.input(2);
  check_shape("values", values, {2});
  n.scalar(1);
  const double stated = n.known_reals(1)[0];
  if (!(stated >= 0 && stated < 0x1p62)) fail<DefinitionError>("depth {} is out of range", stated);
  const auto depth = static_cast<int64_t>(stated);
  const auto axis = static_cast<ptrdiff_t>(axis_in(n.integer("axis", -1), indices.rank() + 1));
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  return compute(n.name, shape, [&](Indices at) {
    const Expr position = at[axis];
    at.erase(at.begin() + axis);
    const Expr index = cast(i64, indices(at));
    return select((n.opset < 11 ? index : index_within(depth, index)) == position, values(1), values(0));
  });
}

Outputs convert_eye_like(Node& n) {
  check_rank("the input", n.input(0), 2);
  const DType type = n.type_attribute("dtype", n.input(0).type());
  return compute(n.name, n.input(0).shape(),
                 [&](const Expr& i, const Expr& j) { return cast(type, j - i == n.integer("k", 0)); });
}

Outputs convert_reverse_sequence(Node& n) {
  const Tensor &x = n.input(0), &lengths = n.input(1);
  const std::vector<size_t> axes = axes_in({n.integer("time_axis", 0), n.integer("batch_axis", 1)}, x.rank());
  check_type("sequence_lens", lengths, i64);
  check_shape("sequence_lens", lengths, {x.shape()[axes[1]]});
  return compute(n.name, x.shape(), [&](Indices at) {
    const Expr length = lengths(at[axes[1]]), time = at[axes[0]];
    at[axes[0]] = select(time < length, length - 1 - time, time);
    return x(at);
  });
}

/// An odd difference leaves the extra element at the end.
Outputs convert_center_crop_pad(Node& n) {
  const Tensor& x = n.input(0);
  const std::vector<size_t> axes = n.has("axes") ? axes_in(n.integers("axes"), x.rank()) : axes_from(0, x);
  check_shape("shape", n.input(1), {std::ssize(axes)});
  const Shape extents = n.known_extents(1);
  Shape shape = x.shape();
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = extents[i];
  return compute(n.name, shape, [&](Indices at) {
    std::vector<Expr> inside;
    for (const size_t axis : axes) {
      const Expr excess = x.shape()[axis] - shape[axis];
      at[axis] = tidy(at[axis] + max(excess, 0) / 2 - max(-excess, 0) / 2);
      inside.push_back(in_range(at[axis], x.shape()[axis]));
    }
    return select(all_of(inside), x(at), make_zero(x.type()));
  });
}

/// A cache with the update written at a position of its own for each sample. What would pass the end is dropped.
Outputs convert_tensor_scatter(Node& n) {
  const Tensor &cache = n.input(0), &update = n.input(1);
  const size_t axis = axis_in(n.integer("axis", -2), cache.rank());
  if (axis == 0) fail<DefinitionError>("the axis must not be that of the batch");
  check_rank("the update", update, cache.rank());
  check_type("the update", update, cache.type());
  Shape shape = cache.shape();
  shape[axis] = update.shape()[axis];
  check_shape("the update", update, shape);
  if (n.given(2)) check_shape("write_indices", n.input(2), {shape[0]});
  return compute(n.name, cache.shape(), [&](const Indices& at) {
    Indices source = at;
    if (n.given(2)) source[axis] = at[axis] - cast(i64, n.input(2)(at[0]));
    if (n.text("mode", "linear") == "circular") source[axis] = source[axis] % cache.shape()[axis];
    return select(in_range(source[axis], shape[axis]), update(source), cache(at));
  });
}

}  // namespace

std::vector<Converter> indexing_converters() {
  return {
      {"CenterCropPad", 2, {"axes"}, convert_center_crop_pad},
      {"EyeLike", 1, {"dtype", "k"}, convert_eye_like},
      {"GatherElements", 2, {"axis"}, convert_gather_elements},
      {"OneHot", 3, {"axis"}, convert_one_hot},
      {"ReverseSequence", 2, {"batch_axis", "time_axis"}, convert_reverse_sequence},
      {"TensorScatter", 3, {"axis", "mode=linear|circular"}, convert_tensor_scatter},
  };
}

}  // namespace weft::importer
