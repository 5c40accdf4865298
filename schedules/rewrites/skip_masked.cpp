#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <algorithm>
#include <cmath>

namespace weft::rewrites {
namespace {

/// The nodes that the search for masks may visit, in the term and in the elementwise stages behind it.
constexpr int most_visits = 256;

/// Wherever `keep` fails, an expression is a constant.
struct Mask {
  Expr keep;
  Expr constant;

  /// If that holds only while other operands are finite: the expression there, with 1 for those of them that differ
  /// from term to term. It is NaN where a whole row's masked terms are.
  Expr doubt = {};
};

double value_of(const Expr& constant) {
  return as<Real>(constant) != nullptr ? as<Real>(constant)->value : static_cast<double>(*constant.as_integer());
}

/// What an operation gives for a constant as operand `place`, if finite other operands don't change that.
Expr absorbed(const Expr& node, size_t place, const Expr& constant) {
  const double value = value_of(constant);
  if (value == 0 && (is_op(node, Op::mul) || (is_op(node, Op::div) && place == 0))) return constant;
  if (!std::isinf(value)) return {};
  if (is_op(node, Op::add) || is_op(node, Op::sub))
    return make_real(node->type, is_op(node, Op::sub) && place == 1 ? -value : value);
  return {};
}

class MaskFinder {
 public:
  MaskFinder(const Graph& graph, const Formula& formula) : graph_(&graph), formula_(&formula) {}

  std::vector<Mask> masks_of(const Expr& expr) {
    if (++visits_ > most_visits || !varies_with_terms(expr, *formula_)) return {};
    if (as<Access>(expr) != nullptr) return masks_behind(expr);
    if (is_op(expr, Op::select)) return expr->args[0]->reads ? std::vector<Mask>{} : masks_of_select(expr);
    std::vector<Mask> masks;
    for (size_t place = 0; as<Operation>(expr) != nullptr && place < expr->args.size(); ++place) {
      for (const Mask& mask : masks_of(expr->args[place])) {
        if (const Mask result = through(expr, place, mask); result.constant.defined()) masks.push_back(result);
      }
    }
    return masks;
  }

 private:
  std::vector<Mask> masks_behind(const Expr& read) {
    const StageState& producer = (*graph_)[as<Access>(read)->stage];
    const auto is_data = [](const Expr& index) { return index->reads; };
    if (!producer.is_computed() || producer.formula.combiner || producer.formula.scan ||
        std::ranges::any_of(read->args, is_data))
      return {};
    const Expr& value = producer.formula.values[as<Access>(read)->component];
    ExprMap<Expr> indices;
    for (size_t axis = 0; axis < read->args.size(); ++axis) indices[producer.formula.axes[axis]] = read->args[axis];
    return value->tree_size > most_visits ? std::vector<Mask>{} : masks_of(simplify(value, {}, indices));
  }

  std::vector<Mask> masks_of_select(const Expr& select) {
    std::vector<Mask> masks;
    for (const size_t arm : {1, 2}) {
      const Expr& other = select->args[3 - arm];
      if (!is_constant(other)) continue;
      const Expr keep = arm == 1 ? select->args[0] : simplify(!select->args[0]);
      if (varies_with_terms(keep, *formula_)) masks.push_back({keep, other});
      for (const Mask& inner : masks_of(select->args[arm])) {
        if (equal(inner.constant, other) && !inner.doubt.defined()) masks.push_back(inner);
      }
    }
    return masks;
  }

  Mask through(const Expr& node, size_t place, const Mask& mask) const {
    std::vector<Expr> args = node->args, doubted = args;
    args[place] = mask.constant;
    for (Expr& arg : doubted) arg = varies_with_terms(arg, *formula_) ? cast(arg->type, 1) : arg;
    doubted[place] = mask.doubt.defined() ? mask.doubt : mask.constant;
    const bool vanishes = is_op(node, Op::exp) && value_of(mask.constant) == -INFINITY;
    const bool folds = std::ranges::all_of(args, is_constant);
    const Expr constant = vanishes ? make_zero(node->type)
                          : folds  ? simplify(with_args(node, args))
                                   : absorbed(node, place, mask.constant);
    if (!constant.defined() || !is_constant(constant)) return {};
    // A zero that has absorbed a factor may have either sign.
    if (folds && mask.doubt.defined() && is_float(mask.constant->type) && value_of(mask.constant) == 0) {
      args[place] = make_real(mask.constant->type, -value_of(mask.constant));
      const Expr other = simplify(with_args(node, args));
      if (!is_constant(other) || value_of(other) != value_of(constant)) return {};
    }
    const bool is_sure = !mask.doubt.defined() && (folds || !is_float(node->type));
    return {mask.keep, constant, is_sure ? Expr() : with_args(node, doubted)};
  }

  const Graph* graph_;
  const Formula* formula_;
  int visits_ = 0;
};

/// Whether every element has a term for which `where` holds. It tries the ends of an axis and of each condition.
bool always_has_a_term(const Formula& formula) {
  if (formula.reduce_axes.size() != 1) return false;
  const Axis& axis = formula.reduce_axes[0];
  std::vector<Expr> candidates = {make_zero(i64), simplify(axis.extent() - 1)};
  for (const Expr& condition : conjuncts(formula.where)) {
    const auto sum = nonnegative_sum(condition);
    const int64_t slope = sum ? sum->coefficient_of(axis) : 0;
    if (std::abs(slope) == 1) candidates.push_back(Linear::of(axis).add(*sum, -slope).expr());
  }
  return std::ranges::any_of(candidates, [&](const Expr& term) {
    return !depends_on(term, axis) && prove(in_range(term, axis.extent()) && substitute(formula.where, {{axis, term}}));
  });
}

}  // namespace

std::optional<Rewritten> skip_masked(const Graph& graph, int id) {
  const Formula& formula = graph[id].formula;
  if (formula.values.size() != 1) return {};
  Rewritten result{formula};
  Facts kept = Facts().assuming(formula.where);
  Expr doubt;
  for (const Mask& mask : MaskFinder(graph, formula).masks_of(formula.values[0])) {
    const Expr& identity = formula.combiner->identity[0];
    const bool is_identity = is_float(identity->type) ? value_of(mask.constant) == value_of(identity)
                                                      : mask.constant.as_integer() == identity.as_integer();
    if (!is_identity || prove(mask.keep, kept)) continue;
    kept = kept.assuming(mask.keep);
    result.formula.where = simplify(and_then(mask.keep, result.formula.where));
    if (mask.doubt.defined()) doubt = mask.doubt;
  }
  if (result.formula.where.same_as(formula.where)) return {};
  result.formula.values[0] = simplify(formula.values[0], kept);
  result.is_inexact = doubt.defined();
  if (!doubt.defined() || !doubt->reads || always_has_a_term(result.formula)) return result;

  // A row that is masked whole is what its masked terms make it: NaN, in a softmax.
  if (formula.combiner->kind != Combiner::Kind::sum || !is_true(formula.where) || !is_safe_anywhere(graph, doubt))
    return {};
  const Expr total = read_added(graph, doubt->type, {formula.axes.begin(), formula.axes.end()});
  Expr has_terms = true;
  for (const Axis& axis : formula.reduce_axes) has_terms = has_terms && axis.extent() > 0;
  const Formula whole{formula.axes, {select(has_terms, total + doubt, total)}, nullptr, {}};
  return Rewritten{whole, {{graph[id].name + ".unmasked", result.formula}}, true};
}

}  // namespace weft::rewrites
