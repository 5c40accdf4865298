#pragma once

#include <weft/ops/registry.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// Reads attributes by type. One of another type is an error that names it.
class AttributeReader {
 public:
  explicit AttributeReader(const Attributes& attributes) : attributes_(&attributes) {}

  /// The attribute, or null.
  const Attribute* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }

  int64_t integer(std::string_view name, int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, double fallback) const;
  std::string text(std::string_view name, std::string_view fallback) const;

  /// Empty if absent. One number counts as a list.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;

  /// The enumerator whose place in `words` the attribute's text has; the first if it is absent.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> words) const {
    return static_cast<Enum>(place_among(name, words));
  }

 private:
  int place_among(std::string_view name, std::initializer_list<std::string_view> words) const;

  const Attributes* attributes_;
};

/// The attributes that `call_operator` accepts for `op`.
const std::vector<std::string_view>& attribute_names(std::string_view op);

}  // namespace weft
