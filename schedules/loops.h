#pragma once

#include <weft/ir/definition.h>
#include <weft/ir/stmt.h>
#include <weft/ir/traverse.h>

#include <variant>
#include <vector>

namespace weft {

struct Loop {
  Axis variable;
  LoopKind kind = LoopKind::serial;

  bool is_reduction() const { return as<Variable>(variable)->role == Variable::Role::reduction; }
  bool is_time() const { return as<Variable>(variable)->role == Variable::Role::time; }
};

/// whole = outer·factor + inner
struct Split {
  Axis whole;
  Axis outer;
  Axis inner;
  int64_t factor;
};

/// fused = outer·(extent of inner) + inner
struct Fuse {
  Axis outer;
  Axis inner;
  Axis fused;
};

/// A stage's loops, and the index maps that lead to them from its axes. It holds no guards: `unfold` derives those.
struct LoopNest {
  std::vector<Loop> loops;  ///< outermost first
  std::vector<std::variant<Split, Fuse>> relations;

  LoopNest() = default;

  /// One loop for each axis, the reduction innermost. But a scan's time goes before the axes that are coupled, and a
  /// scatter's loops begin with its terms and end with the axes that they pick an index of.
  explicit LoopNest(const Formula& formula);

  /// The position of a loop, or -1.
  int position(const Axis& variable) const;

  bool is_plain(const Formula& formula) const;

  /// The position of the innermost loop over a scan's time, or -1.
  int last_time() const;
};

/// A nest over given extents of the axes, which may be less than their own.
struct UnfoldedNest {
  std::vector<Axis> variables;         ///< new ones, for each loop
  ExprMap<Expr> values;                ///< of the axes and of everything derived from them, in terms of `variables`
  std::vector<Expr> spatial_guards;    ///< hold just where an iteration falls within the extents
  std::vector<Expr> reduction_guards;  ///< likewise
};

/// `extents` has the axes whose extent is not their own. With `whole_vectors`, a vectorized loop gets a power of two,
/// and so does one whose terms the threads of a warp share.
UnfoldedNest unfold(const LoopNest& nest, const ExprMap<Expr>& extents, bool whole_vectors);

}  // namespace weft
