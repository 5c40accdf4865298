#pragma once

#include <weft/ops/formulas.h>

// Other formulas for the operators' sums and maxima. Each function returns `plain`, the operator as defined, with the
// alternatives that apply to its geometry, if any do.

namespace weft {

/// Winograd's minimal filtering over the last two spatial axes, for 3 taps at stride 1: F(4x4, 3x3) and F(2x2, 3x3)
/// need 4 and 2.25 times fewer multiplications. Both are inexact.
Tensor with_winograd(const Tensor& plain, const Tensor& x, const Tensor& w, const Window& window, const Groups& groups,
                     Layout layout);

/// One small convolution for each phase of the stride, so that no tap is tested for hitting an input.
Tensor with_conv_transpose_phases(const Tensor& plain, const Tensor& x, const Tensor& w, const Window& window,
                                  const Groups& groups, Layout layout);

/// The same for col2im.
Tensor with_col2im_phases(const Tensor& plain, const Tensor& x, const Window& window, Layout layout);

/// The maxima along all axes but the last, then along the last.
Tensor with_separable_maxima(const Tensor& plain, const Tensor& x, const Window& window, Layout layout);

}  // namespace weft
