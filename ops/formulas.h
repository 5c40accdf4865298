#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>
#include <weft/ops/window.h>

#include <cstdint>
#include <string>
#include <vector>

// What the convolutions share, whichever framework spells them.

namespace weft {

/// How channels divide into groups.
struct Groups {
  int64_t count;
  int64_t inputs;   ///< channels of one group
  int64_t outputs;  ///< channels of one group

  /// Input channel `c` of the group that makes output channel `k`.
  Expr input_channel(const Expr& k, const Expr& c) const {
    if (count == 1) return c;
    const Expr group = outputs == 1 ? k : k / outputs;
    return inputs == 1 ? group : group * inputs + c;
  }

  /// The place of output channel `k` in its group.
  Expr place(const Expr& k) const {
    if (count == 1) return k;
    return outputs == 1 ? Expr(0) : k % outputs;
  }
};

/// `w` is [C, M/G, kernel...]. The operands have been checked, and the sums are of their `sum_type`.
Tensor conv_transpose_sums(const std::string& name, const Tensor& x, const Tensor& w, const Window& window,
                           const Groups& groups, Layout layout);

/// Checks a transposed convolution's weights against its input. `attribute` is the framework's name for `count`.
Groups transposed_groups(const Tensor& x, const Tensor& w, int64_t count, std::string_view attribute, Layout layout);

/// The spatial extents of weights.
std::vector<int64_t> kernel_of(const Tensor& w);

}  // namespace weft
