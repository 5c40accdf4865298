#include <weft/interop/onnx/extents.h>
#include <weft/ir/simplify.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <map>

namespace weft::importer {
namespace {

constexpr int most_operations = 1000;
constexpr size_t most_terms = 64;

/// Factors, in `precedes` order.
using Monomial = std::vector<Expr>;

/// Higher degrees first. Multiplying two monomials by a third keeps their order, which long division needs.
struct Leads {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : std::ranges::lexicographical_compare(a, b, precedes);
  }
};

/// The coefficients that are not 0. They wrap, as integers do.
using Polynomial = std::map<Monomial, uint64_t, Leads>;

[[noreturn]] void refuse_as_too_long() { fail<DefinitionError>("an extent is too long an expression of the sizes"); }

/// Adds `coefficient · factors · other` to `sum`.
void add_product(Polynomial& sum, uint64_t coefficient, const Monomial& factors, const Polynomial& other) {
  for (const auto& [more, scale] : other) {
    Monomial all;
    std::ranges::merge(factors, more, std::back_inserter(all), precedes);
    sum[all] += coefficient * scale;
    if (sum[all] == 0) sum.erase(all);
  }
  if (sum.size() > most_terms) refuse_as_too_long();
}

/// Of a simplified expression.
Polynomial polynomial_of(const Expr& expr) {
  const Linear linear = Linear::of(expr);
  Polynomial sum;
  if (linear.constant != 0) sum[{}] = linear.constant;
  for (const auto& [atom, coefficient] : linear.terms) {
    if (!is_op(atom, Op::mul)) {
      add_product(sum, coefficient, {atom}, {{{}, 1}});
      continue;
    }
    const Polynomial right = polynomial_of(atom->args[1]);
    for (const auto& [factors, scale] : polynomial_of(atom->args[0]))
      add_product(sum, scale * static_cast<uint64_t>(coefficient), factors, right);
  }
  return sum;
}

Expr expr_of(const Polynomial& polynomial) {
  Expr sum = make_zero(i64);
  for (const auto& [factors, coefficient] : polynomial) {
    Expr term = make_integer(i64, static_cast<int64_t>(coefficient));
    for (const Expr& factor : factors) term = term * factor;
    sum = sum + term;
  }
  return simplify(sum);
}

/// Of simplified expressions.
std::optional<Expr> long_division(const Expr& dividend, const Expr& divisor) {
  const Polynomial by = polynomial_of(divisor);
  if (by.empty()) return {};
  const auto& [lead, lead_scale] = *by.begin();
  Polynomial quotient;
  for (Polynomial rest = polynomial_of(dividend); !rest.empty();) {
    const auto& [factors, scale] = *rest.begin();
    const auto a = static_cast<int64_t>(scale), b = static_cast<int64_t>(lead_scale);
    if (floor_mod(a, b) != 0 || !std::ranges::includes(factors, lead, precedes) || quotient.size() == most_terms)
      return {};
    Monomial others;
    std::ranges::set_difference(factors, lead, std::back_inserter(others), precedes);
    quotient[others] = floor_div(a, b);
    add_product(rest, 0 - quotient[others], others, by);
  }
  return expr_of(quotient);
}

Expr cancelled(const Expr& node) {
  const bool is_remainder = is_op(node, Op::mod);
  if (node.type() != i64 || !(is_remainder || is_op(node, Op::div))) return node;
  const auto quotient = long_division(simplify(node->args[0]), simplify(node->args[1]));
  if (!quotient) return node;
  return is_remainder ? make_zero(i64) : *quotient;
}

}  // namespace

Expr canonical(const Expr& extent) {
  Expr simple = simplify(cast(i64, extent));
  if (is_constant(simple)) return simple;
  if (simple->tree_size > most_operations) refuse_as_too_long();
  return expr_of(polynomial_of(simplify(Rewriter(cancelled)(simple))));
}

Expr count_of(const Shape& shape) { return canonical(checked_count(shape)); }

std::optional<Expr> exact_quotient(const Expr& dividend, const Expr& divisor) {
  return long_division(canonical(dividend), canonical(divisor));
}

bool same_shape(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, same_extent); }

}  // namespace weft::importer
