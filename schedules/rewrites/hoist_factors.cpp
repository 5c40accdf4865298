#include <weft/schedules/rewrites/rewrites.h>

#include <algorithm>
#include <cmath>

namespace weft::rewrites {
namespace {

/// A product that shares its parts can have far more factors than nodes.
constexpr size_t most_factors = 16;

void add_factors(const Expr& expr, bool divides, const Formula& formula, std::vector<Factor>& factors, size_t depth) {
  const bool is_quotient = is_op(expr, Op::div) && is_float(expr->type);
  if (!(is_op(expr, Op::mul) || is_quotient) || factors.size() + depth >= most_factors ||
      !varies_with_terms(expr, formula)) {
    factors.push_back({expr, divides});
    return;
  }
  add_factors(expr->args[0], divides, formula, factors, depth + 1);
  add_factors(expr->args[1], divides != is_quotient, formula, factors, depth + 1);
}

Expr times(Expr product, std::span<const Factor> factors) {
  for (const auto& [value, divides] : factors)
    product = make_op(divides ? Op::div : Op::mul, product->type, {product, value});
  return product;
}

bool may_have_no_terms(const Formula& formula) {
  return !is_true(formula.where) ||
         std::ranges::any_of(formula.reduce_axes, [](const Axis& axis) { return axis.extent()->range.low < 1; });
}

}  // namespace

std::vector<Factor> factors_of(const Expr& term, const Formula& formula) {
  if (is_op(term, Op::dot)) return {{term->args[0]}, {term->args[1]}};
  std::vector<Factor> factors;
  add_factors(term, false, formula, factors, 0);
  return factors;
}

std::optional<Rewritten> hoist_factors(const Graph& graph, int id) {
  const Formula& formula = graph[id].formula;
  const DType type = graph[id].types[0];
  // In 16 bits, a sum that has not been scaled down soon overflows.
  if (formula.combiner->kind != Combiner::Kind::sum || type == f16 || type == bf16) return {};
  if (is_op(formula.values[0], Op::dot)) return {};
  std::vector<Factor> kept, hoisted;
  for (const Factor& factor : factors_of(formula.values[0], formula)) {
    const bool stays = varies_with_terms(factor.value, formula) || !is_safe_anywhere(graph, factor.value);
    (stays ? kept : hoisted).push_back(factor);
  }
  std::ranges::stable_sort(kept, {}, &Factor::divides);
  if (hoisted.empty() || kept.empty() || kept[0].divides) return {};

  Formula bare = formula;
  bare.values = {times(kept[0].value, std::span(kept).subspan(1))};
  const Expr total = read_added(graph, type, {formula.axes.begin(), formula.axes.end()});
  Expr scaled = times(total, hoisted);
  // A sum of no terms is 0, even where a factor is not finite.
  const auto is_ordinary = [](const Factor& factor) {
    return as<Real>(factor.value) != nullptr && std::isnormal(as<Real>(factor.value)->value);
  };
  if (is_float(type) && may_have_no_terms(formula) && !std::ranges::all_of(hoisted, is_ordinary))
    scaled = make_op(Op::select, type, {make_op(Op::eq, boolean, {total, make_zero(type)}), total, scaled});
  return Rewritten{{formula.axes, {scaled}, nullptr, {}}, {{graph[id].name + ".unscaled", bare}}, is_float(type)};
}

}  // namespace weft::rewrites
