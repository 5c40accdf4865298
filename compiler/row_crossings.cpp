#include <weft/compiler/row_crossings.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>

#include <algorithm>

namespace weft {
namespace {

Expr length_of(const PitchedRows& rows) {
  return element_count({rows.shape.begin() + std::ssize(rows.strides), rows.shape.end()});
}

/// What must be added to a dense position in this row.
Expr shift_of(const PitchedRows& rows, const Expr& row) {
  Expr shift = -row * length_of(rows), rest = row;
  for (size_t axis = rows.strides.size() - 1; axis > 0; --axis) {
    shift = shift + rest % rows.shape[axis] * rows.strides[axis];
    rest = rest / rows.shape[axis];
  }
  return shift + rest * rows.strides[0];
}

Expr within_plane(const PitchedRows& rows, const Expr& position) {
  const auto is_between = [&](const Expr& factor) {
    return std::ranges::any_of(rows.between, [&](const Expr& stride) { return equal(factor, stride); });
  };
  const auto is_inner = [&](const Linear::Term& term) {
    return is_op(term.atom, Op::mul) ? std::ranges::none_of(term.atom->args, is_between) : !is_between(term.atom);
  };
  const auto [inner, outer] = Linear::of(position).partition(is_inner);
  return Linear(inner).add(outer.constant).expr();
}

const PitchedRows* rows_of(const Expr& expr, const CrossedRows& crossed) {
  const auto found = as<Load>(expr) != nullptr ? crossed.find(as<Load>(expr)->storage) : crossed.end();
  return found != crossed.end() ? &found->second : nullptr;
}

Expr in_row(const PitchedRows& rows, const Expr& position, const Expr& row) {
  return make_load(rows.storage, simplify(position + shift_of(rows, row)));
}

Expr one_by_one(const Expr& expr, const CrossedRows& crossed) {
  const PitchedRows* rows = rows_of(expr, crossed);
  return rows != nullptr ? in_row(*rows, expr->args[0], within_plane(*rows, expr->args[0]) / length_of(*rows)) : expr;
}

/// Rewrites one vectorized loop.
class VectorSplitter {
 public:
  VectorSplitter(const CrossedRows& crossed, Stmt loop)
      : crossed_(&crossed), loop_(std::move(loop)), lane_(as<For>(loop_)->variable) {}

  Stmt split() {
    Rewriter whole([&](const Expr& node) {
      const std::optional<Parts> parts = parts_of(node);
      if (parts) fits_.emplace(simplify(parts->room >= lane_.extent()), true);
      return parts ? parts->first : one_by_one(node, *crossed_);
    });
    Stmt within_rows = map_exprs(loop_, std::ref(whole));
    if (fits_.empty()) return within_rows;
    if (has_strided_store(loop_)) return in_two_parts(loop_);
    std::vector<Expr> conditions;
    for (const auto& [condition, unused] : fits_) conditions.push_back(condition);
    std::ranges::sort(conditions, precedes);
    return make_stmt(If{all_of(conditions), within_rows, in_two_parts(loop_)});
  }

 private:
  /// The first `room` lanes lie in one row, and the others in the next.
  struct Parts {
    Expr room;
    Expr first;
    Expr second;
  };

  std::optional<Parts> parts_of(const Expr& expr) const {
    const PitchedRows* rows = rows_of(expr, *crossed_);
    if (rows == nullptr || !is_consecutive(expr->args[0], lane_)) return {};
    const Expr &position = expr->args[0], start = simplify(within_plane(*rows, position) - lane_),
               length = length_of(*rows);
    const Expr row = simplify(start / length);
    return Parts{simplify(length - start % length), in_row(*rows, position, row), in_row(*rows, position, row + 1)};
  }

  /// A branch would keep `merge_stores` from joining it with those of the next loop.
  bool has_strided_store(const Stmt& stmt) const {
    bool found = as<Store>(stmt) != nullptr && !is_consecutive(as<Store>(stmt)->targets[0]->args[0], lane_);
    for_each_child(stmt, [&](const Stmt& child) { found = found || has_strided_store(child); });
    return found;
  }

  Expr is_in_first(const Parts& parts) const { return simplify(lane_ < parts.room); }

  Stmt in_two_parts(const Stmt& stmt) const {
    Rewriter choose([&](const Expr& node) {
      const std::optional<Parts> parts = parts_of(node);
      return parts ? make_op(Op::select, node->type, {is_in_first(*parts), parts->first, parts->second})
                   : one_by_one(node, *crossed_);
    });
    const auto* store = as<Store>(stmt);
    if (store == nullptr)
      return map_children(stmt, [&](const Stmt& child) { return in_two_parts(child); }, std::ref(choose));
    Store result;
    for (const Expr& value : store->values) result.values.push_back(choose(value));
    if (const auto parts = store->targets.size() == 1 ? parts_of(store->targets[0]) : std::nullopt) {
      return make_stmt(If{is_in_first(*parts), make_stmt(Store{{parts->first}, result.values}),
                          make_stmt(Store{{parts->second}, result.values})});
    }
    for (const Expr& target : store->targets)
      result.targets.push_back(one_by_one(with_args(target, {choose(target->args[0]), target->args[1]}), *crossed_));
    return make_stmt(std::move(result));
  }

  const CrossedRows* crossed_;
  Stmt loop_;
  Axis lane_;
  ExprMap<bool> fits_;  ///< the conditions for each access to lie within one row
};

}  // namespace

bool is_consecutive(const Expr& position, const Axis& lane) {
  return !position->reads && !depends_on(Linear::of(position).add(Linear::of(lane), -1).expr(), lane);
}

Stmt find_rows(const Stmt& stmt, const CrossedRows& crossed) {
  if (crossed.empty() || !stmt) return stmt;
  if (as<For>(stmt) != nullptr && as<For>(stmt)->kind == LoopKind::vectorized)
    return VectorSplitter(crossed, stmt).split();
  Rewriter scalars([&](const Expr& node) { return one_by_one(node, crossed); });
  return map_children(stmt, [&](const Stmt& child) { return find_rows(child, crossed); }, std::ref(scalars));
}

}  // namespace weft
