#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/limits.h>

#include <fmt/format.h>

#include <algorithm>

namespace weft {

std::vector<Expr> sizes_in(const Expr& expr) {
  if (expr->variables == 0) return {};
  std::vector<Expr> sizes = as<Variable>(expr) != nullptr ? std::vector{expr} : collect<Variable>(expr);
  std::erase_if(sizes, [](const Expr& variable) { return as<Variable>(variable)->role != Variable::Role::size; });
  return sizes;
}

std::string allowed_values(const Expr& size) {
  const auto [least, most] = size->range;
  if (least == 0) return fmt::format("at most {}", most);
  return most == limits::elements ? fmt::format("at least {}", least) : fmt::format("from {} to {}", least, most);
}

int64_t typical_of(const Expr& size, int64_t guess) {
  const int64_t typical = as<Variable>(size)->hints.typical;
  return typical > 0 ? typical : std::clamp(guess, size->range.low, size->range.high);
}

Expr at_typical_sizes(const Expr& expr, int64_t guess) {
  ExprMap<Expr> values;
  for (const Expr& size : sizes_in(expr)) values[size] = make_integer(i64, typical_of(size, guess));
  return values.empty() ? expr : simplify(expr, {}, values);
}

Expr bounded_extent(const Expr& extent) {
  // Splits round extents up, so fused loops may be somewhat longer than any tensor. None this long could end.
  constexpr int64_t longest = 16 * limits::elements;
  if (is_constant(extent) || Interval{-longest, longest}.contains(extent->range)) return extent;
  return simplify(clamp(extent, 0, longest));
}

}  // namespace weft
