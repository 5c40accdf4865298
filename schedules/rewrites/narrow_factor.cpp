#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/schedules/rewrites/narrow_factor.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <algorithm>

namespace weft::rewrites {
namespace {

// Limits on what is looked into: the depth of operations and stages, and the nodes of one formula.
constexpr int most_depth = 12, most_nodes = 500;

/// The same low bits, computed in the narrow type as far as they depend on low bits alone.
Expr narrowed(DType type, const Expr& expr) {
  const auto keeps_low_bits = [&](Op op) { return is_op(expr, op); };
  if (byte_size(expr->type) < byte_size(type) || expr->type == i64 || expr->tree_size > most_nodes)
    return cast(type, expr);
  if (is_op(expr, Op::cast) && is_integer(expr->args[0]->type)) return narrowed(type, expr->args[0]);
  if (is_op(expr, Op::select))
    return make_op(Op::select, type, {expr->args[0], narrowed(type, expr->args[1]), narrowed(type, expr->args[2])});
  if (std::ranges::none_of(std::array{Op::add, Op::sub, Op::bit_and, Op::bit_or, Op::bit_xor}, keeps_low_bits))
    return cast(type, expr);
  return make_op(as<Operation>(expr)->op, type, {narrowed(type, expr->args[0]), narrowed(type, expr->args[1])});
}

/// Takes offsets out of an integer expression until the rest fits a type. All arithmetic is in the type of the sum.
class OffsetFinder {
 public:
  struct Parts {
    Expr value, offset;
  };

  /// `varying` are the variables that differ from term to term.
  OffsetFinder(const Graph& graph, std::vector<Axis> varying, DType wide, DType narrow)
      : graph_(&graph), varying_(std::move(varying)), wide_(wide), room_(Interval::of(narrow)) {}

  std::optional<Parts> find(const Expr& expr, int depth = 0) const {
    if (room_.contains(expr->range)) return Parts{expr, make_zero(wide_)};
    if (auto parts = depth < most_depth ? find_inside(expr, depth + 1) : std::nullopt) return parts;
    if (!expr->range.is_moderate() || expr->range.high - expr->range.low > room_.high - room_.low) return {};
    const Expr offset = make_integer(wide_, room_.low - expr->range.low);
    return Parts{cast(wide_, expr) + offset, offset};
  }

  bool varies(const Expr& expr) const {
    return std::ranges::any_of(varying_, [&](const Axis& axis) { return depends_on(expr, axis); });
  }

 private:
  std::optional<Parts> find_inside(const Expr& expr, int depth) const {
    // A narrower operation may have wrapped, unless its range says otherwise.
    if (byte_size(expr->type) < byte_size(wide_) && expr->range == Interval::of(expr->type) &&
        as<Access>(expr) == nullptr)
      return {};
    if (as<Access>(expr) != nullptr) return find_in_stage(expr, depth);
    if (is_op(expr, Op::cast) && is_integer(expr->args[0]->type)) return find(expr->args[0], depth);
    if (is_op(expr, Op::select) && !varies(expr->args[2])) return find_in_padding(expr, depth);
    const bool subtracts = is_op(expr, Op::sub);
    if (!subtracts && !is_op(expr, Op::add)) return {};
    const size_t fixed = varies(expr->args[1]) ? 0 : 1;
    if (varies(expr->args[fixed]) || (subtracts && fixed == 0)) return {};
    auto parts = find(expr->args[1 - fixed], depth);
    const Expr step = cast(wide_, expr->args[fixed]);
    if (parts) parts->offset = simplify(subtracts ? parts->offset + step : parts->offset - step);
    return parts;
  }

  std::optional<Parts> find_in_stage(const Expr& read, int depth) const {
    const StageState& stage = (*graph_)[as<Access>(read)->stage];
    if (byte_size(read->type) == 1 || !stage.is_computed() || stage.formula.combiner || stage.past >= 0) return {};
    const Expr& value = stage.formula.values[as<Access>(read)->component];
    if (value->tree_size > most_nodes) return {};
    ExprMap<Expr> indices;
    for (size_t i = 0; i < read->args.size(); ++i) indices[stage.formula.axes[i]] = read->args[i];
    return find(simplify(value, {}, indices), depth);
  }

  std::optional<Parts> find_in_padding(const Expr& choice, int depth) const {
    const auto inside = find(choice->args[1], depth);
    if (!inside) return {};
    // An unsigned sum cannot show that a negative value fits.
    const Expr fill = simplify(cast(i32, choice->args[2]) + as_signed(inside->offset));
    if (!room_.contains(fill->range)) return {};
    return Parts{make_op(Op::select, i32, {choice->args[0], cast(i32, inside->value), fill}), inside->offset};
  }

