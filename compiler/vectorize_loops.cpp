#include <weft/compiler/lane_conditions.h>
#include <weft/compiler/passes.h>
#include <weft/compiler/shuffles.h>
#include <weft/compiler/vector_loads.h>
#include <weft/ir/pieces.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/ir/words.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <numeric>

namespace weft {
namespace {

/// base + offsets[lane]
struct LanePattern {
  Linear base;
  std::vector<int64_t> offsets;
};

Expr negated(const Expr& condition) {
  auto lanes = constant_lanes(condition, condition->lanes);
  if (!lanes) return make_op(Op::bit_not, boolean, {condition});
  for (int64_t& lane : *lanes) lane ^= 1;
  return make_lanes(boolean, *lanes);
}

/// Widens the body of one vectorized loop, or with no lane variable, masks the loads of one scalar statement.
/// Whatever is the same in all lanes stays scalar.
class Vectorizer {
 public:
  Vectorizer(const Facts& facts, Axis lane)
      : facts_(&facts),
        lane_(std::move(lane)),
        lanes_(lane_.defined() ? static_cast<int>(*lane_.extent().as_integer()) : 1) {}

  Expr widen(const Expr& expr) { return widen(expr, everywhere_); }

  Stmt widen(const Stmt& stmt) { return widen(stmt, everywhere_, {}); }

 private:
  /// The expressions evaluated under one mask.
  struct Scope {
    Mask mask;
    Scope* parent = nullptr;
    ExprMap<Expr> done = {};
  };

  bool varies(const Expr& expr) const { return lane_.defined() && depends_on(expr, lane_); }

  Stmt widen(const Stmt& stmt, Scope& scope, const Mask& stores) {
    if (const auto* store = as<Store>(stmt)) return widen_store(*store, scope, stores);
    const auto* branch = as<If>(stmt);
    if (branch == nullptr) return map_children(stmt, [&](const Stmt& child) { return widen(child, scope, stores); });
    const Expr condition = widen(branch->condition, scope);
    const auto arm = [&](const Stmt& body, const Expr& holds) -> Stmt {
      const bool uniform = holds->lanes == 1;
      Scope inside{uniform ? scope.mask : scope.mask & holds, &scope};
      if (!body || is_false(holds) || inside.mask.is_none()) return {};
      return widen(body, inside, uniform || branch->loose ? stores : stores & holds);
    };
    const Stmt then = arm(branch->then, condition), otherwise = arm(branch->otherwise, negated(condition));
    return condition->lanes == 1 ? make_stmt(If{condition, then, otherwise}) : make_stmt(Block{{then, otherwise}});
  }

  Stmt widen_store(const Store& store, Scope& scope, const Mask& mask) {
    Store result;
    for (size_t i = 0; i < store.targets.size(); ++i) {
      const StoragePtr& storage = as<Load>(store.targets[i])->storage;
      const Expr& position = store.targets[i]->args[0];
      Expr value = widen(store.values[i], scope), target;
      if (const auto pattern = pattern_with_data(position, scope)) {
        const bool dense = std::ranges::adjacent_find(pattern->offsets, [](int64_t a, int64_t b) {
                             return b != a + 1;
                           }) == pattern->offsets.end();
        const Expr first = Linear(pattern->base).add(pattern->offsets[0]).expr();
        // A blend keeps an accumulator in its register, where a masked store would not.
        const bool blend = dense && storage->scope == Storage::Scope::registers;
        target = make_load(storage, dense ? first : lane_positions(pattern->base, pattern->offsets),
                           blend ? true : mask.expr(), lanes_);
        if (blend && !mask.is_all()) value = make_op(Op::select, value->type, {mask.expr(), value, target});
      } else {
        target = make_load(storage, store_positions(position, scope), mask.expr(), lanes_);
      }
      result.targets.push_back(std::move(target));
      result.values.push_back(std::move(value));
    }
    return make_stmt(std::move(result));
  }

