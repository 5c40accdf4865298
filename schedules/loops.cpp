#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/ir/sparsity.h>
#include <weft/schedules/loops.h>

#include <algorithm>
#include <bit>

namespace weft {
namespace {

/// A value below `extent`, in a form that shows it. A quotient by a size variable seems as great as its dividend, and a
/// multiple of that might seem to overflow.
Expr within(const Expr& value, const Expr& extent) {
  const bool hides_range = is_op(value, Op::div) && !is_constant(value->args[1]);
  return hides_range && value->range.high >= extent->range.high ? value % extent : value;
}

bool counts_blocks(const LoopNest& nest, const Axis& loop) {
  return std::ranges::any_of(nest.relations, [&](const auto& relation) {
    return std::holds_alternative<Split>(relation) && std::get<Split>(relation).outer.same_as(loop);
  });
}

}  // namespace

LoopNest::LoopNest(const Formula& formula) {
  for (const Axis& axis : formula.axes) loops.push_back({axis});
  if (const auto& scan = formula.scan) {
    const auto first = std::ranges::find(scan->is_coupled, true) - scan->is_coupled.begin();
    if (first < scan->axis)
      std::rotate(loops.begin() + first, loops.begin() + scan->axis, loops.begin() + scan->axis + 1);
  }
  for (const Axis& axis : formula.reduce_axes) loops.push_back({axis});
  if (!formula.is_scatter) return;
  loops.clear();
  for (const Axis& axis : scatter_order(formula)) loops.push_back({axis});
}

int LoopNest::last_time() const {
  int last = static_cast<int>(loops.size()) - 1;
  while (last >= 0 && !loops[last].is_time()) --last;
  return last;
}

int LoopNest::position(const Axis& variable) const {
  const auto found = std::ranges::find_if(loops, [&](const Loop& loop) { return loop.variable.same_as(variable); });
  return found == loops.end() ? -1 : static_cast<int>(found - loops.begin());
}

bool LoopNest::is_plain(const Formula& formula) const {
  const auto same = [](const Loop& a, const Loop& b) { return a.variable.same_as(b.variable) && a.kind == b.kind; };
  return std::ranges::equal(loops, LoopNest(formula).loops, same);
}

UnfoldedNest unfold(const LoopNest& nest, const ExprMap<Expr>& extents, bool whole_vectors) {
  ExprMap<Expr> known = extents;
  const auto extent_of = [&](const Axis& axis) {
    Expr& extent = known.try_emplace(axis, axis.extent()).first->second;
    return extent = bounded_extent(extent);
  };
  for (const auto& relation : nest.relations) {
    if (const auto* split = std::get_if<Split>(&relation)) {
      const Expr whole = extent_of(split->whole);
      const int64_t factor = std::clamp<int64_t>(whole->range.high, 1, split->factor);
      known[split->inner] = make_integer(i64, factor);
      known[split->outer] = simplify((whole + (factor - 1)) / factor);
    } else {
      const auto& fuse = std::get<Fuse>(relation);
      // Nothing is known of a quotient by what may be negative, as the number of blocks in n - 20 seems to be.
      for (const Axis& part : {fuse.outer, fuse.inner}) {
        if (extent_of(part)->range.low < 0 && counts_blocks(nest, part))
          known[part] = simplify(max(extent_of(part), 0));
      }
      const Expr product = simplify(extent_of(fuse.outer) * extent_of(fuse.inner));
      known[fuse.fused] = product;
    }
  }

  UnfoldedNest result;
  const auto define = [&](const Axis& axis, const Expr& value, bool needs_guard) {
    result.values[axis] = simplify(value);
    const Expr guard = needs_guard ? simplify(result.values[axis] < extent_of(axis)) : true;
    if (!is_true(guard)) (Loop{axis}.is_reduction() ? result.reduction_guards : result.spatial_guards).push_back(guard);
  };
  for (const Loop& loop : nest.loops) {
    Expr extent = extent_of(loop.variable);
    const bool has_lanes = loop.kind == LoopKind::vectorized || (loop.kind == LoopKind::threads && loop.is_reduction());
    const bool widened = whole_vectors && has_lanes && extent.as_integer() > 0;
    if (widened)
      extent = make_integer(i64, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(*extent.as_integer()))));
    result.variables.push_back(make_axis(loop.variable.name(), as<Variable>(loop.variable)->role, extent));
    define(loop.variable, result.variables.back(), widened);
  }
  for (auto relation = nest.relations.rbegin(); relation != nest.relations.rend(); ++relation) {
    if (const auto* split = std::get_if<Split>(&*relation)) {
      const Expr outer = within(result.values.at(split->outer), extent_of(split->outer));
      const Expr inner = result.values.at(split->inner);
      const Expr whole = extent_of(split->whole), factor = extent_of(split->inner);
      // The guards of the parts keep a dividing split within its extent. A lone outer iteration is 0.
      const bool single = extent_of(split->outer).as_integer() == 1 && whole.as_integer() == factor.as_integer();
      define(split->whole, single ? inner : outer * factor + inner, !prove(whole % factor == 0));
    } else {
      const auto& fuse = std::get<Fuse>(*relation);
      const Expr fused = result.values.at(fuse.fused), inner_extent = extent_of(fuse.inner);
      define(fuse.outer, fused / inner_extent, false);
      define(fuse.inner, fused % inner_extent, false);
    }
  }
  return result;
}

}  // namespace weft
