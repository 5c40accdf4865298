#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>

#include <algorithm>
#include <set>

namespace weft {
namespace {

/// The operations that all versions of a function's code may add up to, roughly. LLVM's time follows it.
constexpr int64_t code_budget = 2000;
constexpr size_t most_versions = 5;

bool is_tile(const For& loop) { return loop.kind == LoopKind::unrolled || loop.kind == LoopKind::vectorized; }

/// About how many instructions the statement becomes. Unrolled copies share most of their loads and indices.
int64_t weight(const Stmt& stmt) {
  int64_t total = 0;
  const auto count = [&](const Expr& expr) {
    visit(expr, [&](const Expr& node) { total += node->reads && as<Operation>(node) != nullptr ? 1 : 0; });
  };
  for_each_child(stmt, [&](const Stmt& child) { total += weight(child); }, count);
  if (as<Store>(stmt) != nullptr) return 1 + std::min<int64_t>(total, 16);
  const auto* loop = as<For>(stmt);
  if (loop == nullptr || loop->kind == LoopKind::vectorized) return total;
  return loop->kind == LoopKind::unrolled ? total * (loop->variable->range.high + 1) : total + 4;
}

/// All the values that a sum might take; nothing if they are many.
std::optional<std::set<int64_t>> values_of(const Linear& sum) {
  constexpr int64_t most = 1024;
  std::set<int64_t> values = {sum.constant};
  for (const auto& [atom, coefficient] : sum.terms) {
    if (atom->range.high - atom->range.low >= most / std::ssize(values)) return {};
    for (const int64_t value : std::exchange(values, {})) {
      for (int64_t i = atom->range.low; i <= atom->range.high; ++i) values.insert(value + coefficient * i);
    }
  }
  return values;
}

/// A sum that is fixed within one iteration of a loop, and the values at which some test inside changes its answer.
struct Key {
  Linear shape;
  std::set<int64_t> breaks;  ///< a test differs between `break - 1` and `break`
  int rising = 0;            ///< how many more tests hold for high values than for low ones
  bool masks_lanes = false;
};

/// Finds the tests in a loop's body for which that loop is the innermost one that is not unrolled or vectorized.
class KeyFinder {
 public:
  KeyFinder(Axis variable, const Stmt& body) : variable_(std::move(variable)) {
    scan(body);
    std::ranges::stable_partition(keys, &Key::masks_lanes);
  }

  std::vector<Key> keys;

 private:
  void scan(const Stmt& stmt) {
    const auto* loop = as<For>(stmt);
    if (loop != nullptr) (is_tile(*loop) ? tile_ : deeper_).push_back(loop->variable);
    if (loop != nullptr && loop->kind == LoopKind::vectorized) lane_ = loop->variable;
    const auto in_expr = [&](const Expr& expr) {
      visit(expr, [&](const Expr& node) {
        if (node->type == boolean && !node->reads) add(node, as<If>(stmt) != nullptr);
      });
    };
    for_each_child(stmt, [&](const Stmt& child) { scan(child); }, in_expr);
    if (loop != nullptr) (is_tile(*loop) ? tile_ : deeper_).pop_back();
  }

  static bool uses(const Expr& expr, const std::vector<Axis>& variables) {
    return std::ranges::any_of(variables, [&](const Axis& variable) { return depends_on(expr, variable); });
  }

  void add(const Expr& test, bool is_branch) {
    const auto sum = nonnegative_sum(test);
    if (!sum || uses(test, deeper_)) return;
    const auto [outer, inner] = sum->partition([&](const auto& term) { return !uses(term.atom, tile_); });
    // A branch that is the same for the whole tile costs no more than choosing a version would.
    if (!depends_on(outer.expr(), variable_) || (is_branch && inner.terms.empty())) return;
    if (!outer.expr()->range.is_moderate() || !inner.expr()->range.is_moderate()) return;
    const auto [scale, shape] = outer.scale_and_shape();
    auto key = std::ranges::find_if(
        keys, [&, &wanted = shape](const Key& known) { return equal(known.shape.expr(), wanted.expr()); });
    if (key == keys.end()) key = keys.insert(key, {shape, {}});
    for (const int64_t value : values_of(inner).value_or(std::set{inner.expr()->range.low, inner.expr()->range.high}))
      key->breaks.insert(scale > 0 ? ceil_div(-value, scale) : floor_div(value, -scale) + 1);
    key->rising += scale > 0 ? 1 : -1;
    key->masks_lanes = key->masks_lanes || (lane_.defined() && depends_on(test, lane_));
  }