  /// Lanes that lie a run-time stride apart keep a position each, so that `merge_stores` can find their neighbours.
  Expr store_positions(const Expr& position, Scope& scope) {
    const auto [varying, fixed] = Linear::of(position).partition([&](const auto& term) { return varies(term.atom); });
    const Expr moving = varying.expr();
    if (position->reads || moving->tree_size > 200 || sizes_in(moving).size() + 1 != collect<Variable>(moving).size())
      return widen(position, scope);
    std::vector<Expr> positions = each_lane(moving);
    for (Expr& lane : positions) lane = Linear::of(lane).add(fixed).expr();
    std::vector<int> picks(lanes_);
    std::iota(picks.begin(), picks.end(), 0);
    return make_node(Shuffle{std::move(picks)}, std::move(positions), i64, lanes_);
  }

  /// The value of a small expression in each lane, simplified.
  std::vector<Expr> each_lane(const Expr& expr) const {
    std::vector<Expr> values;
    for (int i = 0; i < lanes_; ++i) values.push_back(simplify(expr, *facts_, {{lane_, make_integer(i64, i)}}));
    return values;
  }

  /// If the lanes of an index differ by constants.
  std::optional<LanePattern> pattern_of(const Expr& index) const {
    const auto [varying, fixed] = Linear::of(index).partition([&](const auto& term) { return varies(term.atom); });
    const Expr moving = varying.expr();
    if (moving->reads || moving->tree_size > 200 || !moving->range.is_moderate()) return {};
    LanePattern pattern{fixed, {}};
    if (varying.terms.empty() || (varying.terms.size() == 1 && varying.terms[0].atom.same_as(lane_))) {
      for (int i = 0; i < lanes_; ++i)
        pattern.offsets.push_back(varying.terms.empty() ? 0 : i * varying.terms[0].coefficient);
      return pattern;
    }
    const std::vector<Expr> values = each_lane(moving);
    const Linear first = Linear::of(values[0]);
    for (const Expr& value : values) {
      const Interval offset = facts_->bounds(Linear::of(value).add(first, -1));
      if (!offset.is_point()) return {};
      pattern.offsets.push_back(offset.low);
    }
    pattern.base.add(first);
    return pattern;
  }

  /// A part that depends on data but not on the lane, as in a row lookup, leaves an access dense.
  std::optional<LanePattern> pattern_with_data(const Expr& position, Scope& scope) {
    const auto [data, rest] = Linear::of(position).partition([](const auto& term) { return term.atom->reads; });
    const Expr moved = widen(data.expr(), scope);
    auto pattern = moved->lanes == 1 ? pattern_of(rest.expr()) : std::nullopt;
    if (pattern) pattern->base.add(Linear::of(moved));
    return pattern;
  }

  /// Whether evaluating the expression in every lane is harmless, whatever the conditions around it.
  bool is_harmless(const Expr& expr) {
    if (!expr->reads) return true;
    if (const auto known = harmless_.find(expr); known != harmless_.end()) return known->second;
    const auto* load = as<Load>(expr);
    const bool own =
        as<Failure>(expr) == nullptr &&
        (load == nullptr || is_inside(*load->storage, Linear::of(expr->args[0]), Interval::point(0), *facts_));
    const bool result = own && std::ranges::all_of(expr->args, [&](const Expr& arg) { return is_harmless(arg); });
    return harmless_[expr] = result;
  }

  Expr widen(const Expr& expr, Scope& given) {
    if (!expr->reads && !varies(expr)) return expr;
    Scope& scope = given.mask.is_all() || !is_harmless(expr) ? given : everywhere_;
    for (const Scope* outer = &scope; outer != nullptr; outer = outer->parent) {
      if (const auto known = outer->done.find(expr); known != outer->done.end()) return known->second;
    }
    if (++work_ > 4 * limits::expression_nodes) {
      fail<DefinitionError>(
          "a stage reads under more nested conditions than the limit allows. Inline less, or use more stages.");
    }
    Expr result = widen_node(expr, scope);
    scope.done.emplace(expr, result);
    return result;
  }

