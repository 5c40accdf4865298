#pragma once

#include <weft/ir/bounds.h>
#include <weft/ir/traverse.h>

namespace weft {

/// Rewrites scalar expressions to simpler ones with the same value wherever the facts hold. Index arithmetic takes its
/// canonical form, an arm of a `select` is simplified under its condition, and no float's value changes.
class Simplifier {
 public:
  /// `replacements` for variables must be simplified themselves. Both arguments must outlive the simplifier.
  explicit Simplifier(const Facts& facts, const ExprMap<Expr>* replacements = nullptr)
      : facts_(&facts), replacements_(replacements) {}

  Expr operator()(const Expr& expr);

 private:
  Expr rewrite(const Expr& expr);
  Expr rewrite_select(const Expr& expr);

  const Facts* facts_;
  const ExprMap<Expr>* replacements_;
  ExprMap<Expr> done_;
};

Expr simplify(const Expr& expr, const Facts& facts = {});

/// Substitutes and simplifies in one walk, which skips the arms that the replacements rule out.
Expr simplify(const Expr& expr, const Facts& facts, const ExprMap<Expr>& replacements);

/// Whether `condition` is certain to hold.
bool prove(const Expr& condition, const Facts& facts = {});

/// Whether a pass may look at an arm of a `select` on its own, under its condition. Larger arms may share so much with
/// each other that this would unfold them.
inline bool is_separable(const Expr& arm) { return arm->tree_size <= 4096; }

}  // namespace weft
