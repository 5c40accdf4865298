#include <weft/ir/size_variables.h>
#include <weft/ops/volume.h>
#include <weft/runtime/limits.h>

#include <algorithm>

namespace weft {

double volume(const Shape& shape) {
  const auto is_open = [](const Expr& size) { return typical_of(size, limits::elements) == limits::elements; };
  double count = 1;
  for (const Expr& extent : shape) {
    if (std::ranges::any_of(sizes_in(extent), is_open)) return 0;
    count *= static_cast<double>(at_typical_sizes(extent, limits::elements).as_integer().value_or(0));
  }
  return count;
}

}  // namespace weft
