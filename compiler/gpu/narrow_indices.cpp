// A GPU's registers have 32 bits, so 64-bit arithmetic takes twice as many, and its divisions far longer.

#include <weft/compiler/gpu/passes.h>
#include <weft/ir/linear.h>
#include <weft/ir/operations.h>
#include <weft/ir/traverse.h>

#include <algorithm>

namespace weft::gpu {
namespace {

bool fits(const Expr& expr) { return expr->type == i64 && Interval::of(i32).contains(expr->range); }
bool is_natural(const Expr& expr) { return expr->range.low >= 0; }

Expr as_type(DType type, const Expr& value) { return value->type == type ? value : make_op(Op::cast, type, {value}); }

/// A quotient, a remainder, an extreme or a comparison, of operands that fit.
bool has_narrow_form(const Expr& expr) {
  const auto* operation = as<Operation>(expr);
  if (operation == nullptr || expr->reads || !std::ranges::all_of(expr->args, fits)) return false;
  const Op op = operation->op;
  return is_comparison(op) || (fits(expr) && (op == Op::div || op == Op::mod || op == Op::min || op == Op::max));
}

class Narrower {
 public:
  Expr operator()(const Expr& expr) {
    if (expr->args.empty()) return expr;
    if (const auto known = done_.find(expr); known != done_.end()) return known->second;
    Expr result = rewrite(expr);
    return done_[expr] = std::move(result);
  }

 private:
  Expr rewrite(const Expr& expr) {
    if (expr->type == boolean && has_narrow_form(expr)) return narrow_operation(expr);
    if (has_narrow_form(expr) || (as<Affine>(expr) != nullptr && !expr->reads && fits(expr)))
      return as_type(i64, as_type(is_natural(expr) ? u32 : i32, low_bits(expr)));
    std::vector<Expr> args;
    for (const Expr& arg : expr->args)
      args.push_back(as<Load>(expr) != nullptr && args.empty() ? position(arg) : (*this)(arg));
    return with_args(expr, std::move(args));
  }

  /// The constant stays outside, where it becomes part of the instruction.
  Expr position(const Expr& whole) {
    Linear rest = Linear::of(whole);
    const int64_t constant = std::exchange(rest.constant, 0);
    return Linear::of((*this)(rest.expr())).add(constant).expr();
  }

  Expr narrow_operation(const Expr& expr) {
    const DType type = std::ranges::all_of(expr->args, is_natural) ? u32 : i32;
    return make_op(as<Operation>(expr)->op, expr->type == boolean ? boolean : type,
                   {as_type(type, low_bits(expr->args[0])), as_type(type, low_bits(expr->args[1]))});
  }

  /// As a uint32. A sum wraps, so its parts need not fit.
  Expr low_bits(const Expr& expr) {
    if (const auto value = expr.as_integer()) return make_integer(u32, *value);
    if (const auto known = low_bits_.find(expr); known != low_bits_.end()) return known->second;
    Expr result = has_narrow_form(expr)         ? as_type(u32, narrow_operation(expr))
                  : as<Affine>(expr) != nullptr ? low_sum(Linear::of(expr))
                                                : as_type(u32, (*this)(expr));
    return low_bits_[expr] = std::move(result);
  }

  Expr low_sum(const Linear& sum) {
    Expr total;
    const auto add = [&](const Expr& term) { total = total.defined() ? make_op(Op::add, u32, {total, term}) : term; };
    for (const auto& [atom, coefficient] : sum.terms)
      add(coefficient == 1 ? low_bits(atom) : make_op(Op::mul, u32, {low_bits(atom), make_integer(u32, coefficient)}));
    if (sum.constant != 0) add(make_integer(u32, sum.constant));
    return total;
  }

  ExprMap<Expr> done_, low_bits_;
};

}  // namespace

Stmt narrow_indices(const Stmt& stmt) {
  Narrower narrow;
  return map_exprs(stmt, std::ref(narrow));
}

}  // namespace weft::gpu
