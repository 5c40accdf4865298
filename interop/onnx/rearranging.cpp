#include <weft/interop/onnx/node.h>
#include <weft/ir/node.h>
#include <weft/ir/pad.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <numeric>
#include <span>

// Operators that move elements and compute nothing.

namespace weft::importer {
namespace {

/// The elements `start + i·step` of one axis, for `i` under `count`.
struct Cut {
  size_t axis;
  Expr start;
  Expr count;
  int64_t step = 1;
};

Tensor sliced(const std::string& name, const Tensor& x, const std::vector<Cut>& cuts) {
  if (cuts.empty()) return x;
  Shape shape = x.shape();
  for (const Cut& cut : cuts) shape[cut.axis] = cut.count;
  return compute(name, shape, [&](Indices at) {
    for (const Cut& cut : cuts) at[cut.axis] = tidy(at[cut.axis] * cut.step + cut.start);
    return x(at);
  });
}

/// As `check_range`, for the least value that each extent can have.
void check_extents(std::string_view attribute, const Shape& extents, int64_t least) {
  std::vector<int64_t> values;
  for (const Expr& extent : extents)
    values.push_back(is_constant(extent) || !prove(extent >= 0) ? extent->range.low : 0);
  check_range(attribute, values, least);
}

/// The first `count` axes unless others are named.
std::vector<size_t> named_axes(std::vector<int64_t> axes, size_t count, int rank) {
  if (axes.empty()) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  }
  return axes_in(axes, rank);
}

Outputs convert_slice(Node& n) {
  const Tensor& x = n.input(0);
  const Shape starts = n.list_of_extents("starts", 1);
  const Shape ends = n.list_of_extents("ends", 2);
  const std::vector<size_t> axes = named_axes(n.list("axes", 3), starts.size(), x.rank());
  const std::vector<int64_t> steps = n.given(4) ? n.known_integers(4) : std::vector<int64_t>(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    fail<DefinitionError>("starts, ends, axes and steps differ in length");
  }
  std::vector<Cut> cuts;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) fail<DefinitionError>("steps {} must not be 0", describe(steps));
    const Expr& size = x.shape()[axes[i]];
    const int64_t step = std::clamp(steps[i], -limits::elements, limits::elements);
    const auto bound = [&](const Expr& given, int64_t lowest) {
      const Expr at = canonical(clamp(given, -2 * limits::elements, 2 * limits::elements));
      return canonical(min(max(select(at < 0, at + size, at), lowest), step > 0 ? size : size - 1));
    };
    const Expr start = bound(starts[i], 0);
    const Expr length = step > 0 ? bound(ends[i], 0) - start : start - bound(ends[i], -1);
    cuts.push_back({axes[i], start, canonical(max((length - 1) / std::abs(step) + 1, 0)), step});
  }
  return sliced(n.name, x, cuts);
}

/// Without sizes, the parts are equal, but for a smaller last one from opset 18 on.
Outputs convert_split(Node& n) {
  const Tensor& x = n.input(0);
  const size_t axis = axis_in(n.integer("axis", 0), x.rank());
  const Expr& size = x.shape()[axis];
  const auto count = std::ssize(n.file.outputs);
  Shape sizes = n.list_of_extents("split", 1);
  if (sizes.empty()) {
    sizes.assign(count, canonical((size + (count - 1)) / count));
    if (n.opset >= 18) sizes.back() = canonical(size - sizes[0] * (count - 1));
  }
  check_extents("split", sizes, 0);
  Shape starts = {0};
  for (const Expr& part : sizes) starts.push_back(canonical(starts.back() + part));
  if (std::ssize(sizes) != count || n.integer("num_outputs", count) != count || !same_extent(starts.back(), size)) {
    fail<DefinitionError>("split {} does not divide {} elements among {} outputs", describe(sizes), to_string(size),
                          count);
  }
  std::vector<Tensor> parts;
  for (size_t i = 0; i < sizes.size(); ++i)
    parts.push_back(sliced(fmt::format("{}.{}", n.name, i), x, {{axis, starts[i], sizes[i]}}));
  return parts;
}

/// The element of `parts` laid end to end along `axis`, where they begin at `starts`.
Expr concatenated(std::span<const Tensor> parts, size_t axis, std::span<const Expr> starts, Indices at) {
  if (parts.size() == 1) {
    at[axis] = tidy(at[axis] - starts[0]);
    return parts[0](at);
  }
  const size_t half = parts.size() / 2;
  return select(at[axis] < starts[half], concatenated(parts.first(half), axis, starts, at),
                concatenated(parts.subspan(half), axis, starts.subspan(half), at));
}

