#include <weft/ir/definition.h>
#include <weft/ir/pad.h>
#include <weft/ir/shape.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/fail.h>

namespace weft {
namespace {

/// Calls `element` with the indices into `tensor`, which may be out of range, and the axes that have padding.
template <class Element>
Tensor padded(const Tensor& tensor, const Shape& before, const Shape& after, const Element& element) {
  if (before.size() != tensor.shape().size() || after.size() != before.size()) {
    fail<DefinitionError>("pad of '{}' needs {} pads on each side, not {} and {}", tensor.name(), tensor.rank(),
                          before.size(), after.size());
  }
  const std::string what = fmt::format("the padding of '{}'", tensor.name());
  Shape shape, offsets;
  std::vector<size_t> axes;
  std::vector<std::string> names;
  for (size_t i = 0; i < before.size(); ++i) {
    const Expr first = checked_shape({before[i]}, what)[0], last = checked_shape({after[i]}, what)[0];
    shape.push_back(first + tensor.shape()[i] + last);
    offsets.push_back(first);
    if (first.as_integer() != 0 || last.as_integer() != 0) axes.push_back(i);
    if (tensor->kind == Definition::Kind::computed) names.push_back(tensor->formula.axes[i].name());
  }
  const auto body = [&](const std::vector<Expr>& at) {
    std::vector<Expr> source = at;
    for (const size_t i : axes) source[i] = at[i] - offsets[i];
    return element(source, axes);
  };
  return compute(tensor.name() + ".pad", shape, body, names);
}

Expr folded_index(const Expr& index, const Expr& extent, PadMode mode) {
  if (mode == PadMode::wrap) return index % extent;
  const Expr last = extent - 1;
  return mode == PadMode::edge ? clamp(index, 0, last) : last - abs(last - index % (2 * last));
}

}  // namespace

Tensor pad(const Tensor& tensor, const Shape& before, const Shape& after, const Expr& value) {
  const Expr fill = coerce(value, tensor.type(), fmt::format("the padding value of '{}'", tensor.name()));
  return padded(tensor, before, after, [&](const std::vector<Expr>& source, const std::vector<size_t>& axes) {
    std::vector<Expr> inside;
    for (const size_t i : axes) inside.push_back(in_range(source[i], tensor.shape()[i]));
    return axes.empty() ? tensor(source) : select(all_of(inside), tensor(source), fill);
  });
}

Tensor pad(const Tensor& tensor, const Shape& before, const Shape& after, PadMode mode) {
  return padded(tensor, before, after, [&](std::vector<Expr> source, const std::vector<size_t>& axes) {
    for (const size_t i : axes) source[i] = folded_index(source[i], tensor.shape()[i], mode);
    return tensor(source);
  });
}

}  // namespace weft