  Expr widen_node(const Expr& expr, Scope& scope) {
    if (const auto* load = as<Load>(expr)) return widen_load(load->storage, expr->args[0], scope);
    if (is_op(expr, Op::select)) return widen_select(expr, scope);
    if (const Expr words = is_op(expr, Op::pack) ? widen_parts(expr, scope) : Expr(); words.defined()) return words;
    if (!expr->reads && expr->type == i64) {
      if (const auto pattern = pattern_of(expr)) return lane_positions(pattern->base, pattern->offsets);
    }
    if (const auto sum = expr->reads ? std::nullopt : nonnegative_sum(expr)) {
      if (const auto pattern = pattern_of(sum->expr())) return lane_test(*pattern);
    }
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) args.push_back(widen(arg, scope));
    if (as<Failure>(expr) != nullptr) args[1] = scope.mask.expr();
    if (expr->type == boolean && is_op(expr, Op::bit_and)) return (Mask{} & args[0] & args[1]).expr();
    const auto widest = std::ranges::max(args, {}, [](const Expr& arg) { return arg->lanes; });
    return make_node(expr->kind, std::move(args), expr->type, as<Failure>(expr) != nullptr ? 1 : widest->lanes);
  }

  /// If the parts of the words lie side by side in memory: one vector of all the parts, seen as words.
  Expr widen_parts(const Expr& pack, const Scope& scope) const {
    const int parts = static_cast<int>(pack->args.size()), words = varies(pack) ? lanes_ : 1;
    if (!pack->reads || words * parts > limits::vector_lanes) return {};
    const Axis lane = make_axis("part", Variable::Role::spatial, make_integer(i64, words * parts));
    const auto part = part_at(pack, simplify(lane % parts));
    if (!part) return {};
    const Expr value =
        simplify(*part, *facts_, words > 1 ? ExprMap<Expr>{{lane_, simplify(lane / parts)}} : ExprMap<Expr>{});
    const auto is_dense = [&](const Expr& load) {
      return !depends_on(Linear::of(load->args[0]).add(Linear::of(lane), -1).expr(), lane) || !depends_on(load, lane);
    };
    if (!depends_on(value, lane) || !std::ranges::all_of(collect<Load>(value), is_dense)) return {};

    Scope inside{{scope.mask.uniform, true}};
    const Expr& on = scope.mask.lanes;
    std::vector<int> picks;
    std::vector<int64_t> constants;
    const auto known = constant_lanes(on, lanes_);
    for (int i = 0; i < words * parts; ++i) {
      picks.push_back(i / parts);
      if (known) constants.push_back((*known)[i / parts]);
    }
    if (words > 1) {
      inside.mask.lanes =
          known ? make_lanes(boolean, constants) : make_node(Shuffle{picks}, {on}, boolean, words * parts);
    } else if (!known) {
      return {};
    }
    Expr wide = Vectorizer(*facts_, lane).widen(value, inside);
    if (wide->lanes == 1)
      wide = make_node(Shuffle{std::vector<int>(picks.size(), 0)}, {wide}, wide->type, words * parts);
    return make_op(Op::reinterpret, pack->type, {wide});
  }

  /// base + offsets[lane] >= 0: constant where the facts decide it, and otherwise compared in 32 bits.
  Expr lane_test(const LanePattern& pattern) const {
    const Interval range = facts_->bounds(pattern.base);
    std::vector<int64_t> holds, needed;
    for (const int64_t offset : pattern.offsets) {
      if (range.low >= -offset || range.high < -offset) holds.push_back(range.low >= -offset ? 1 : 0);
      needed.push_back(-offset);
    }
    if (std::ssize(holds) == lanes_) return make_lanes(boolean, holds);
    return lanes_reaching(pattern.base.expr(), needed);
  }

