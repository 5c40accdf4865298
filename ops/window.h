#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/padding.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft {

/// Windows that slide along one axis of an image: tap `t` of window `j` lies at `j·stride + t·dilation - pad_begin`.
/// Convolution and pooling go from the image to the windows; their adjoints go back.
struct WindowAxis {
  Expr image;
  Expr windows;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr pad_begin = 0;
  Expr pad_end = 0;  ///< `ceil_mode` may put taps beyond it; negative where an adjoint's image outgrows its windows

  int64_t span() const { return ((kernel - 1) * dilation) + 1; }

  /// How far the last window reaches, counted from the start of the image.
  Expr reach() const { return ((windows - 1) * stride) + span() - pad_begin; }
};

/// Indices, and whether they name an element.
struct GuardedIndex {
  std::vector<Expr> indices;
  Expr valid = true;
};

/// What every framework's way to spell pads and sizes resolves to. Extents and pads are constants unless the image's
/// extents depend on size variables.
struct Window {
  std::vector<WindowAxis> axes;

  Shape image() const;
  Shape windows() const;
  Shape kernel() const;

  /// New reduction axes over the kernel.
  std::vector<Axis> taps() const;

  /// Where a tap of a window lies in the image. Tests that cannot fail are left out.
  GuardedIndex position(const std::vector<Expr>& window, const std::vector<Expr>& tap) const;

  /// The window whose tap `tap` lies at `position`, if there is one.
  GuardedIndex window_at(const std::vector<Expr>& position, const std::vector<Expr>& tap) const;
};

/// ONNX's attributes. An empty list stands for its default.
struct WindowAttributes {
  std::vector<int64_t> kernel;
  std::vector<int64_t> strides = {};
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> pads = {};
  AutoPad auto_pad = AutoPad::none;
  std::string_view kernel_name = "kernel_shape";  ///< for messages
};

/// The windows that fit `image`.
Window slide_over(const Shape& image, const WindowAttributes& attributes, bool ceil_mode = false);

/// The image that `windows` cover, by the rules of ONNX's ConvTranspose.
Window spread_from(const Shape& windows, const WindowAttributes& attributes, const std::vector<int64_t>& output_padding,
                   const std::vector<int64_t>& output_shape);

}  // namespace weft
