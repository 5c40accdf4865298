#include <weft/ir/simplify.h>
#include <weft/ops/image.h>
#include <weft/ops/operands.h>
#include <weft/ops/window.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {
namespace {

bool may_be_positive(const Expr& value) { return simplify(value).as_integer().value_or(1) > 0; }

bool is_same(AutoPad mode) { return mode == AutoPad::same_upper || mode == AutoPad::same_lower; }

/// The checked attributes, with the extents still open.
Window unsized_window(size_t rank, const WindowAttributes& attributes) {
  if (attributes.kernel.empty()) fail<DefinitionError>("{} is required", attributes.kernel_name);
  const auto kernel = list_of(attributes.kernel_name, attributes.kernel, rank, 1);
  const auto strides = list_of("strides", attributes.strides, rank, 1);
  const auto dilations = list_of("dilations", attributes.dilations, rank, 1);
  const auto pads = list_of("pads", attributes.pads, 2 * rank, 0);
  if (attributes.auto_pad != AutoPad::none && std::ranges::any_of(pads, [](int64_t pad) { return pad != 0; })) {
    fail<DefinitionError>("pads {} cannot stand beside an auto_pad: give one or the other", describe(pads));
  }
  Window window;
  for (size_t i = 0; i < rank; ++i) {
    window.axes.push_back({{}, {}, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  }
  return window;
}

/// SAME_UPPER leaves an odd element to the end; every other mode takes it at the beginning.
Expr begin_share(const Expr& total, AutoPad mode) {
  return mode == AutoPad::same_upper ? total / 2 : total - total / 2;
}

void simplify_extents(WindowAxis& axis) {
  for (Expr* extent : {&axis.image, &axis.windows, &axis.pad_begin, &axis.pad_end}) *extent = simplify(*extent);
}

template <class Member>
Shape gather(const std::vector<WindowAxis>& axes, Member member) {
  Shape values;
  for (const WindowAxis& axis : axes) values.emplace_back(axis.*member);
  return values;
}

}  // namespace

Shape Window::image() const { return gather(axes, &WindowAxis::image); }
Shape Window::windows() const { return gather(axes, &WindowAxis::windows); }
Shape Window::kernel() const { return gather(axes, &WindowAxis::kernel); }

std::vector<Axis> Window::taps() const {
  std::vector<Axis> taps;
  for (const std::string& name : spatial_names(axes.size())) {
    taps.push_back(reduce_axis("r" + name, axes[taps.size()].kernel));
  }
  return taps;
}

GuardedIndex Window::position(const std::vector<Expr>& window, const std::vector<Expr>& tap) const {
  GuardedIndex result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    const Expr at = tidy(window[i] * axis.stride + tap[i] * axis.dilation - axis.pad_begin);
    if (may_be_positive(axis.pad_begin)) result.valid = tidy(result.valid && at >= 0);
    if (may_be_positive(axis.reach() - axis.image)) result.valid = tidy(result.valid && at < axis.image);
    result.indices.push_back(at);
  }
  return result;
}

GuardedIndex Window::window_at(const std::vector<Expr>& position, const std::vector<Expr>& tap) const {
  GuardedIndex result;
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    const Expr start = position[i] + axis.pad_begin - tap[i] * axis.dilation;
    const Expr window = tidy(start / axis.stride);
    result.valid = tidy(result.valid && start % axis.stride == 0 && in_range(window, axis.windows));
    result.indices.push_back(window);
  }
  return result;
}

Window slide_over(const Shape& image, const WindowAttributes& attributes, bool ceil_mode) {
  Window window = unsized_window(image.size(), attributes);
  for (size_t i = 0; i < image.size(); ++i) {
    WindowAxis& axis = window.axes[i];
    axis.image = image[i];
    const Expr slack = axis.image + axis.pad_begin + axis.pad_end - axis.span();
    if (is_same(attributes.auto_pad)) {
      axis.windows = (axis.image + (axis.stride - 1)) / axis.stride;
      const Expr total = axis.stride == 1 ? Expr(axis.span() - 1) : max(axis.reach() - axis.image, 0);
      axis.pad_begin = begin_share(total, attributes.auto_pad);
      axis.pad_end = total - axis.pad_begin;
    } else if (ceil_mode && attributes.auto_pad == AutoPad::none) {
      const Expr last = (slack + (axis.stride - 1)) / axis.stride;
      axis.windows = select(last * axis.stride >= axis.image + axis.pad_begin, last, last + 1);
    } else {
      axis.windows = slack / axis.stride + 1;
    }
    simplify_extents(axis);
    if (!may_be_positive(axis.windows)) {
      fail<DefinitionError>(
          "no window fits spatial axis {}: {} {} with dilation {} spans {}, but the axis has {} elements and pads {}",
          i, attributes.kernel_name, axis.kernel, axis.dilation, axis.span(), to_string(axis.image),
          describe(Shape{axis.pad_begin, axis.pad_end}));
    }
  }
  return window;
}

Window spread_from(const Shape& windows, const WindowAttributes& attributes, const std::vector<int64_t>& output_padding,
                   const std::vector<int64_t>& output_shape) {
  Window window = unsized_window(windows.size(), attributes);
  const auto extra = list_of("output_padding", output_padding, windows.size(), 0);
  const auto wanted = list_of("output_shape", output_shape, windows.size(), 1);
  for (size_t i = 0; i < windows.size(); ++i) {
    WindowAxis& axis = window.axes[i];
    axis.windows = windows[i];
    if (extra[i] >= std::max(axis.stride, axis.dilation)) {
      fail<DefinitionError>("output_padding {} on spatial axis {} must be less than its stride {} or its dilation {}",
                            extra[i], i, axis.stride, axis.dilation);
    }
    const Expr strided = checked_count({axis.windows, axis.stride});
    const int64_t overlap = axis.span() + extra[i] - axis.stride;
    if (!output_shape.empty()) {
      axis.image = wanted[i];
      axis.pad_begin = begin_share(max(strided + overlap - axis.image, 0), attributes.auto_pad);
    } else if (is_same(attributes.auto_pad)) {
      axis.image = strided;
      axis.pad_begin = begin_share(std::max<int64_t>(overlap, 0), attributes.auto_pad);
    } else {
      axis.image = strided + (overlap - axis.pad_begin - axis.pad_end);
    }
    if (!may_be_positive(axis.image)) {
      fail<DefinitionError>("pads {} leave nothing of the {} output positions on spatial axis {}",
                            describe(Shape{axis.pad_begin, axis.pad_end}), to_string(simplify(strided + overlap)), i);
    }
    axis.pad_end = axis.reach() - axis.image;
    simplify_extents(axis);
  }
  return window;
}

}  // namespace weft
