#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <algorithm>

namespace weft::rewrites {
namespace {

/// How far an index that is linear in the formula's axes passes each end of an extent.
std::optional<Interval> overhang(const Expr& index, const Expr& extent, const Formula& formula) {
  constexpr int64_t most = 1 << 16;
  const LoopNest nest(formula);
  const Linear sum = Linear::of(index);
  Expr least = make_integer(i64, sum.constant), greatest = least;
  for (const auto& [atom, coefficient] : sum.terms) {
    const auto is_it = [&, &wanted = atom](const Loop& loop) { return loop.variable.same_as(wanted); };
    if (std::ranges::none_of(nest.loops, is_it)) return {};
    Expr& end = coefficient > 0 ? greatest : least;
    end = end + (as<Variable>(atom)->extent - 1) * coefficient;
  }
  const int64_t before = simplify(-least)->range.high, after = simplify(greatest - extent + 1)->range.high;
  if (before > most || after > most) return {};
  return Interval{std::min<int64_t>(-before, 0), std::max<int64_t>(after, 0)};
}

/// The operand of a read with a border of `fill`, and the read of that.
struct Padded {
  Formula formula;
  Expr read;
  Facts inside;  ///< that the first read is in range
};

std::optional<Padded> padded(const Graph& graph, const Formula& reader, const Expr& read, const Expr& fill) {
  if (as<Access>(read) == nullptr) return {};
  const Shape& shape = graph[as<Access>(read)->stage].shape;
  Padded result;
  std::vector<Expr> outer, inner, tests;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto border = overhang(read->args[axis], shape[axis], reader);
    if (!border) return {};
    const Expr extent = simplify(shape[axis] + (border->high - border->low));
    result.formula.axes.push_back(make_axis("i" + std::to_string(axis), Variable::Role::spatial, extent));
    inner.push_back(result.formula.axes.back() + border->low);
    outer.push_back(read->args[axis] - border->low);
    tests.push_back(in_range(inner.back(), shape[axis]));
    result.inside = result.inside.assuming(simplify(in_range(read->args[axis], shape[axis])));
  }
  result.formula.values = {make_op(Op::select, read->type, {all_of(tests), with_args(read, inner), fill})};
  result.read = read_added(graph, read->type, outer);
  return result;
}

Rewritten with_padding(const Graph& graph, Formula formula, const Expr& replaced, const Expr& read, const Padded& pad) {
  formula.values[0] =
      Rewriter([&](const Expr& node) { return equal(node, replaced) ? pad.read : node; })(formula.values[0]);
  return {std::move(formula), {{graph[as<Access>(read)->stage].name + ".pad", pad.formula}}};
}

/// select(in range, x[…], constant)
std::optional<Rewritten> pad_selected(const Graph& graph, const Formula& formula) {
  for (const Expr& node : collect<Operation>(formula.values[0])) {
    if (!is_op(node, Op::select) || node->args[0]->reads || !is_constant(node->args[2])) continue;
    const auto pad = padded(graph, formula, node->args[1], node->args[2]);
    if (pad && prove(node->args[0], pad->inside)) return with_padding(graph, formula, node, node->args[1], *pad);
  }
  return {};
}

/// The sum of x[…]·w[…] where the first is in range. The terms that it gains are NaN if the second is not finite.
std::optional<Rewritten> pad_factor(const Graph& graph, const Formula& formula) {
  const Expr& term = formula.values[0];
  if (formula.combiner->kind != Combiner::Kind::sum || !is_op(term, Op::mul) || formula.where->reads) return {};
  for (const size_t place : {0, 1}) {
    const Expr &read = term->args[place], &other = term->args[1 - place];
    if (is_true(formula.where) || as<Access>(other) == nullptr || !is_safe_anywhere(graph, other)) continue;
    const auto pad = padded(graph, formula, read, make_zero(read->type));
    if (!pad || !prove(formula.where, pad->inside)) continue;
    Rewritten result = with_padding(graph, formula, read, read, *pad);
    result.formula.where = true;
    result.is_inexact = is_float(term->type);
    return result;
  }
  return {};
}

}  // namespace

std::optional<Rewritten> pad_operand(const Graph& graph, int id) {
  const auto selected = pad_selected(graph, graph[id].formula);
  return selected ? selected : pad_factor(graph, graph[id].formula);
}

}  // namespace weft::rewrites
