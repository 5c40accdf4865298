#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>

namespace weft {
namespace {

/// If the condition is a·variable + rest >= 0, narrows the loop to where it holds.
bool absorb(For& loop, const Expr& condition) {
  const auto sum = nonnegative_sum(condition);
  const int64_t slope = sum ? sum->coefficient_of(loop.variable) : 0;
  if (slope == 0 || loop.kind == LoopKind::unrolled || loop.kind == LoopKind::vectorized) return false;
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

Stmt wrap(std::vector<If> guards, Stmt body) {
  for (auto guard = guards.rbegin(); guard != guards.rend(); ++guard) {
    guard->then = std::move(body);
    body = make_stmt(std::move(*guard));
  }
  return body;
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
        if (loop.kind == LoopKind::unrolled) outside.push_back({in_any_iteration(loop, condition), {}});
      }
    }
    loop.body = branch.then;
  }
  loop.body = wrap(std::move(inside), loop.body);
  return wrap(std::move(outside), make_stmt(std::move(loop)));
}

}  // namespace

Stmt tighten_loops(const Stmt& stmt, const Target& /*target*/) { return simplify(tighten(stmt)); }

}  // namespace weft