  static Expr as_signed(const Expr& offset) { return narrowed(i32, offset); }

  const Graph* graph_;
  std::vector<Axis> varying_;
  DType wide_;
  Interval room_;
};

/// The factor as a formula over the axes of the one tensor whose element differs from term to term.
std::optional<NarrowFactor> over_tensor(const Graph& graph, const Formula& sum, const Expr& factor) {
  std::vector<Expr> reads = collect<Access>(factor);
  std::erase_if(reads, [&](const Expr& read) { return !varies_with_terms(read, sum); });
  if (reads.size() != 1) return {};
  const StageState& source = graph[as<Access>(reads[0])->stage];
  NarrowFactor found;
  std::vector<Expr> place;
  ExprMap<Expr> renamed;
  for (size_t i = 0; i < source.shape.size(); ++i) {
    const Expr& index = place.emplace_back(reads[0]->args[i]);
    if (is_constant(index)) continue;
    const std::string name = source.is_computed() ? source.formula.axes[i].name() : "i" + std::to_string(i);
    found.indices.push_back(index);
    found.axes.push_back(make_axis(name, Variable::Role::spatial, source.shape[i]));
    if (is_among(sum.axes, index)) renamed[index] = found.axes.back();
    place.back() = found.axes.back();
  }
  const Expr moved = with_args(reads[0], place);
  found.value = Rewriter([&](const Expr& node) { return equal(node, reads[0]) ? moved : node; })(factor);
  found.value = substitute(found.value, renamed);
  return varies_with_terms(found.value, sum) ? std::nullopt : std::optional(found);
}

NarrowFactor over_loops(const Formula& sum, const Expr& factor) {
  NarrowFactor found;
  ExprMap<Expr> renamed;
  for (const Loop& loop : LoopNest(sum).loops) {
    if (!depends_on(factor, loop.variable)) continue;
    found.indices.push_back(loop.variable);
    found.axes.push_back(make_axis(loop.variable.name(), Variable::Role::spatial, loop.variable.extent()));
    renamed[loop.variable] = found.axes.back();
  }
  found.value = substitute(factor, renamed);
  return found;
}

/// As `is_safe_anywhere`, but a condition on indices may keep its reads in range.
bool reads_in_range(const Graph& graph, const Expr& expr, const Facts& facts) {
  if (!expr->reads) return true;
  if (as<Failure>(expr) != nullptr) return false;
  if (is_op(expr, Op::select) && !expr->args[0]->reads) {
    return reads_in_range(graph, expr->args[1], facts.assuming(expr->args[0])) &&
           reads_in_range(graph, expr->args[2], facts.assuming(expr->args[0], false));
  }
  for (size_t axis = 0; as<Access>(expr) != nullptr && axis < expr->args.size(); ++axis) {
    if (!prove(in_range(expr->args[axis], graph[as<Access>(expr)->stage].shape[axis]), facts)) return false;
  }
  return std::ranges::all_of(expr->args, [&](const Expr& arg) { return reads_in_range(graph, arg, facts); });
}

std::optional<NarrowFactor> without_offset(const Graph& graph, const Formula& sum, NarrowFactor found, DType narrow) {
  std::vector<Axis> varying;
  ExprMap<Expr> indices;
  for (size_t i = 0; i < found.axes.size(); ++i) {
    if (varies_with_terms(found.indices[i], sum)) varying.push_back(found.axes[i]);
    indices[found.axes[i]] = found.indices[i];
  }
  const auto parts = OffsetFinder(graph, varying, sum.values[0]->type, narrow).find(found.value);
  if (!parts) return {};
  found.value = simplify(narrowed(narrow, parts->value));
  found.offset = simplify(parts->offset, {}, indices);
  const bool uses_loops = std::ranges::any_of(sum.axes, [&](const Axis& i) { return depends_on(found.value, i); });
  if (uses_loops || found.value->tree_size > most_depth * most_nodes || !reads_in_range(graph, found.value, {}) ||
      !is_safe_anywhere(graph, found.offset))
    return {};
  return found;
}

}  // namespace

std::optional<NarrowFactor> narrow_factor(const Graph& graph, const Formula& sum, const Expr& factor, DType narrow) {
  if (factor->tree_size > most_nodes || !collect<Failure>(factor).empty()) return {};
  if (const auto found = over_tensor(graph, sum, factor)) {
    if (auto result = without_offset(graph, sum, *found, narrow)) return result;
  }
  return without_offset(graph, sum, over_loops(sum, factor), narrow);
}

}  // namespace weft::rewrites
