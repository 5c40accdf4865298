#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>

namespace weft {
namespace {

/// Simplifies the statements that lie under one set of facts and replacements. Unrolling is part of the same walk, so
/// that each copy of a statement is simplified once, with all its loop variables known.
class StatementSimplifier {
 public:
  StatementSimplifier(const Facts& facts, const ExprMap<Expr>& replacements, bool unroll)
      : facts_(&facts), replacements_(&replacements), unroll_(unroll), exprs_(facts, &replacements) {}

  Stmt operator()(const Stmt& stmt) {
    if (const auto* loop = as<For>(stmt)) return simplify_loop(*loop);
    if (const auto* branch = as<If>(stmt)) return simplify_branch(*branch);
    return map_children(stmt, std::ref(*this), std::ref(exprs_));
  }

 private:
  Stmt under(const Facts& facts, const Stmt& stmt) const {
    return stmt ? StatementSimplifier(facts, *replacements_, unroll_)(stmt) : stmt;
  }

  Stmt iteration(const For& loop, const Expr& value) const {
    ExprMap<Expr> more = *replacements_;
    more[loop.variable] = value;
    return StatementSimplifier(*facts_, more, unroll_)(loop.body);
  }

  Stmt simplify_loop(For loop) {
    loop.begin = exprs_(loop.begin);
    loop.end = exprs_(loop.end);
    const Interval count = facts_->bounds(Linear::of(loop.end).add(Linear::of(loop.begin), -1));
    if (count.high <= 0) return {};
    if (count == Interval::point(1)) return iteration(loop, loop.begin);
    if (unroll_ && loop.kind == LoopKind::unrolled && loop.begin.as_integer() && loop.end.as_integer()) {
      Block copies;
      for (int64_t i = *loop.begin.as_integer(); i < *loop.end.as_integer(); ++i)
        copies.statements.push_back(iteration(loop, make_integer(i64, i)));
      return make_stmt(copies);
    }
    const bool whole = loop.begin.as_integer() == 0 && equal(loop.end, loop.variable.extent());
    loop.body = whole ? (*this)(loop.body) : under(facts_inside(loop, *facts_), loop.body);
    return make_stmt(std::move(loop));
  }

  Stmt simplify_branch(If branch) {
    branch.condition = exprs_(branch.condition);
    if (is_constant(branch.condition)) return (*this)(is_true(branch.condition) ? branch.then : branch.otherwise);
    // Lanes that fail a loose condition still store, so it is no fact.
    branch.then = branch.loose ? (*this)(branch.then) : under(facts_->assuming(branch.condition), branch.then);
    if (branch.otherwise) branch.otherwise = under(facts_->assuming(branch.condition, false), branch.otherwise);
    return make_stmt(std::move(branch));
  }

  const Facts* facts_;
  const ExprMap<Expr>* replacements_;
  bool unroll_;
  Simplifier exprs_;
};

/// Assumes `variable >= bound` (sign 1) or `variable < bound` (sign -1), for each operand if it is a max or a min.
Facts assuming_bound(const Facts& facts, const Axis& variable, const Expr& bound, int64_t sign) {
  if (is_op(bound, sign > 0 ? Op::max : Op::min)) {
    return assuming_bound(assuming_bound(facts, variable, bound->args[0], sign), variable, bound->args[1], sign);
  }
  return facts.assuming(simplify(sign > 0 ? bound <= variable : variable < bound, facts));
}

}  // namespace

Facts facts_inside(const For& loop, const Facts& facts) {
  if (loop.begin.as_integer() == 0 && equal(loop.end, loop.variable.extent())) return facts;
  return assuming_bound(assuming_bound(facts, loop.variable, loop.begin, 1), loop.variable, loop.end, -1);
}

Stmt simplify(const Stmt& stmt, const Facts& facts) { return StatementSimplifier(facts, {}, false)(stmt); }

Stmt unroll_loops(const Stmt& stmt, const Target& /*target*/) { return StatementSimplifier({}, {}, true)(stmt); }

}  // namespace weft
