#include <weft/compiler/passes.h>
#include <weft/ir/congruence.h>
#include <weft/ir/simplify.h>

#include <algorithm>

namespace weft {
namespace {

/// If the condition is a·variable + rest >= 0, narrows the loop to where it holds.
bool absorb(For& loop, const Expr& condition) {
  const auto sum = nonnegative_sum(condition);
  const int64_t slope = sum ? sum->coefficient_of(loop.variable) : 0;
  if (slope == 0 || (loop.kind != LoopKind::serial && loop.kind != LoopKind::parallel)) return false;
  const Expr rest = Linear(*sum).add(Linear::of(loop.variable), -slope).expr();
  if (depends_on(rest, loop.variable)) return false;
  if (slope > 0) loop.begin = max(loop.begin, -(rest / slope));
  if (slope < 0) loop.end = min(loop.end, rest / -slope + 1);
  return true;
}

/// A condition that holds if `condition` does in any iteration of the loop.
Expr in_any_iteration(const For& loop, const Expr& condition) {
  auto sum = condition->reads ? std::nullopt : nonnegative_sum(condition);
  const int64_t slope = sum ? sum->coefficient_of(loop.variable) : 0;
  if (slope == 0) return true;
  const Expr rest = sum->add(Linear::of(loop.variable), -slope).expr();
  return depends_on(rest, loop.variable) ? true
                                         : simplify(0 <= rest + slope * (slope > 0 ? loop.variable->range.high : 0));
}

bool picks_terms(const Expr& condition) {
  return std::ranges::any_of(collect<Variable>(condition), [](const Expr& variable) {
    return as<Variable>(variable)->role == Variable::Role::reduction;
  });
}

Stmt wrap(std::vector<If> guards, Stmt body) {
  for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard) {
    guard->then = std::move(body);
    body = make_stmt(std::move(*guard));
  }
  return body;
}

Stmt tighten(const Stmt& original);

/// If one of the guards of a serial loop's whole body is a congruence: a loop over its solutions alone.
///
///     for k < 512: if ((j - k) % 128 == 0) f(k)    =>    for k < 4: f(j % 128 + 128·k)
Stmt with_stride(const For& loop, std::vector<If> guards) {
  const bool may_stride = loop.kind == LoopKind::serial && !loop.begin->reads && !loop.end->reads;
  for (auto guard = guards.begin(); may_stride && guard != guards.end(); ++guard) {
    const auto solutions = solve_congruence(guard->condition, loop.variable);
    if (!solutions) continue;
    const auto& [exist, first, step] = *solutions;
    const Expr count = simplify((loop.variable.extent() + (step - 1)) / step);
    const Axis counter = make_axis(loop.variable.name(), as<Variable>(loop.variable)->role, count);
    const ExprMap<Expr> replaced = {{loop.variable, simplify(first + counter * step)}};
    guard->condition = exist && loop.begin <= loop.variable && loop.variable < loop.end;
    std::rotate(guards.begin(), guard, guard + 1);
    const Stmt body =
        map_exprs(wrap(guards, loop.body), [&](const Expr& expr) { return simplify(expr, {}, replaced); });
    return tighten(make_stmt(For{counter, make_zero(i64), count, loop.kind, body}));
  }
  return {};
}

Stmt tighten(const Stmt& original) {
  Stmt stmt = map_children(original, tighten);
  if (as<For>(stmt) == nullptr) return stmt;
  For loop = *as<For>(stmt);
  std::vector<If> outside, inside;
  while (as<If>(loop.body) != nullptr && !as<If>(loop.body)->otherwise) {
    const If branch = *as<If>(loop.body);
    for (const Expr& condition : conjuncts(branch.condition)) {
      if (!condition->reads && !depends_on(condition, loop.variable)) {
        outside.push_back({condition, {}});
      } else if (condition->reads || !absorb(loop, condition)) {
        inside.push_back({condition, {}, {}, branch.loose});
        // Tiles that lie wholly outside are then skipped.
        if (loop.kind == LoopKind::unrolled || (loop.kind == LoopKind::vectorized && picks_terms(condition)))
          outside.push_back({in_any_iteration(loop, condition), {}});
      }
    }
    loop.body = branch.then;
  }
  if (Stmt strided = with_stride(loop, inside)) return wrap(std::move(outside), std::move(strided));
  loop.body = wrap(std::move(inside), loop.body);
  return wrap(std::move(outside), make_stmt(std::move(loop)));
}

}  // namespace

Stmt tighten_loops(const Stmt& stmt, const Target& /*target*/) { return simplify(tighten(stmt)); }

}  // namespace weft
