#include <weft/compiler/expand_operations.h>
#include <weft/compiler/explain/instructions.h>
#include <weft/compiler/explain/vector_support.h>
#include <weft/ir/linear.h>
#include <weft/ir/words.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace weft::explanation {
namespace {

// The lengths of the sequences that compiler/llvm/arithmetic.cpp and LLVM write for one operation.
constexpr double float_extreme_length = 3;      // the minimum or maximum, and two to pass on a NaN
constexpr double constant_division_length = 5;  // a multiplication, shifts and the sign
constexpr double division_checks_length = 8;    // zero, minus one and rounding down
constexpr double saturating_cast_length = 5;
constexpr double wrapping_length = 10;    // a step up or down, and the test that it was enough
constexpr double loop_length = 2;         // step and jump
constexpr double lane_moves_length = 2;   // out of one vector and into another
constexpr double masked_lane_length = 2;  // test and jump

bool is_division(Op op) { return op == Op::div || op == Op::mod; }

/// Of the arithmetic that the operation is done in.
int widest_bytes(const Expr& expr) { return std::max(byte_size(expr->type), byte_size(expr->args.back()->type)); }

/// An operation on one scalar or one vector of the machine.
Instructions one_operation(const Expr& expr) {
  const Op op = as<Operation>(expr)->op;
  const DType operand = expr->args.back()->type;
  if (op == Op::reinterpret) return {};
  // A dot of bytes is one instruction with the addition that follows it.
  if (op == Op::dot) return {.arithmetic = parts_of(expr) == 2 ? 1.0 : 0.0};
  if (op == Op::pack) return {.arithmetic = 2 * static_cast<double>(expr->args.size())};
  if (is_float(operand)) {
    if (op == Op::div || op == Op::sqrt) return {.divisions = 1};
    if (op == Op::cast && is_integer(expr->type)) return {.arithmetic = saturating_cast_length};
    return {.arithmetic = op == Op::min || op == Op::max ? float_extreme_length : 1};
  }
  if (!is_division(op)) return {.arithmetic = 1};
  const int64_t divisor = expr->args[1].as_integer().value_or(0);
  if (divisor <= 0) return {.arithmetic = division_checks_length, .divisions = 1};
  return {.arithmetic = std::has_single_bit(static_cast<uint64_t>(divisor)) ? 1 : constant_division_length};
}

std::string in_words(const Expr& expr) {
  const Op op = as<Operation>(expr)->op;
  const std::string_view operand = name_of(expr->args.back()->type);
  if (op == Op::cast) return fmt::format("cast from {} to {}", operand, name_of(expr->type));
  return fmt::format("{} of {}", op == Op::div ? "division" : op == Op::mod ? "remainder" : name_of(op), operand);
}

/// Counts as code is generated: a value that is still at hand is not computed again, and what a loop does not change is
/// computed before it.
class CodeCounter {
 public:
  CodeCounter(const Target& target, const SizeValues& sizes)
      : target_(&target), sizes_(&sizes), support_(target), ranges_(sizes) {}

  Code run(const Stmt& body) {
    count(body);
    return std::move(code_);
  }

 private:
  /// The values at hand, and whether each depends on an accumulator.
  struct Values {
    ExprMap<bool> known;
    std::vector<Expr> on_accumulators;
    std::unordered_set<const Storage*> sources;
    ExprMap<int> updates;  ///< of each accumulator
    int longest_chain = 0;
  };

  /// A loop or a branch belongs to the last stage that is stored in it, since producers come before their consumer.
  static int stage_of(const Stmt& stmt) {
    if (const auto* store = as<Store>(stmt)) return as<Load>(store->targets[0])->storage->stage;
    std::vector<Stmt> children;
    for_each_child(stmt, [&](const Stmt& child) { children.push_back(child); });
    int stage = -1;
    for (auto child = children.rbegin(); child != children.rend() && stage < 0; ++child) stage = stage_of(*child);
    return stage;
  }

