#include <weft/runtime/dtype.h>
#include <weft/runtime/fail.h>

#include <array>
#include <string>

namespace weft {
namespace {

constexpr std::array<std::string_view, 13> names = {"bool",     "int8",    "int16",  "int32",  "int64",
                                                    "uint8",    "uint16",  "uint32", "uint64", "float16",
                                                    "bfloat16", "float32", "float64"};
static_assert(names.size() == static_cast<size_t>(f64) + 1);

}  // namespace

std::string_view name_of(DType type) { return names.at(static_cast<size_t>(type)); }

DType parse_dtype(std::string_view name) {
  std::string known;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return static_cast<DType>(i);
    known += i == 0 ? "" : ", ";
    known += names[i];
  }
  fail("unknown element type '{}'; the types are {}", name, known);
}

}  // namespace weft
