#include <weft/ir/reduction.h>
#include <weft/ir/shape.h>
#include <weft/ops/algorithms.h>
#include <weft/ops/image.h>

namespace weft {
namespace {

/// The maxima of `x` over windows along axes `first` to `last`, leaving the other axes as they are.
Tensor maxima_along(const std::string& name, const Tensor& x, const Window& window, size_t first, size_t last,
                    Layout layout) {
  const auto begin = static_cast<ptrdiff_t>(first), end = static_cast<ptrdiff_t>(last + 1);
  const Window part{{window.axes.begin() + begin, window.axes.begin() + end}};
  ImageAxes shape = image_shape(x, layout);
  std::ranges::copy(part.windows(), shape.spatial.begin() + begin);
  return compute_image(name, shape, layout, [&](ImageAxes at) {
    const std::vector<Axis> taps = part.taps();
    const GuardedIndex position =
        part.position({at.spatial.begin() + begin, at.spatial.begin() + end}, {taps.begin(), taps.end()});
    std::ranges::copy(position.indices, at.spatial.begin() + begin);
    return maximum(x(at.stored(layout)), taps, position.valid);
  });
}

}  // namespace

Tensor with_separable_maxima(const Tensor& plain, const Tensor& x, const Window& window, Layout layout) {
  const size_t last = window.axes.size() - 1;
  if (last == 0 || window.axes[last].kernel == 1 ||
      element_count(window.kernel()).as_integer() == window.axes[last].kernel)
    return plain;
  if (element_count(plain.shape()).as_integer().value_or(0) > (int64_t{1} << 30)) return plain;
  const Tensor columns = maxima_along(plain.name() + ".columns", x, window, 0, last - 1, layout);
  return with_alternative(plain, {"separable", maxima_along(plain.name(), columns, window, last, last, layout)});
}

}  // namespace weft
