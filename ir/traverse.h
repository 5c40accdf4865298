#pragma once

#include <weft/ir/node.h>

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft {

struct ExprHash {
  size_t operator()(const Expr& expr) const { return expr->hash; }
};

struct ExprEqual {
  bool operator()(const Expr& a, const Expr& b) const { return equal(a, b); }
};

/// A map whose keys compare by structure.
template <class T>
using ExprMap = std::unordered_map<Expr, T, ExprHash, ExprEqual>;

/// Calls `visitor` once on each distinct node, arguments first.
void visit(const Expr& expr, const std::function<void(const Expr&)>& visitor);

/// Rebuilds expressions from the leaves up: `rule` sees each node with its arguments already rewritten.
/// Results are remembered between calls, so what was shared stays shared.
class Rewriter {
 public:
  explicit Rewriter(std::function<Expr(const Expr&)> rule) : rule_(std::move(rule)) {}
  Expr operator()(const Expr& expr);

 private:
  std::function<Expr(const Expr&)> rule_;
  ExprMap<Expr> done_;
};

/// Replaces variables, all at once.
Expr substitute(const Expr& expr, const ExprMap<Expr>& replacements);

bool depends_on(const Expr& expr, const Expr& variable);

/// The distinct nodes of one kind, arguments first.
template <class Kind>
std::vector<Expr> collect(const Expr& expr) {
  std::vector<Expr> found;
  visit(expr, [&](const Expr& node) {
    if (as<Kind>(node) != nullptr) found.push_back(node);
  });
  return found;
}

/// The operands of nested `&&`; none for `true`.
std::vector<Expr> conjuncts(const Expr& condition);

/// Their conjunction; `true` for none.
Expr all_of(std::span<const Expr> conditions);

/// a && b, where b reads nothing unless a holds.
Expr and_then(const Expr& a, const Expr& b);

}  // namespace weft