  void count(const Stmt& stmt) {
    const int own_stage = stage_of(stmt), outer_stage = stage_;
    if (own_stage >= 0) stage_ = own_stage;
    own_ = hoisted_ = {};
    const auto* loop = as<For>(stmt);
    if (const auto* store = as<Store>(stmt)) {
      count(*store);
    } else if (const auto* prefetch = as<Prefetch>(stmt)) {
      if (as<Load>(prefetch->target) != nullptr) count(prefetch->target->args[0]);
      own_.loads += 1;
    } else if (const auto* allocate = as<Allocate>(stmt)) {
      note_registers(*allocate->storage);
    } else if (as<Block>(stmt) == nullptr) {
      for_each_child(stmt, {}, [&](const Expr& expr) { count(expr); });
      if (loop != nullptr) hoisted_.add(std::exchange(own_, {}));
      own_.control += loop != nullptr ? loop_length : 1;
    }
    code_.statements[stmt.get()] = {stage_, own_};
    code_.stages[stage_].size += own_.total() + hoisted_.total();

    const Axis outer_loop = loop_;
    if (loop != nullptr) loop_ = loop->variable;
    for_each_child(stmt, [&](const Stmt& child) {
      if (loop == nullptr && as<If>(stmt) == nullptr) return count(child);
      Values outside = std::exchange(values_, loop != nullptr ? Values{} : Values(values_));
      count(child);
      values_ = std::move(outside);
    });
    loop_ = outer_loop;
    stage_ = outer_stage;
  }

  void note_registers(const Storage& storage) {
    if (storage.scope != Storage::Scope::registers) return;
    begun_in_[&storage] = loop_;
    const int64_t bytes = value_at(storage.size, *sizes_) * byte_size(storage.type);
    if (bytes <= int64_t{target_->vector_registers} * target_->vector_bytes) in_registers_.insert(&storage);
    if (!in_registers_.contains(&storage)) code_.stages[storage.stage].spills = true;
  }

  /// Accumulators are updated side by side, so only the one with the most updates in a loop makes it wait.
  void note_update(const Expr& target) {
    const auto begun = begun_in_.find(as<Load>(target)->storage.get());
    if (begun == begun_in_.end() || begun->second.same_as(loop_) || !is_float(target->type)) return;
    if (++values_.updates[target] <= values_.longest_chain) return;
    ++values_.longest_chain;
    own_.chained = 1;
  }

  void count(const Store& store) {
    bool updates = false;
    for (const Expr& value : store.values) updates = count(value) || updates;
    if (updates) note_update(store.targets[0]);
    bool overwrites = false;
    for (size_t i = 0; i < store.targets.size(); ++i) {
      const Expr& target = store.targets[i];
      for (const Expr& arg : target->args) count(arg);
      access(target, &Instructions::stores);
      if (target->lanes > 1 && !is_true(target->args[1]))
        own_.masked_stores += parts(target->lanes, byte_size(target->type));
      if (target->lanes == 1 && as<Shuffle>(store.values[i]) != nullptr) own_.gathered += 1;
      overwrites = overwrites || values_.sources.contains(as<Load>(target)->storage.get());
    }
    if (overwrites) values_ = {};
    for (const Expr& value : std::exchange(values_.on_accumulators, {})) values_.known.erase(value);
  }

  double parts(int lanes, int element_bytes) const {
    return static_cast<double>(ceil_div(int64_t{lanes} * element_bytes, target_->vector_bytes));
  }

  void access(const Expr& load, double Instructions::* kind) {
    if (in_registers_.contains(as<Load>(load)->storage.get())) return;
    const bool masks_lanes = load->args[1]->lanes > 1;
    if (load->lanes == 1 || (load->args[0]->lanes == 1 && (!masks_lanes || support_.has_masked_access(load->type)))) {
      own_.*kind += parts(load->lanes, byte_size(load->type));
      return;
    }
    own_.*kind += load->lanes;
    own_.shuffles += load->lanes;
    own_.gathered += load->lanes;
    if (masks_lanes && !target_->lane_masks) own_.control += masked_lane_length * load->lanes;
  }