Outputs convert_concat(Node& n) {
  if (!n.has("axis") && n.opset >= 4) fail<DefinitionError>("attribute 'axis' is missing");
  const size_t axis = axis_in(n.integer("axis", 1), n.input(0).rank());
  Shape shape = n.input(0).shape(), starts = {0};
  std::vector<Tensor> parts;
  for (const Tensor& part : n.inputs()) {
    check_rank("every input", part, n.input(0).rank());
    check_type("every input", part, n.input(0).type());
    shape[axis] = part.shape()[axis];
    if (!same_shape(part.shape(), shape)) {
      fail<DefinitionError>("shapes {} and {} differ off axis {}", describe(n.input(0).shape()), describe(part.shape()),
                            axis);
    }
    if (shape[axis].as_integer() == 0) continue;
    parts.push_back(part);
    starts.push_back(canonical(min(starts.back() + shape[axis], limits::elements + 1)));
  }
  if (parts.size() < 2) return parts.empty() ? n.input(0) : parts[0];
  shape[axis] = starts.back();
  return compute(n.name, shape, [&](const Indices& at) { return concatenated(parts, axis, starts, at); });
}

/// Negative pads crop, if need be the padding of the other end too.
Outputs convert_pad(Node& n) {
  const Tensor& x = n.input(0);
  const Shape pads = n.list_of_extents("pads", 1);
  const bool pads_nothing = n.given(3) && pads.empty();
  const std::vector<size_t> axes = named_axes(n.known_integers(3), pads_nothing ? 0 : x.rank(), x.rank());
  if (pads.size() != 2 * axes.size())
    fail<DefinitionError>("pads {} must have length {}", describe(pads), 2 * axes.size());
  check_extents("pads", pads, -limits::elements);
  if (std::ranges::all_of(pads, [](const Expr& pad) { return pad.as_integer() == 0; })) return x;
  const std::string mode = n.text("mode", "constant");
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  std::vector<Cut> cuts;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Expr &begin = pads[i], &end = pads[axes.size() + i];
    const Expr& size = x.shape()[axes[i]];
    const Expr kept = canonical(size + min(begin, 0) + min(end, 0));
    const bool keeps = prove(kept >= 0);
    const bool repeats_elements = mode != "constant" && !prove(max(begin, end) <= 0);
    if (repeats_elements ? !prove(kept >= 1) : !keeps && !prove(size + begin + end >= 0)) {
      fail<DefinitionError>("pads {} leave nothing of axis {} of {}", describe(pads), axes[i], describe(x.shape()));
    }
    if (!prove(begin >= 0 && end >= 0))
      cuts.push_back({axes[i], canonical(max(-begin, 0)), keeps ? kept : canonical(max(kept, 0))});
    before[axes[i]] = canonical(max(keeps ? begin : begin + min(size + end, 0), 0));
    after[axes[i]] = canonical(max(keeps ? end : end + min(size + begin, 0), 0));
  }
  const Tensor cropped = sliced(n.name + ".cropped", x, cuts);
  if (mode != "constant") return pad(cropped, before, after, n.choice<PadMode>("mode", {"edge", "reflect", "wrap"}));
  return pad(cropped, before, after, n.given(2) ? n.scalar(2) : tidy(cast(x.type(), n.real("value", 0))));
}

Outputs convert_transpose(Node& n) {
  const Tensor& x = n.input(0);
  std::vector<size_t> order = named_axes(n.integers("perm"), x.rank(), x.rank());
  if (!n.has("perm")) std::ranges::reverse(order);
  if (std::ssize(order) != x.rank())
    fail<DefinitionError>("perm {} must have length {}", describe(n.integers("perm")), x.rank());
  Shape shape;
  for (const size_t axis : order) shape.push_back(x.shape()[axis]);
  return compute(n.name, shape, [&](const Indices& at) {
    Indices source(at.size());
    for (size_t i = 0; i < at.size(); ++i) source[order[i]] = at[i];
    return x(source);
  });
}

Outputs convert_gather(Node& n) {
  const Tensor& x = n.input(0);
  const Tensor& indices = n.input(1);
  const auto axis = static_cast<ptrdiff_t>(axis_in(n.integer("axis", 0), x.rank()));
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return compute(n.name, shape, [&](Indices at) {
    const auto first = at.begin() + axis;
    const Expr index = index_within(x.shape()[axis], indices(Indices(first, first + indices.rank())));
    at.insert(at.erase(first, first + indices.rank()), index);
    return x(at);
  });
}

