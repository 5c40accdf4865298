#include <weft/interop/onnx/layers.h>
#include <weft/interop/onnx/resize_sampling.h>
#include <weft/ir/node.h>
#include <weft/ir/reduction.h>
#include <weft/ir/traverse.h>
#include <weft/ops/formulas.h>
#include <weft/ops/image.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <numeric>

// Operators that read an image at positions which are data.

namespace weft::importer {
namespace {

constexpr size_t most_taps = 256;

/// An element along one axis that a sample draws on. Outside the image, it counts as zero.
struct Tap {
  Expr index;
  Expr weight;
};

using Taps = std::vector<Tap>;

/// Positions this far out are outside every image, and their neighbours still fit an int32.
Expr whole(const Expr& position) { return cast(i32, clamp(position, -0x1p30, 0x1p30)); }

Taps nearest_taps(const Expr& position) { return {{whole(round(position)), make_real(position.type(), 1)}}; }

Taps linear_taps(const Expr& position) {
  const Expr first = whole(floor(position)), t = position - floor(position);
  return {{first, 1 - t}, {first + 1, t}};
}

Taps cubic_taps(const Expr& position) {
  constexpr double a = -0.75;
  const Expr first = whole(floor(position)), t = position - floor(position);
  return {{first - 1, cubic_far(t + 1, a)},
          {first, cubic_near(t, a)},
          {first + 1, cubic_near(1 - t, a)},
          {first + 2, cubic_far(2 - t, a)}};
}

/// `taps` as a stage, so that all channels can share them.
std::function<Taps(const Indices&)> stored(const std::string& name, const Shape& shape,
                                           const std::function<Taps(const Indices&)>& taps) {
  const std::vector<Tensor> parts = compute_tuple(name, shape, [&](const Indices& at) {
    std::vector<Expr> values;
    for (const Tap& tap : taps(at)) values.insert(values.end(), {tap.index, tap.weight});
    return values;
  });
  return [parts](const Indices& at) {
    Taps result;
    for (size_t i = 0; i < parts.size(); i += 2) result.push_back({parts[i](at), parts[i + 1](at)});
    return result;
  };
}

/// The weighted elements of one plane of `x`, for every choice of a tap on each axis.
std::vector<Expr> weighted_elements(const Tensor& x, const Expr& batch, const Expr& channel,
                                    const std::vector<Taps>& axes) {
  size_t count = 1;
  for (const Taps& taps : axes) count = std::min(count * taps.size(), most_taps + 1);
  if (count > most_taps) fail<DefinitionError>("samples of more than {} elements are not supported", most_taps);
  std::vector<Expr> terms;
  for (size_t choice = 0; choice < count; ++choice) {
    Indices source = {batch, channel};
    std::vector<Expr> inside;
    Expr weight;
    for (size_t rest = choice; const Taps& taps : axes) {
      const Tap& tap = taps[rest % taps.size()];
      rest /= taps.size();
      const Expr &extent = x.shape()[source.size()], index = cast(i64, tap.index);
      inside.push_back(in_range(index, extent));
      source.push_back(clamp(index, 0, extent - 1));
      weight = weight.defined() ? weight * tap.weight : tap.weight;
    }
    terms.push_back(select(all_of(inside), cast(weight.type(), x(source)), 0) * weight);
  }
  return terms;
}

Expr interpolated(const Tensor& x, const Expr& batch, const Expr& channel, const std::vector<Taps>& axes) {
  const std::vector<Expr> terms = weighted_elements(x, batch, channel, axes);
  return std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
}

/// Mirrored about the centres of the outermost elements, or about their outer edges.
Expr reflected(const Expr& index, const Expr& extent, bool about_centres) {
  const Expr period = about_centres ? 2 * extent - 2 : 2 * extent, place = index % period;
  return select(place < extent, place, period - place - (about_centres ? 0 : 1));
}

Taps grid_taps(const Node& n, const Expr& coordinate, const Expr& extent) {
  const bool aligns = n.flag("align_corners");
  const Expr length = cast(coordinate.type(), extent), last = cast(i32, extent) - 1;
  const Expr position = aligns ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;
  const std::string mode = n.text("mode", "linear"), padding = n.text("padding_mode", "zeros");
  Taps taps = (mode == "nearest" ? nearest_taps : mode.ends_with("linear") ? linear_taps : cubic_taps)(position);
  for (Tap& tap : taps) {
    if (padding == "border") tap.index = clamp(tap.index, 0, last);
    if (padding == "reflection") tap.index = reflected(tap.index, last + 1, aligns);
  }
  return taps;
}

/// The grid's coordinates run from the innermost axis outwards.
Outputs convert_grid_sample(Node& n) {
  const Tensor &x = n.input(0), &grid = n.input(1);
  const Shape image = image_shape(x, Layout::channels_first).spatial;
  check_float("the grid", grid);
  check_rank("the grid", grid, x.rank());
  Shape shape = grid.shape();
  shape.front() = x.shape()[0];
  shape.back() = std::ssize(image);
  check_shape("the grid", grid, shape);
  shape.pop_back();
  const DType type = x.type() == f64 ? f64 : sum_type(grid.type());
  std::vector<std::function<Taps(const Indices&)>> axes;
  for (size_t i = 0; i < image.size(); ++i) {
    axes.push_back(stored(fmt::format("{}.taps{}", n.name, i), shape, [&](Indices at) {
      at.emplace_back(static_cast<int64_t>(image.size() - 1 - i));
      return grid_taps(n, cast(type, grid(at)), image[i]);
    }));
  }
  shape.insert(shape.begin() + 1, x.shape()[1]);
  return compute(n.name, shape, [&](Indices at) {
    const Expr channel = at[1];
    at.erase(at.begin() + 1);
    std::vector<Taps> taps(axes.size());
    std::ranges::transform(axes, taps.begin(), [&](const auto& axis) { return axis(at); });
    return cast(x.type(), interpolated(x, at[0], channel, taps));
  });
}

Outputs convert_affine_grid(Node& n) {
  const Tensor& theta = n.input(0);
  check_float("theta", theta);
  check_rank("theta", theta, 3);
  const Shape size = n.known_extents(1);
  if (size.size() != 4 && size.size() != 5) fail<DefinitionError>("size {} must have length 4 or 5", describe(size));
  const int64_t rank = std::ssize(size) - 2;
  check_shape("theta", theta, {size[0], rank, rank + 1});
  Shape shape(size.begin() + 1, size.end());
  shape[0] = size[0];
  shape.emplace_back(rank);
  return compute(n.name, shape, [&](const Indices& at) {
    Expr total = widen(theta(at[0], at.back(), rank));
    for (int64_t i = 0; i < rank; ++i) {
      const Expr length = tidy(cast(total.type(), size[rank + 1 - i]));
      const Expr twice = 2 * cast(total.type(), at[rank - i]);
      const Expr coordinate = n.flag("align_corners") ? twice / max(length - 1, 1) - 1 : (twice + 1) / length - 1;
      total = total + widen(theta(at[0], at.back(), i)) * coordinate;
    }
    return cast(theta.type(), total);
  });
}

/// The samples under each tap of each window, as [batch, channel, tap, windows...].
Tensor deformed_columns(const Node& n, const Window& window) {
  const Tensor &x = n.input(0), &offsets = n.input(2);
  const int64_t channels = constant_extent("the channel count", x.shape()[1]), groups = n.integer("offset_group", 1);
  if (groups < 1 || channels % groups != 0) {
    fail<DefinitionError>("offset_group {} must divide the {} channels", groups, channels);
  }
  const Shape windows = window.windows(), kernel = window.kernel();
  const Expr tap_count = element_count(kernel), rank = std::ssize(kernel);
  const auto over_windows = [&](Shape shape) {
    shape.insert(shape.end(), windows.begin(), windows.end());
    return shape;
  };
  const auto planes = [&](size_t i, const Indices& at, const Expr& plane) {
    Indices source(at.begin() + 1, at.end());
    source[0] = at[0];
    source[1] = tidy(plane);
    return widen(n.input(i)(source));
  };
  check_shape("the offsets", offsets, over_windows({x.shape()[0], checked_count({groups, tap_count, rank})}));
  if (n.given(4)) check_shape("the mask", n.input(4), over_windows({x.shape()[0], checked_count({groups, tap_count})}));
  std::vector<std::function<Taps(const Indices&)>> axes;
  for (size_t i = 0; i < kernel.size(); ++i) {
    const auto taps = [&](const Indices& at) {
      const WindowAxis& axis = window.axes[i];
      const Expr plane = at[1] * tap_count + at[2], offset = planes(2, at, plane * rank + static_cast<int64_t>(i));
      const Expr start = tidy(at[3 + i] * axis.stride + unflatten(at[2], kernel)[i] * axis.dilation - axis.pad_begin);
      Taps result = linear_taps(cast(offset.type(), start) + offset);
      for (Tap& tap : result) tap.weight = i == 0 && n.given(4) ? tap.weight * planes(4, at, plane) : tap.weight;
      return result;
    };
    axes.push_back(stored(fmt::format("{}.taps{}", n.name, i), over_windows({x.shape()[0], groups, tap_count}), taps));
  }
  return compute(n.name + ".columns", over_windows({x.shape()[0], channels, tap_count}), [&](Indices at) {
    const Expr channel = std::exchange(at[1], groups == 1 ? 0 : tidy(at[1] / (channels / groups)));
    std::vector<Taps> taps(axes.size());
    std::ranges::transform(axes, taps.begin(), [&](const auto& axis) { return axis(at); });
    return interpolated(x, at[0], channel, taps);
  });
}

Outputs convert_deform_conv(Node& n) {
  const Tensor &x = n.input(0), &w = n.input(1);
  // The plain convolution has the same checks and the same shape.
  const Shape shape = apply_operator(n, "Conv", n.name, {n.operands[0], n.operands[1]}).tensor.shape();
  check_type("the offsets", n.input(2), x.type());
  const Window window = window_of(n, image_shape(x, Layout::channels_first).spatial, kernel_of(w));
  const Tensor columns = deformed_columns(n, window);
  const int64_t count = n.integer("group", 1);
  const Groups groups{count, w.extents()[1], w.extents()[0] / count};
  const auto sums = [&](const std::string& name) {
    return compute(name, shape, [&](Indices at) {
      const Axis c = reduce_axis("c", groups.inputs), tap = reduce_axis("tap", columns.shape()[2]);
      Indices weight = unflatten(tap, window.kernel());
      weight.insert(weight.begin(), {at[1], c});
      at[1] = groups.input_channel(at[1], c);
      at.insert(at.begin() + 2, tap);
      return sum(columns(at) * widen(w(weight)), {c, tap});
    });
  };
  return finish_sums(n.name, x.type(), n.given(3) ? n.input(3) : Tensor(), Layout::channels_first, sums);
}

/// The samples of each region's bins along one axis.
struct Samples {
  Axis axis;
  Tensor count;  ///< of a bin, by region
  Tensor kept;   ///< by region and bin: the samples that `axis` runs over. Those left out lie outside the image
  std::function<Taps(const Indices&)> taps;  ///< by region, bin and sample
};

Samples samples_along(const Node& n, int coordinate, const Expr& extent, int64_t bins) {
  const Tensor& rois = n.input(1);
  const std::string name = fmt::format("{}.axis{}", n.name, coordinate);
  const int64_t ratio = n.integer("sampling_ratio", 0);
  const bool shifts = n.text("coordinate_transformation_mode", n.opset < 16 ? "" : "half_pixel") == "half_pixel";
  const auto edge = [&](const Expr& r, int i) {
    return widen(rois(r, i)) * n.real("spatial_scale", 1) - (shifts ? 0.5 : 0.0);
  };
  const auto bin_size = [&](const Expr& r) {
    const Expr size = edge(r, coordinate + 2) - edge(r, coordinate);
    return (shifts ? size : max(size, 1)) / bins;
  };
  const DType type = sum_type(rois.type());
  const Tensor count = compute(name + ".count", {rois.shape()[0]}, [&](const Expr& r) {
    return ratio > 0 ? cast(type, ratio) : max(ceil(bin_size(r)), 0);
  });
  const auto start = [&](const Expr& r, const Expr& bin) {
    return edge(r, coordinate) + cast(type, bin) * bin_size(r);
  };
  // Several samples of a bin lie more than half an element apart, so this many cover the image and pass both its ends.
  const Expr most = ratio > 0 ? Expr(ratio) : tidy(2 * extent + 8);
  const auto skipped = [&](const Expr& r, const Expr& bin) {
    const Expr before = floor((-1 - start(r, bin)) * count(r) / bin_size(r)) - 1;
    return ratio > 0 ? make_zero(type) : select(count(r) > 1, clamp(before, 0, count(r) - 1), 0);
  };
  const Tensor kept = compute(name + ".kept", {rois.shape()[0], bins}, [&](const Expr& r, const Expr& bin) {
    return clamp(cast(i64, count(r) - skipped(r, bin)), 0, most);
  });
  const auto taps = [&](const Indices& at) {
    const Expr sample = skipped(at[0], at[1]) + cast(type, at[2]), length = cast(type, extent);
    const Expr position = start(at[0], at[1]) + (sample + 0.5) * bin_size(at[0]) / count(at[0]);
    Taps result = linear_taps(clamp(position, 0, length - 1));
    for (Tap& tap : result) tap.index = select(position < -1 || position > length, -1, tap.index);
    return result;
  };
  return {reduce_axis("sample", most), count, kept, stored(name + ".taps", {rois.shape()[0], bins, most}, taps)};
}

/// As in onnxruntime, the mode `max` takes the greatest weighted element, not the greatest sample.
Outputs convert_roi_align(Node& n) {
  const Tensor &x = n.input(0), &rois = n.input(1), &images = n.input(2);
  check_float("the input", x);
  check_rank("the input", x, 4);
  check_rank("batch_indices", images, 1);
  check_type("rois", rois, x.type());
  check_shape("rois", rois, {images.shape()[0], 4});
  const int64_t height = n.integer("output_height", 1), width = n.integer("output_width", 1);
  check_range("output_height and output_width", {height, width}, 1);
  check_range("sampling_ratio", {n.integer("sampling_ratio", 0)}, 0);
  const Samples rows = samples_along(n, 1, x.shape()[2], height), columns = samples_along(n, 0, x.shape()[3], width);
  const auto bin = [&](const Expr& r, const Expr& c, const Expr& h, const Expr& w) {
    const std::vector<Taps> taps = {rows.taps({r, h, rows.axis}), columns.taps({r, w, columns.axis})};
    const std::vector<Axis> axes = {rows.axis, columns.axis};
    const Expr is_kept =
        n.integer("sampling_ratio", 0) > 0 ? true : rows.axis < rows.kept(r, h) && columns.axis < columns.kept(r, w);
    const Expr count = rows.count(r) * columns.count(r);
    if (n.text("mode", "avg") == "avg") {
      return cast(x.type(), sum(interpolated(x, images(r), c, taps), axes, is_kept) / max(count, 1));
    }
    const std::vector<Expr> terms = weighted_elements(x, images(r), c, taps);
    const Expr most = maximum(max(max(terms[0], terms[1]), max(terms[2], terms[3])), axes, is_kept);
    return cast(x.type(), select(count > 0, most, 0));
  };
  return compute(n.name, {images.shape()[0], x.shape()[1], height, width}, bin);
}

}  // namespace

std::vector<Converter> sampling_converters() {
  return {
      {"AffineGrid", 2, {"align_corners"}, convert_affine_grid},
      {"DeformConv", 5, {"dilations", "group", "kernel_shape", "offset_group", "pads", "strides"}, convert_deform_conv},
      {"GridSample",
       2,
       {"align_corners", "mode=linear|nearest|cubic|bilinear|bicubic", "padding_mode=zeros|border|reflection"},
       convert_grid_sample},
      {"RoiAlign",
       3,
       {"coordinate_transformation_mode=half_pixel|output_half_pixel", "mode=avg|max", "output_height", "output_width",
        "sampling_ratio", "spatial_scale"},
       convert_roi_align},
  };
}

}  // namespace weft::importer