  Axis variable_;
  Axis lane_;
  std::vector<Axis> tile_;
  std::vector<Axis> deeper_;
};

struct Segments {
  std::vector<Interval> ranges;
  size_t steady = 0;
};

/// Cuts the key's range at its breaks, into at most `most` parts.
Segments cut(const Key& key, const Interval& range, size_t most) {
  Segments segments{{range}};
  for (const int64_t at : key.breaks) {
    if (at <= range.low || at > range.high) continue;
    segments.ranges.back().high = at - 1;
    segments.ranges.push_back({at, range.high});
  }
  if (const auto values = key.shape.terms.size() > 1 ? values_of(key.shape) : std::nullopt) {
    Segments reached;
    for (const Interval& part : segments.ranges) {
      const auto first = values->lower_bound(part.low), end = values->upper_bound(part.high);
      if (first != end) reached.ranges.push_back({*first, *std::prev(end)});
    }
    if (!reached.ranges.empty()) segments = reached;
  }
  // With a size variable, both ends look endless. Tests are written to hold in the steady state.
  const auto length = [](const Interval& part) { return std::min<int64_t>(part.high - part.low, 1 << 24); };
  for (size_t i = 1; i < segments.ranges.size(); ++i) {
    const int64_t gain = length(segments.ranges[i]) - length(segments.ranges[segments.steady]);
    if (gain > 0 || (gain == 0 && key.rising > 0)) segments.steady = i;
  }
  if (segments.ranges.size() <= most) return segments;

  const Interval steady = segments.ranges[segments.steady];
  Segments coarse{{steady}, steady.low > range.low ? 1U : 0U};
  if (steady.low > range.low) coarse.ranges.insert(coarse.ranges.begin(), {range.low, steady.low - 1});
  if (steady.high < range.high) coarse.ranges.push_back({steady.high + 1, range.high});
  return coarse;
}

Stmt partition(const Stmt& stmt, const Facts& facts, int64_t budget);

/// The ranges of the key that get a version each, with their shares of the budget.
std::vector<std::pair<Interval, int64_t>> versions(const Key& key, const Stmt& body, const Facts& facts,
                                                   int64_t budget) {
  const Interval range = facts.bounds(key.shape);
  // A mask that is not constant makes every access in the tile longer, where another test is only a branch. So keys
  // that mask lanes may overdraw, and the others leave them room.
  const int64_t size = std::max<int64_t>(weight(body), 1);
  const auto affordable =
      static_cast<size_t>(key.masks_lanes ? std::max(budget, code_budget / 3) / size : 2 * budget / (3 * size));
  if (affordable < 1) return {{range, budget}};
  const auto [ranges, steady] = cut(key, range, std::clamp<size_t>(affordable, 3, most_versions));
  if (ranges.size() == 1) return {{ranges[0], budget}};
  std::vector<std::pair<Interval, int64_t>> result;
  for (size_t i = 0; i < ranges.size(); ++i)
    result.emplace_back(ranges[i], budget / (i == steady ? 2 : std::ssize(ranges)));
  return result;
}

/// Whether the statement's parts pass their results through memory, so that each can have versions of its own.
bool has_separate_parts(const Stmt& stmt) {
  constexpr int64_t most_in_registers = 512;
  if (const auto* allocate = as<Allocate>(stmt)) {
    return allocate->storage->scope == Storage::Scope::local &&
           allocate->storage->size.as_integer().value_or(INT64_MAX) > most_in_registers;
  }
  const auto* branch = as<If>(stmt);
  return as<Block>(stmt) != nullptr || (branch != nullptr && !branch->otherwise && has_separate_parts(branch->then));
}

/// The body of a loop over `variable`, as chains of branches on its keys, but for those `done`.
Stmt branch_on_keys(const Axis& variable, const Stmt& body, const Facts& facts, int64_t budget,
                    std::vector<Expr> done) {
  if (has_separate_parts(body)) {
    const Facts inside = as<If>(body) != nullptr ? facts.assuming(as<If>(body)->condition) : facts;
    return map_children(body, [&](const Stmt& part) { return branch_on_keys(variable, part, inside, budget, done); });
  }
  for (const Key& key : KeyFinder(variable, body).keys) {
    const Expr value = key.shape.expr();
    if (std::ranges::any_of(done, [&](const Expr& other) { return equal(other, value); })) continue;
    done.push_back(value);
    Stmt chain;
    for (const auto& [range, share] : versions(key, body, facts, budget)) {
      const Facts inside = facts.assuming(key.shape, range);
      const Stmt version = branch_on_keys(variable, simplify(body, inside), inside, share, done);
      // Both ends are tested, so that later passes know the range too.
      chain = make_stmt(If{simplify(range.low <= value && value <= range.high, facts), version, chain});
    }
    return chain;
  }
  return partition(body, facts, budget);
}

/// A serial loop whose own variable is a key becomes several loops, with no branch to choose between them.
Stmt partition_loop(For loop, const Facts& outside, int64_t budget) {
  const Facts facts = facts_inside(loop, outside);
  const bool may_split = loop.kind == LoopKind::serial && !has_separate_parts(loop.body);
  for (const Key& key : may_split ? KeyFinder(loop.variable, loop.body).keys : std::vector<Key>{}) {
    if (!equal(key.shape.expr(), loop.variable)) continue;
    Block loops;
    for (const auto& [range, share] : versions(key, loop.body, facts, budget)) {
      const Facts inside = facts.assuming(key.shape, range);
      const Stmt body = branch_on_keys(loop.variable, simplify(loop.body, inside), inside, share, {loop.variable});
      loops.statements.push_back(make_stmt(For{loop.variable, simplify(max(loop.begin, range.low), outside),
                                               simplify(min(loop.end, range.high + 1), outside), loop.kind, body}));
    }
    return make_stmt(loops);
  }
  loop.body = branch_on_keys(loop.variable, loop.body, facts, budget, {});
  return make_stmt(std::move(loop));
}

Stmt partition(const Stmt& stmt, const Facts& facts, int64_t budget) {
  if (const auto* loop = as<For>(stmt)) {
    if (!is_tile(*loop)) return partition_loop(*loop, facts, budget);
    if (loop->kind == LoopKind::vectorized) return stmt;
    budget /= loop->variable->range.high + 1;
  }
  const auto* branch = as<If>(stmt);
  return map_children(stmt, [&](const Stmt& child) {
    return partition(
        child, branch != nullptr && !branch->loose ? facts.assuming(branch->condition, child == branch->then) : facts,
        budget);
  });
}

}  // namespace

Stmt partition_loops(const Stmt& stmt, const Target& /*target*/) { return partition(stmt, {}, code_budget); }

}  // namespace weft