/// The last axis of the indices lists positions on the input's axes that follow the `batch_dims` that the two share.
Outputs convert_gather_nd(Node& n) {
  const Tensor& x = n.input(0);
  const Tensor& indices = n.input(1);
  const int64_t batch = n.integer("batch_dims", 0);
  const int outer = indices.rank() - 1;
  const int64_t depth = outer < 0 ? 0 : constant_extent("the last axis of the indices", indices.shape().back());
  if (batch < 0 || batch > outer || depth > x.rank() - batch ||
      !std::equal(x.shape().begin(), x.shape().begin() + batch, indices.shape().begin(), same_extent)) {
    fail<DefinitionError>("indices of shape {} don't fit {} with batch_dims {}", describe(indices.shape()),
                          describe(x.shape()), batch);
  }
  Shape shape(indices.shape().begin(), indices.shape().end() - 1);
  shape.insert(shape.end(), x.shape().begin() + batch + depth, x.shape().end());
  return compute(n.name, shape, [&](const Indices& at) {
    Indices source(at.begin(), at.begin() + batch);
    for (int64_t i = 0; i < depth; ++i) {
      Indices entry(at.begin(), at.begin() + outer);
      entry.emplace_back(i);
      source.push_back(index_within(x.shape()[batch + i], indices(entry)));
    }
    source.insert(source.end(), at.begin() + outer, at.end());
    return x(source);
  });
}

Outputs convert_trilu(Node& n) {
  const Tensor& x = n.input(0);
  const size_t rows = axis_in(-2, x.rank());
  const Expr diagonal = n.given(1) ? n.scalar(1) : 0;
  return compute(n.name, x.shape(), [&](const Indices& at) {
    const Expr offset = at[rows + 1] - at[rows];
    return select(n.flag("upper", true) ? offset >= diagonal : offset <= diagonal, x(at), make_zero(x.type()));
  });
}

Outputs convert_tile(Node& n) {
  const Tensor& x = n.input(0);
  const Shape repeats = n.known_extents(1);
  if (std::ssize(repeats) != x.rank())
    fail<DefinitionError>("repeats {} must have length {}", describe(repeats), x.rank());
  Shape shape;
  for (const Expr& count : repeats) shape.push_back(count_of({x.shape()[shape.size()], count}));
  return compute(n.name, shape, [&](Indices at) {
    for (size_t i = 0; i < at.size(); ++i) {
      if (is_constant(shape[i]) || repeats[i].as_integer() != 1) at[i] = tidy(at[i] % x.shape()[i]);
    }
    return x(at);
  });
}

/// The block size, checked to divide the input's `axes` as many times as each is named.
int64_t block_size(const Node& n, const std::vector<size_t>& axes) {
  check_rank("the input", n.input(0), 4);
  const int64_t block = n.integer("blocksize", 0);
  check_range("blocksize", {block}, 1);
  Shape shape = n.input(0).shape();
  for (const size_t axis : axes) {
    const auto blocks = exact_quotient(shape[axis], block);
    if (!blocks) fail<DefinitionError>("blocksize {} does not fit {}", block, describe(n.input(0).shape()));
    shape[axis] = *blocks;
  }
  return block;
}

Outputs convert_depth_to_space(Node& n) {
  const Tensor& x = n.input(0);
  const int64_t b = block_size(n, {1, 1});
  const Expr channels = x.shape()[1] / (b * b);
  const bool depth_first = n.text("mode", "DCR") == "DCR";
  const Shape shape = {x.shape()[0], channels, checked_count({x.shape()[2], b}), checked_count({x.shape()[3], b})};
  return compute(n.name, shape, [&](Expr i, Expr c, Expr h, Expr w) {
    const Expr cell = h % b * b + w % b;
    return x(i, tidy(depth_first ? cell * channels + c : c * (b * b) + cell), h / b, w / b);
  });
}

Outputs convert_space_to_depth(Node& n) {
  const Tensor& x = n.input(0);
  const int64_t b = block_size(n, {2, 3});
  const Expr& channels = x.shape()[1];
  const Shape shape = {x.shape()[0], checked_count({channels, b, b}), x.shape()[2] / b, x.shape()[3] / b};
  return compute(n.name, shape, [&](Expr i, Expr c, Expr h, Expr w) {
    if (n.text("mode", "DCR") == "CRD") return x(i, c / (b * b), h * b + c / b % b, w * b + c % b);
    return x(i, c % channels, h * b + c / channels / b, w * b + c / channels % b);
  });
}

}  // namespace

std::vector<Converter> rearranging_converters() {
  return {
      {"Concat", Converter::any, {"axis"}, convert_concat},
      {"DepthToSpace", 1, {"blocksize", "mode=DCR|CRD"}, convert_depth_to_space},
      {"Gather", 2, {"axis"}, convert_gather},
      {"GatherND", 2, {"batch_dims"}, convert_gather_nd},
      {"Pad", 4, {"mode=constant|edge|reflect|wrap", "pads", "value"}, convert_pad},
      {"Slice", 5, {"axes", "ends", "starts"}, convert_slice},
      {"SpaceToDepth", 1, {"blocksize", "mode=DCR|CRD"}, convert_space_to_depth},
      {"Split", 2, {"axis", "num_outputs", "split"}, convert_split},
      {"Tile", 2, {}, convert_tile},
      {"Transpose", 1, {"perm"}, convert_transpose},
      {"Trilu", 2, {"upper"}, convert_trilu},
  };
}

}  // namespace weft::importer
