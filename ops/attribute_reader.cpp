#include <weft/ops/attribute_reader.h>
#include <weft/runtime/fail.h>

#include <fmt/format.h>

#include <algorithm>

namespace weft {
namespace {

[[noreturn]] void wrong_type(std::string_view name, std::string_view wanted, const Attribute& found) {
  const auto print = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      return fmt::format("'{}'", value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      return fmt::format("{}", value);
    } else {
      return fmt::format("[{}]", fmt::join(value, ", "));
    }
  };
  fail<DefinitionError>("{} must be {}, not {}", name, wanted, std::visit(print, found));
}

}  // namespace

const Attribute* AttributeReader::find(std::string_view name) const {
  const auto found = attributes_->find(name);
  return found == attributes_->end() ? nullptr : &found->second;
}

int64_t AttributeReader::integer(std::string_view name, int64_t fallback) const {
  const Attribute* found = find(name);
  if (found == nullptr) return fallback;
  if (const auto* value = std::get_if<int64_t>(found)) return *value;
  wrong_type(name, "an integer", *found);
}

bool AttributeReader::flag(std::string_view name, bool fallback) const {
  const int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) wrong_type(name, "0 or 1", value);
  return value == 1;
}

double AttributeReader::real(std::string_view name, double fallback) const {
  const Attribute* found = find(name);
  if (found == nullptr) return fallback;
  if (const auto* value = std::get_if<double>(found)) return *value;
  if (const auto* value = std::get_if<int64_t>(found)) return static_cast<double>(*value);
  wrong_type(name, "a number", *found);
}

std::string AttributeReader::text(std::string_view name, std::string_view fallback) const {
  const Attribute* found = find(name);
  if (found == nullptr) return std::string(fallback);
  if (const auto* value = std::get_if<std::string>(found)) return *value;
  wrong_type(name, "a string", *found);
}

std::vector<int64_t> AttributeReader::integers(std::string_view name) const {
  const Attribute* found = find(name);
  if (found == nullptr) return {};
  if (const auto* values = std::get_if<std::vector<int64_t>>(found)) return *values;
  if (const auto* value = std::get_if<int64_t>(found)) return {*value};
  wrong_type(name, "a list of integers", *found);
}

std::vector<double> AttributeReader::reals(std::string_view name) const {
  const Attribute* found = find(name);
  if (found == nullptr) return {};
  if (const auto* values = std::get_if<std::vector<double>>(found)) return *values;
  wrong_type(name, "a list of floats", *found);
}

int AttributeReader::place_among(std::string_view name, std::initializer_list<std::string_view> words) const {
  const std::string word = text(name, *words.begin());
  const auto* found = std::ranges::find(words, word);
  if (found == words.end()) wrong_type(name, fmt::format("one of {}", fmt::join(words, ", ")), word);
  return static_cast<int>(found - words.begin());
}

}  // namespace weft
