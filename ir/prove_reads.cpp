#include <weft/ir/print.h>
#include <weft/ir/prove_reads.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <random>

namespace weft {
namespace {

/// How many times an index may be taken apart into a row and a column.
constexpr size_t most_axes = 3;

/// A product without one of its factors; undefined if it has no such factor.
Expr without_factor(const Expr& product, const Expr& factor) {
  if (equal(product, factor)) return make_integer(i64, 1);
  for (size_t side = 0; side < 2 && is_op(product, Op::mul) && product->tree_size < 256; ++side) {
    if (const Expr rest = without_factor(product->args[side], factor); rest.defined())
      return rest * product->args[1 - side];
  }
  return {};
}

/// The q and r for which `sum` is q·factor + r.
std::pair<Linear, Linear> divide_by(const Linear& sum, const Expr& factor) {
  auto [multiples, rest] = sum.partition([&](const auto& term) { return without_factor(term.atom, factor).defined(); });
  Linear quotient;
  for (const auto& [atom, coefficient] : multiples.terms)
    quotient.add(Linear::of(simplify(without_factor(atom, factor))), coefficient);
  return {quotient, rest};
}

void add_factors(const Expr& product, std::vector<Expr>& factors) {
  if (!is_op(product, Op::mul) || product->tree_size >= 256) return factors.push_back(product);
  for (const Expr& arg : product->args) add_factors(arg, factors);
}

/// Whether sign·index <= sign·limit. One operand of a clamp may be enough to show it.
bool stays_within(const Expr& index, int sign, const Expr& limit, const Facts& facts) {
  if (prove(sign > 0 ? index <= limit : limit <= index, facts)) return true;
  if (index->tree_size >= 256) return false;
  const auto within = [&](const Expr& arg) { return stays_within(arg, sign, limit, facts); };
  if (is_op(index, sign > 0 ? Op::min : Op::max)) return std::ranges::any_of(index->args, within);
  return is_op(index, sign > 0 ? Op::max : Op::min) && std::ranges::all_of(index->args, within);
}

/// Whether an index is in range as a row and a column: row·width + column, where the extent is rows·width. Intervals
/// cannot show that if the width is a size variable.
bool is_in_range_by_rows(const Expr& index, const Expr& extent, const Facts& facts, size_t depth = most_axes) {
  if (stays_within(index, -1, make_zero(i64), facts) && stays_within(index, 1, extent - 1, facts)) return true;
  // The row and the column of a position.
  if ((is_op(index, Op::div) || is_op(index, Op::mod)) && depth > 0 && prove(1 <= index->args[1], facts)) {
    const Expr &position = index->args[0], &width = index->args[1];
    if (is_op(index, Op::mod) ? equal(width, extent)
                              : is_in_range_by_rows(position, simplify(extent * width), facts, depth - 1))
      return true;
  }
  const Linear whole = Linear::of(extent);
  if (depth == 0 || whole.terms.empty()) return false;
  std::vector<Expr> factors;
  add_factors(std::ranges::max(whole.terms, {}, [](const auto& term) { return term.atom->tree_size; }).atom, factors);
  if (factors.size() == 1 || factors.size() > most_axes + 1) return false;
  return std::ranges::any_of(factors, [&](const Expr& factor) {
    // The width is factor + offset.
    auto [rows, beyond] = divide_by(whole, factor);
    auto [row, column] = divide_by(Linear::of(index), factor);
    if (rows.terms.empty() || row.terms.empty()) return false;
    const int64_t offset = beyond.multiple_of(rows);
    if (!equal(beyond.expr(), rows.times(offset).expr())) return false;
    return prove(in_range(column.add(row, -offset).expr(), factor + offset), facts) &&
           is_in_range_by_rows(row.expr(), rows.expr(), facts, depth - 1);
  });
}

/// Proves the reads that lie under one set of conditions.
class Prover {
 public:
  Prover(const std::string& name, Facts facts, Expr reached, bool certain)
      : name_(&name), facts_(std::move(facts)), reached_(std::move(reached)), certain_(certain) {}

  Prover under(const Expr& condition, bool truth) const {
    const Expr holds = truth ? condition : make_op(Op::bit_not, boolean, {condition});
    return {*name_, facts_.assuming(simplify(condition, facts_), truth), all_of(std::array{reached_, holds}), certain_};
  }

  Expr operator()(const Expr& expr) {
    if (!expr->reads) return expr;
    if (const auto known = done_.find(expr); known != done_.end()) return known->second;
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) {
      const bool is_arm = is_op(expr, Op::select) && !args.empty() && arg->reads;
      args.push_back(!is_arm              ? (*this)(arg)
                     : is_separable(expr) ? under(args[0], args.size() == 1)(arg)
                                          : unsure()(arg));
    }
    const auto* read = as<Read>(expr);
    if (read == nullptr) return done_[expr] = with_args(expr, std::move(args));
    const bool proved = is_in_range(expr);
    return done_[expr] = make_node(Read{read->tensor, proved}, std::move(args), expr->type);
  }

