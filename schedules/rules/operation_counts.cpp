#include <weft/ir/operations.h>
#include <weft/ir/words.h>
#include <weft/schedules/rules/operation_counts.h>

#include <algorithm>

namespace weft::rules {
namespace {

/// Whether a factor is two bytes, which are widened for a dot of pairs.
bool widens(const Expr& term, const Expr& factor) { return is_op(term, Op::dot) && byte_size(factor->type) < 4; }

double own_operations(const Expr& expr) {
  const auto* operation = as<Operation>(expr);
  if (operation == nullptr || operation->op == Op::reinterpret) return 0;
  if (operation->op == Op::dot)
    return (parts_of(expr) == 2 ? 2 : 1) + (widens(expr, expr->args[0]) || widens(expr, expr->args[1]) ? 1 : 0);
  if (operation->op == Op::pack) return lies_in_a_row(expr) ? 0 : 2 * real(std::ssize(expr->args));
  const DType operand = expr->args.back()->type;
  const double widening = byte_size(operand) == 2 && is_float(operand) && operation->op != Op::cast ? 3 : 1;
  if (is_approximate(operation->op)) return 16;
  // Cores have about twice the ports for these as for multiply-adds.
  if ((operation->op == Op::shl || operation->op == Op::shr) && !expr->args[1]->reads) return 0.5;
  // A byte is widened before it becomes a float.
  if (operation->op == Op::cast && is_float(expr->type) && is_integer(operand) && byte_size(operand) < 4) return 2;
  if (operation->op == Op::div && is_integer(expr->type) && byte_size(expr->type) <= 2 && is_constant(expr->args[1]))
    return 2;
  if (operation->op == Op::div || operation->op == Op::mod || operation->op == Op::sqrt) return 8;
  return widening * ((operation->op == Op::min || operation->op == Op::max) && is_float(expr->type) ? 2 : 1);
}

/// Adds up each node once, at the share with which it is first reached.
double operations_in(const Expr& expr, double share, ExprMap<bool>& seen, bool is_combiner) {
  if (!(expr->reads || is_combiner) || as<Access>(expr) != nullptr || !seen.emplace(expr, true).second) return 0;
  const bool on_indices = is_op(expr, Op::select) && !expr->args[0]->reads && !is_combiner;
  const bool is_case = on_indices && is_op(expr->args[0], Op::eq);
  double total = on_indices ? 0 : share * own_operations(expr);
  for (const Expr& arg : expr->args) total += operations_in(arg, is_case ? share / 2 : share, seen, is_combiner);
  return total;
}

bool sums_products(const Formula& formula) {
  return formula.combiner && formula.combiner->kind == Combiner::Kind::sum && is_product(formula.values[0]);
}

}  // namespace

double count_operations(const Formula& formula) {
  ExprMap<bool> seen;
  double total = 0;
  for (const Expr& expr : formula.expressions()) total += operations_in(expr, 1, seen, false);
  if (!formula.combiner || sums_products(formula)) return total;
  for (const Expr& expr : formula.combiner->combined) total += operations_in(expr, 1, seen, true);
  return total;
}

std::vector<FactorWork> count_factor_work(const Formula& formula, const std::vector<Axis>& variables) {
  std::vector<FactorWork> work;
  if (!sums_products(formula)) return work;
  const Expr& term = formula.values[0];
  ExprMap<bool> seen;
  for (const Expr& factor : std::span(term->args).first(2)) {
    FactorWork own{operations_in(factor, 1, seen, false)};
    if (widens(term, factor)) ++own.operations;
    for (size_t d = 0; d < variables.size(); ++d) {
      if (depends_on(factor, variables[d])) own.dims.push_back(d);
    }
    if (own.operations > 0) work.push_back(std::move(own));
  }
  return work;
}

double longest_chain(const Formula& formula) {
  ExprMap<double> chains;
  visit(formula.values[0], [&](const Expr& node) {
    double before = 0;
    for (const Expr& arg : node->args) before = std::max(before, chains.at(arg));
    const auto* operation = as<Operation>(node);
    chains[node] = before + (operation != nullptr && is_approximate(operation->op) ? own_operations(node) : 0);
  });
  return chains.at(formula.values[0]);
}

}  // namespace weft::rules