  /// Returns whether the value depends on an accumulator.
  bool count(const Expr& given) {
    if (given->args.empty()) return false;
    // Sums that differ by a constant are one register and an offset.
    const bool is_offset = as<Affine>(given) != nullptr && given->lanes == 1 && as<Affine>(given)->constant != 0;
    const Expr expr = is_offset ? Linear::of(given).add(-as<Affine>(given)->constant).expr() : given;
    if (expr->args.empty()) return false;
    if (const auto known = values_.known.find(expr); known != values_.known.end()) return known->second;

    bool on_accumulator = false;
    for (const Expr& arg : expr->args) on_accumulator = count(arg) || on_accumulator;
    if (const auto* load = as<Load>(expr)) {
      access(expr, &Instructions::loads);
      if (load->storage->scope == Storage::Scope::registers) on_accumulator = true;
      if (load->storage->scope != Storage::Scope::registers) values_.sources.insert(load->storage.get());
    } else {
      Instructions own = computing(expr);
      if (!expr->reads && expr->lanes == 1) own.control += std::exchange(own.arithmetic, 0);
      const bool is_invariant = !expr->reads && loop_.defined() && !depends_on(expr, loop_);
      (is_invariant ? hoisted_ : own_).add(own);
    }
    if (on_accumulator) values_.on_accumulators.push_back(expr);
    return values_.known[expr] = on_accumulator;
  }

  /// One node that is no load, without its arguments.
  Instructions computing(const Expr& expr) {
    const auto sources = static_cast<double>(expr->args.size());
    if (as<Affine>(expr) != nullptr)
      return {.arithmetic = expr->lanes == 1 ? 1 : sources * parts(expr->lanes, byte_size(i64))};
    if (as<Shuffle>(expr) != nullptr) {
      if (expr->args[0]->lanes == 1 && sources > 1) return {.shuffles = sources, .gathered = sources};
      return {.shuffles = parts(expr->lanes, byte_size(expr->type))};
    }
    if (as<Operation>(expr) == nullptr) return {.control = 1};
    if (needs_expansion(expr, *target_)) return expanded(expr);
    Instructions result;
    if (wraps_once(expr)) return {.arithmetic = wrapping_length * parts(expr->lanes, widest_bytes(expr))};
    if (expr->lanes == 1 || support_.has_vector_form(expr)) {
      result.add(one_operation(expr), parts(expr->lanes, widest_bytes(expr)));
      return result;
    }
    code_.stages[stage_].scalarized.insert(in_words(expr));
    result.add(one_operation(expr), expr->lanes);
    result.add({.shuffles = lane_moves_length, .scalarized = 1}, expr->lanes);
    return result;
  }

  /// A vector's remainder needs no division if the index is at most one period out of range.
  bool wraps_once(const Expr& expr) {
    if (!is_op(expr, Op::mod) || expr->type != i64 || expr->lanes == 1 || is_constant(expr->args[1])) return false;
    const Interval index = ranges_.range(ranges_.add(expr->args[0])),
                   period = ranges_.range(ranges_.add(expr->args[1]));
    return period.is_moderate() && Interval{-period.low, 2 * period.low}.contains(index);
  }

  Instructions expanded(const Expr& expr) {
    const Expr sort = sort_of(expr);
    if (const auto known = expansions_[stage_].find(sort); known != expansions_[stage_].end()) return known->second;
    Instructions total;
    visit(expand_operation(on_variables(expr)), [&](const Expr& node) {
      if (!node->args.empty()) total.add(computing(make_node(node->kind, node->args, node->type, expr->lanes)));
    });
    return expansions_[stage_][sort] = total;
  }

  const Target* target_;
  const SizeValues* sizes_;
  VectorSupport support_;
  IndexRanges ranges_;
  Code code_;
  std::unordered_set<const Storage*> in_registers_;
  std::unordered_map<const Storage*, Axis> begun_in_;  ///< the innermost loop around each accumulator
  std::map<int, ExprMap<Instructions>> expansions_;    ///< by stage and sort

  int stage_ = -1;
  Axis loop_;  ///< the innermost
  Values values_;
  Instructions own_;      ///< of the statement at hand
  Instructions hoisted_;  ///< likewise, but outside the innermost loop
};

}  // namespace

void Instructions::add(const Instructions& other, double times) {
  using I = Instructions;
  for (double I::* kind : {&I::arithmetic, &I::divisions, &I::shuffles, &I::loads, &I::stores, &I::control,
                           &I::masked_stores, &I::chained, &I::gathered, &I::scalarized})
    this->*kind += other.*kind * times;
}

Code code_of(const Stmt& body, const Target& target, const SizeValues& sizes) {
  return body ? CodeCounter(target, sizes).run(body) : Code{};
}

}  // namespace weft::explanation