 private:
  /// For arms whose conditions are not followed: it proves what it can and refuses nothing.
  Prover& unsure() {
    if (!certain_) return *this;
    if (!unsure_) unsure_ = std::make_unique<Prover>(*name_, facts_, reached_, false);
    return *unsure_;
  }

  bool is_in_range(const Expr& read) const {
    const Shape& shape = as<Read>(read)->tensor.shape();
    std::vector<Expr> open;
    for (size_t i = 0; i < shape.size(); ++i) {
      const Expr& index = read->args[i];
      // Most indices are in range whatever the conditions, and their nodes know it.
      if (index->range.low >= 0 && index->range.high < shape[i].as_integer().value_or(0)) continue;
      if (is_constant(shape[i]) || !is_in_range_by_rows(simplify(index, facts_), shape[i], facts_))
        open.push_back(simplify(in_range(index, shape[i]), facts_));
    }
    const Expr inside = all_of(open);
    if (is_true(inside) || is_false(simplify(reached_))) return true;
    if (certain_) refute(read, make_op(Op::bit_and, boolean, {reached_, make_op(Op::bit_not, boolean, {inside})}));
    return false;
  }

  /// Looks for a point at which `escapes` holds: the ends of the axes first, then near the ends, then anywhere.
  void refute(const Expr& read, const Expr& escapes) const {
    const std::vector<Expr> variables = collect<Variable>(make_op(Op::select, read->type, {escapes, read, read}));
    const auto has_extent = [](const Expr& variable) {
      const Expr& extent = as<Variable>(variable)->extent;
      return extent.defined() && extent.as_integer() > 0;
    };
    std::vector<Expr> axes;
    std::ranges::copy_if(variables, std::back_inserter(axes), has_extent);
    if (escapes->reads || !std::ranges::all_of(collect<Variable>(escapes), has_extent)) return;

    std::mt19937_64 random(1);
    for (int attempt = 0; attempt < 400; ++attempt) {
      ExprMap<Expr> point;
      std::string where;
      for (const Expr& axis : axes) {
        const auto extent = static_cast<uint64_t>(axis->range.high + 1);
        const uint64_t depth = random() % std::min<uint64_t>(extent, attempt < 100 ? 1 : attempt < 200 ? 4 : extent);
        const bool from_end = attempt < 2 ? attempt == 1 : random() % 2 == 0;
        point[axis] = make_integer(i64, static_cast<int64_t>(from_end ? extent - 1 - depth : depth));
        where += fmt::format("{} {} = {}", where.empty() ? " at" : ",", Axis(axis).name(), brief(point[axis]));
      }
      if (!is_true(simplify(escapes, {}, point))) continue;
      const Tensor& tensor = as<Read>(read)->tensor;
      if (tensor->is_positions) {
        fail<DefinitionError>("'{}' scatters out of range:{} the index {} is {}, but its axis has {} elements", *name_,
                              where, brief(read->args[0]), brief(simplify(read->args[0], {}, point)),
                              brief(tensor.shape()[0]));
      }
      fail<DefinitionError>("'{}' reads {} out of range:{} that is {}, but the shape of '{}' is {}", *name_,
                            brief(read), where, brief(simplify(read, {}, point)), tensor.name(),
                            describe(tensor.shape()));
    }
  }

  const std::string* name_;
  Facts facts_;
  Expr reached_;
  bool certain_;  ///< whether `reached_` has all the conditions
  ExprMap<Expr> done_;
  std::unique_ptr<Prover> unsure_;
};

}  // namespace

Expr check_of(const Expr& index, const Expr& extent) {
  const Expr last = simplify(extent - 1), simple = simplify(index);
  const bool is_clamped = is_op(simple, Op::min) && std::ranges::all_of(simple->args, [&](const Expr& arg) {
                            return equal(arg, last) || stays_within(arg, -1, make_zero(i64), {});
                          });
  return is_clamped && stays_within(simple, 1, last, {}) ? 0 <= last : in_range(index, extent);
}

void prove_reads(const std::string& name, Formula& formula) {
  const auto is_empty = [](const Axis& axis) { return axis.extent().as_integer() == 0; };
  const bool empty = std::ranges::any_of(formula.axes, is_empty) || std::ranges::any_of(formula.reduce_axes, is_empty);
  Facts has_elements;
  for (const Axis& axis : formula.axes) has_elements = has_elements.assuming(simplify(1 <= axis.extent()));
  Prover everywhere(name, has_elements, !empty, true);
  formula.where = everywhere(formula.where);
  Prover terms = everywhere.under(formula.where, true);
  for (Expr& value : formula.values) value = terms(value);
}

}  // namespace weft