  Expr widen_select(const Expr& expr, Scope& scope) {
    const Expr condition = widen(expr->args[0], scope);
    Scope taken{scope.mask & condition, &scope}, not_taken{scope.mask & negated(condition), &scope};
    if (not_taken.mask.is_none()) return widen(expr->args[1], scope);
    if (taken.mask.is_none()) return widen(expr->args[2], scope);
    Expr if_true = widen(expr->args[1], taken), if_false = widen(expr->args[2], not_taken);
    const bool zeroed =
        as<Load>(if_true) != nullptr && if_true->lanes >= condition->lanes && equal(if_true->args[1], condition);
    if (zeroed && equal(if_false, make_zero(expr->type))) return if_true;
    return make_op(Op::select, expr->type, {condition, std::move(if_true), std::move(if_false)});
  }

  /// A load at a clamped position as a choice among loads whose lanes differ by constants, if there is one.
  Expr load_by_pieces(const StoragePtr& storage, const Expr& position) const {
    constexpr size_t most_pieces = 4;  // more cost as much as a gather
    if (!varies(position) || !may_have_pieces(position)) return {};
    const std::vector<Piece> pieces = pieces_of(position, *facts_, [&](const Expr& part) { return varies(part); });
    const auto is_regular = [&](const Piece& piece) { return !piece.value->reads && pattern_of(piece.value); };
    if (pieces.size() > most_pieces || !std::ranges::all_of(pieces, is_regular)) return {};
    Expr chosen = make_load(storage, pieces.back().value);
    for (size_t i = pieces.size() - 1; i-- > 0;)
      chosen =
          make_op(Op::select, storage->type, {all_of(pieces[i].tests), make_load(storage, pieces[i].value), chosen});
    return chosen;
  }

  Expr widen_load(const StoragePtr& storage, const Expr& position, Scope& scope) {
    if (const auto pattern = position->reads ? std::nullopt : pattern_of(position)) {
      return load_lanes(storage, pattern->base, pattern->offsets, scope.mask, *facts_);
    }
    if (const Expr chosen = load_by_pieces(storage, position); chosen.defined()) return widen(chosen, scope);
    if (const auto pattern = position->reads ? pattern_with_data(position, scope) : std::nullopt) {
      return load_lanes(storage, pattern->base, pattern->offsets, scope.mask, *facts_);
    }
    const Expr positions = widen(position, scope);
    return make_load(storage, positions, scope.mask.expr(), positions->lanes);
  }

  const Facts* facts_;
  Axis lane_;
  int lanes_;
  Scope everywhere_;
  ExprMap<bool> harmless_;
  int64_t work_ = 0;
};

Stmt vectorize(const Stmt& stmt, const Facts& facts) {
  if (as<Store>(stmt) != nullptr) return Vectorizer(facts, {}).widen(stmt);
  if (const auto* loop = as<For>(stmt)) {
    if (loop->kind == LoopKind::vectorized) return Vectorizer(facts, loop->variable).widen(loop->body);
    const Facts inside = facts_inside(*loop, facts);
    return map_children(
        stmt, [&](const Stmt& body) { return vectorize(body, inside); },
        [&](const Expr& bound) { return Vectorizer(facts, {}).widen(bound); });
  }
  if (const auto* branch = as<If>(stmt)) {
    const auto arm = [&](const Stmt& body, bool truth) {
      return body ? vectorize(body, facts.assuming(branch->condition, truth)) : body;
    };
    return make_stmt(
        If{Vectorizer(facts, {}).widen(branch->condition), arm(branch->then, true), arm(branch->otherwise, false)});
  }
  return map_children(stmt, [&](const Stmt& child) { return vectorize(child, facts); });
}

}  // namespace

Stmt vectorize_loops(const Stmt& stmt, const Target& /*target*/) { return vectorize(stmt, {}); }

}  // namespace weft
