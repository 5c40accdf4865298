#include <weft/ops/operands.h>
#include <weft/ops/padding.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {
namespace {

template <size_t Axes>
std::array<int64_t, 2 * Axes> pad_tuple(const Padding& padding, const std::vector<int64_t>& kernel) {
  if (kernel.size() != Axes) fail<DefinitionError>("kernel {} must have {} numbers", describe(kernel), Axes);
  std::array<int64_t, 2 * Axes> tuple{};
  std::ranges::copy(get_pad_tuple_generic(padding, kernel), tuple.begin());
  return tuple;
}

}  // namespace

std::vector<int64_t> get_pad_tuple_generic(const Padding& padding, const std::vector<int64_t>& kernel) {
  check_range("kernel", kernel, 1);
  const size_t axes = kernel.size();
  std::vector<int64_t> pads(2 * axes, 0);

  if (const auto* mode = std::get_if<std::string>(&padding.value)) {
    if (*mode == "VALID") return pads;
    if (*mode != "SAME") fail<DefinitionError>("padding '{}' is neither SAME nor VALID", *mode);
    for (size_t i = 0; i < axes; ++i) {
      pads[i] = kernel[i] / 2;
      pads[axes + i] = (kernel[i] - 1) / 2;
    }
    return pads;
  }

  const auto& given = std::get<std::vector<int64_t>>(padding.value);
  if (given.empty() || (given.size() != 1 && given.size() != axes && given.size() != 2 * axes)) {
    fail<DefinitionError>("padding {} must have one number, one for each of the {} axes, or {}: begins, then ends",
                          describe(given), axes, 2 * axes);
  }
  check_range("padding", given, 0);
  for (size_t i = 0; i < pads.size(); ++i) pads[i] = given[i % given.size()];
  return pads;
}

std::array<int64_t, 2> get_pad_tuple1d(const Padding& padding, const std::vector<int64_t>& kernel) {
  return pad_tuple<1>(padding, kernel);
}

std::array<int64_t, 4> get_pad_tuple(const Padding& padding, const std::vector<int64_t>& kernel) {
  return pad_tuple<2>(padding, kernel);
}

std::array<int64_t, 6> get_pad_tuple3d(const Padding& padding, const std::vector<int64_t>& kernel) {
  return pad_tuple<3>(padding, kernel);
}

}  // namespace weft
