#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/schedules/primitives.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>

namespace weft {
namespace {

struct Rule {
  std::string_view name;
  std::optional<rewrites::Rewritten> (*find)(const Graph&, int);
  std::string_view needs;
  bool is_for_reductions = true;
};

constexpr auto rules = std::to_array<Rule>({
    {"hoist_factors", rewrites::hoist_factors,
     "a sum of integers, float32 or float64 with a factor that is the same in all its terms"},
    {"skip_masked", rewrites::skip_masked, "terms that a select on indices turns into the reducer's identity"},
    {"pad_operand", rewrites::pad_operand, "a read at linear indices that is guarded by just their being in range"},
    {"write_out", rewrites::write_out, "a constant number of terms, at most 64, and no condition on them"},
    {"group_rows", rewrites::group_rows, "a written-out sum of six or more terms, from several rows", false},
    {"fuse_products", rewrites::fuse_products, "a written-out sum of three or more products in float32 or float64",
     false},
    {"split_terms", rewrites::split_terms, "a quotient or remainder of a reduction axis by a divisor of its extent"},
    {"pack_nibbles", rewrites::pack_nibbles,
     "terms that turn 4 bits of a parameter into a float, a multiple of 8 of them"},
    {"dot_pairs", rewrites::dot_pairs, "a 32-bit sum of products of two 16-bit integers, less any zero points"},
    {"dot_u8s8", rewrites::dot_u8s8, "a 32-bit sum of products of two bytes, less any zero points"},
    {"dot_s8s8", rewrites::dot_s8s8, "a 32-bit sum of products of two bytes, less any zero points"},
});

}  // namespace

namespace rewrites {

Expr read_added(const Graph& graph, DType type, std::vector<Expr> indices, size_t place) {
  return make_node(Access{graph.size() + static_cast<int>(place), 0}, std::move(indices), type);
}

bool varies_with_terms(const Expr& expr, const Formula& formula) {
  return std::ranges::any_of(formula.reduce_axes, [&](const Axis& axis) { return depends_on(expr, axis); });
}

bool is_safe_anywhere(const Graph& graph, const Expr& expr) {
  const auto is_in_range = [&](const Expr& read) {
    const Shape& shape = graph[as<Access>(read)->stage].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!prove(in_range(read->args[axis], shape[axis]))) return false;
    }
    return true;
  };
  return collect<Failure>(expr).empty() && std::ranges::all_of(collect<Access>(expr), is_in_range);
}

}  // namespace rewrites

void primitives::rewrite(Graph& graph, Step& step) {
  const auto* rule = std::ranges::find(rules, step.text, &Rule::name);
  if (rule == rules.end()) {
    std::vector<std::string_view> names;
    for (const Rule& known : rules) names.push_back(known.name);
    refuse("there is no such rule. Choose one of: {}.", fmt::join(names, ", "));
  }
  if (rule->is_for_reductions && !graph[step.stage].formula.combiner) refuse("it is not a reduction.");
  require_plain_loops(graph, step.stage);
  const auto rewritten = rule->find(graph, step.stage);
  if (!rewritten) refuse("the rule needs {}.", rule->needs);
  const int first_new = graph.size();
  for (const auto& [name, formula] : rewritten->added) step.new_stage = add_beside(graph, step.stage, name, formula);
  replace_formula(graph, step.stage, rewritten->formula);
  if (rewritten->added.size() > 1) graph.drop_unread(first_new);
  if (!rewritten->is_inexact) return;
  graph.add_error_bound(graph[step.stage].types[0] == f64 ? std::numeric_limits<double>::epsilon()
                                                          : std::numeric_limits<float>::epsilon());
}

}  // namespace weft
