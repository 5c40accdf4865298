#include <weft/ir/linear.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <set>

namespace weft::rewrites {
namespace {

/// The divisors that cut an axis into the digits that a formula takes of it, the least first. Each divides the next,
/// and the last divides the extent.
std::vector<int64_t> divisors_of(const Formula& formula, const Axis& axis) {
  const int64_t extent = axis.extent().as_integer().value_or(0);
  std::set<int64_t> found;
  for (const Expr& node : collect<Operation>(formula.values[0])) {
    const int64_t divisor = std::max(constant_divisor(node, Op::div), constant_divisor(node, Op::mod));
    if (divisor == 0 || divisor > extent) continue;
    const Expr& whole = node->args[0];
    const int64_t below = constant_divisor(whole, Op::div);
    if (whole.same_as(axis)) found.insert(divisor);
    if (below != 0 && below <= extent / divisor && whole->args[0].same_as(axis)) found.insert(below * divisor);
  }
  std::vector<int64_t> chain;
  for (const int64_t divisor : found) {
    if (divisor > 1 && divisor < extent && extent % divisor == 0 && (chain.empty() || divisor % chain.back() == 0))
      chain.push_back(divisor);
  }
  return chain;
}

}  // namespace

std::optional<Rewritten> split_terms(const Graph& graph, int id) {
  Formula formula = graph[id].formula;
  std::vector<Axis> digits;
  ExprMap<Expr> values;
  for (const Axis& axis : formula.reduce_axes) {
    const std::vector<int64_t> divisors = divisors_of(formula, axis);
    if (divisors.empty()) {
      digits.push_back(axis);
      continue;
    }
    Expr value = 0;
    int64_t above = *axis.extent().as_integer();
    for (size_t i = divisors.size() + 1; i-- > 0;) {
      const int64_t weight = i == 0 ? 1 : divisors[i - 1];
      const std::string name = axis.name() + (i == 0 ? ".inner" : i == divisors.size() ? ".outer" : ".middle");
      digits.push_back(
          make_axis(name, Variable::Role::reduction, make_integer(i64, std::exchange(above, weight) / weight)));
      value = value + digits.back() * weight;
    }
    values[axis] = simplify(value);
  }
  if (values.empty() || digits.size() > limits::rank || formula.is_scatter) return {};
  formula.reduce_axes = std::move(digits);
  formula.rewrite([&](const Expr& expr) { return substitute(expr, values); });
  return Rewritten{std::move(formula)};
}

}  // namespace weft::rewrites
