#include <weft/compiler/explain/index_ranges.h>
#include <weft/ir/operations.h>
#include <weft/ir/print.h>
#include <weft/ir/scalar.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft::explanation {
namespace {

Interval truth(bool always, bool never) { return {always ? 1 : 0, never ? 0 : 1}; }

Interval compare(Op op, const Interval& a, const Interval& b) {
  if (op == Op::lt) return truth(a.high < b.low, a.low >= b.high);
  if (op == Op::le) return truth(a.high <= b.low, a.low > b.high);
  const bool apart = a.high < b.low || b.high < a.low;
  return truth(apart && op == Op::ne, apart && op == Op::eq);
}

}  // namespace

int64_t value_at(const Expr& expr, const SizeValues& sizes) {
  const auto value = expr.as_integer() ? expr.as_integer() : simplify(expr, {}, sizes).as_integer();
  if (!value) fail("the extent {} cannot be evaluated exactly", brief(expr));
  return *value;
}

IndexRanges::IndexRanges(const SizeValues& sizes) {
  for (const auto& [size, value] : sizes) narrow(add(size), Interval::point(*value.as_integer()));
}

IndexRanges::Id IndexRanges::add(const Expr& expr) {
  if (const auto found = ids_.find(expr); found != ids_.end()) return found->second;
  Entry entry{expr, {}, {}};
  const auto* variable = as<Variable>(expr);
  if (variable != nullptr && variable->extent.defined()) entry.args = {add(variable->extent)};
  if ((as<Operation>(expr) != nullptr || as<Affine>(expr) != nullptr) && !is_float(expr->type)) {
    for (const Expr& arg : expr->args) entry.args.push_back(add(arg));
  }
  const auto id = static_cast<Id>(entries_.size());
  for (const Id arg : entry.args) std::ranges::copy(entries_[arg].variables, std::back_inserter(entry.variables));
  if (variable != nullptr) entry.variables.push_back(id);
  std::ranges::sort(entry.variables);
  entry.variables.erase(std::ranges::unique(entry.variables).begin(), entry.variables.end());
  entries_.push_back(std::move(entry));
  for (const Id used : entries_[id].variables) entries_[used].users.push_back(id);
  return ids_[expr] = id;
}

void IndexRanges::narrow(Id variable, std::optional<Interval> range) {
  entries_[variable].given = range;
  for (const Id user : entries_[variable].users) entries_[user].known.reset();
}

Interval IndexRanges::range(Id id) {
  Entry& entry = entries_[id];
  if (!entry.known) entry.known = evaluate(entry);
  return *entry.known;
}

Interval IndexRanges::evaluate(const Entry& entry) {
  ++effort_;
  const Expr& expr = entry.expr;
  if (entry.given) return *entry.given;
  if (const auto value = expr.as_integer()) return Interval::point(*value);
  if (const auto* lanes = as<Lanes>(expr)) return {std::ranges::min(lanes->values), std::ranges::max(lanes->values)};
  if (entry.args.empty()) return Interval::of(expr->type);
  if (const auto* operation = as<Operation>(expr)) return evaluate_operation(entry, operation->op);
  const auto* affine = as<Affine>(expr);
  if (affine == nullptr) return {0, std::max<int64_t>(range(entry.args[0]).high, 1) - 1};
  Interval total = Interval::point(affine->constant);
  for (size_t i = 0; i < entry.args.size(); ++i)
    total = total + range(entry.args[i]) * Interval::point(affine->coefficients[i]);
  return total;
}

Interval IndexRanges::evaluate_operation(const Entry& entry, Op op) {
  const Expr& expr = entry.expr;
  if (op == Op::pack || op == Op::dot) return Interval::of(expr->type);
  const DType operand = expr->args[0]->type;
  const Interval a = range(entry.args[0]);
  if (op == Op::select)
    return a.is_point() ? range(entry.args[a.low != 0 ? 1 : 2]) : hull(range(entry.args[1]), range(entry.args[2]));
  const Interval b = range(entry.args.back());
  if (a.is_point() && b.is_point())
    return Interval::point(scalar::apply({op, expr->type, operand}, {a.low}, {b.low}, {}).bits);
  if (is_float(operand) || operand == u64) return Interval::of(expr->type);
  if (is_comparison(op)) return compare(op, a, b);
  if (operand == boolean && op == Op::bit_and) return {a.low & b.low, a.high & b.high};
  if (operand == boolean && op == Op::bit_or) return {a.low | b.low, a.high | b.high};
  return range_from_arguments(*expr.operator->(), [&](const Expr& arg) { return arg.same_as(expr->args[0]) ? a : b; });
}

bool IndexRanges::sign(Id id, Id variable, Signature& signature) {
  ++signing_;
  return sign_parts(id, variable, signature);
}

bool IndexRanges::sign_parts(Id id, Id variable, Signature& signature) {
  ++effort_;
  const Interval values = range(id);
  Entry& entry = entries_[id];
  signature.push_back(values.is_point() ? 1 : 0);
  if (values.is_point()) signature.push_back(values.low);
  if (values.is_point() || std::exchange(entry.signed_in, signing_) == signing_) return false;
  if (as<Variable>(entry.expr) != nullptr) return id == variable;

  // Of the settled terms of a sum, only their total matters.
  const auto* affine = as<Affine>(entry.expr);
  uint64_t total = 0;
  bool matters = false;
  for (size_t i = 0; i < entry.args.size(); ++i) {
    const Interval term = range(entry.args[i]);
    if (affine != nullptr && term.is_point()) {
      total += static_cast<uint64_t>(term.low) * static_cast<uint64_t>(affine->coefficients[i]);
      signature.push_back(1);
    } else {
      matters = sign_parts(entry.args[i], variable, signature) || matters;
    }
  }
  signature.push_back(static_cast<int64_t>(total));
  return matters;
}

}  // namespace weft::explanation
