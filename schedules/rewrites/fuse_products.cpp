#include <weft/schedules/rewrites/rewrites.h>

namespace weft::rewrites {
namespace {

/// Fewer products are more likely a scaling or a coordinate than a sum of taps.
constexpr int least_products = 3;

bool multiplies_data(const Expr& expr) { return is_op(expr, Op::mul) && expr->reads; }

/// Of a sum as it is written, from left to right.
int count_products(Expr sum) {
  int products = 0;
  for (; is_op(sum, Op::add) && products < least_products; sum = Expr(sum->args[0]))
    products += multiplies_data(sum->args[1]) ? 1 : 0;
  return products + (multiplies_data(sum) ? 1 : 0);
}

}  // namespace

std::optional<Rewritten> fuse_products(const Graph& graph, int id) {
  Rewritten result{.formula = graph[id].formula, .is_inexact = true};
  ExprMap<bool> links;  // the additions of long sums
  for (const Expr& value : result.formula.values) {
    visit(value, [&](const Expr& node) {
      if ((node->type != f32 && node->type != f64) || count_products(node) < least_products) return;
      for (Expr sum = node; is_op(sum, Op::add) && links.emplace(sum, true).second;) sum = Expr(sum->args[0]);
    });
  }
  if (links.empty()) return {};

  ExprMap<Expr> fused;
  for (Expr& value : result.formula.values) {
    visit(value, [&](const Expr& node) {
      std::vector<Expr> args;
      for (const Expr& arg : node->args) args.push_back(fused.at(arg));
      fused[node] = links.contains(node) && multiplies_data(args[1])
                        ? make_op(Op::mul_add, node->type, {args[1]->args[0], args[1]->args[1], args[0]})
                        : with_args(node, args);
    });
    value = fused.at(value);
  }
  return result;
}

}  // namespace weft::rewrites
