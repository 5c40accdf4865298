#include <weft/interop/onnx/extents.h>
#include <weft/interop/onnx/size_arithmetic.h>
#include <weft/ir/definition.h>
#include <weft/ir/fold.h>
#include <weft/ir/interpreter.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

namespace weft::importer {
namespace {

constexpr int64_t most_steps = 1 << 18;
constexpr int most_lifted = 1000;

/// Limits on the search for a quotient that has an expression's values.
constexpr int64_t most_tabulated = 1 << 20, greatest_divisor = 256;

/// Evaluates formulas as the interpreter does, but leaves the size variables standing.
class SymbolicEvaluator {
 public:
  SymbolicEvaluator(const Tensor& result, const std::function<Buffer(const Tensor&)>& values_of)
      : result_(result), values_of_(&values_of) {
    const auto is_symbolic = [&](const Tensor& tensor) { return symbolic_.contains(tensor.operator->()); };
    for (const Tensor& tensor : definitions_of({&result, 1})) {
      if (tensor->kind != Definition::Kind::computed) continue;
      if (!sizes_of({&tensor, 1}).empty() || std::ranges::any_of(tensor.producers(), is_symbolic))
        symbolic_.insert(tensor.operator->());
    }
  }

  Expr element(const Tensor& tensor, const std::vector<Expr>& at) {
    const Expr key = tensor(at);
    if (const auto known = elements_.find(key); known != elements_.end()) return known->second;
    if (!symbolic_.contains(tensor.operator->())) return stored_element(tensor, at);
    check_indices(tensor, at);
    const Formula& formula = tensor->formula;
    if (formula.scan) refuse("comes from a scan over the sizes");
    ExprMap<Expr> point;
    for (size_t i = 0; i < at.size(); ++i) point[formula.axes[i]] = at[i];
    const int component = tensor.component();
    const Expr value =
        formula.combiner ? reduced(formula, point)[component] : evaluate(formula.values[component], point);
    return elements_[key] = simplify(value);
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const {
    fail<DefinitionError>("the value of '{}' is needed before compiling, but {}", result_.name(), reason);
  }

  void check_indices(const Tensor& tensor, const std::vector<Expr>& at) const {
    for (size_t i = 0; i < at.size(); ++i) {
      if (!prove(in_range(at[i], tensor.shape()[i])))
        refuse(fmt::format("reads '{}' of shape {} at {}", tensor.name(), describe(tensor.shape()), describe(at)));
    }
  }

  Expr stored_element(const Tensor& tensor, const std::vector<Expr>& at) {
    const std::pair key(tensor.operator->(), tensor.component());
    if (!buffers_.contains(key)) buffers_.emplace(key, (*values_of_)(tensor));
    check_indices(tensor, at);
    const auto position = simplify(flatten(at, tensor.shape())).as_integer();
    if (!position) refuse(fmt::format("is looked up in '{}' at {}", tensor.name(), describe(at)));
    return element_of(buffers_.at(key), *position);
  }

  std::vector<Expr> reduced(const Formula& formula, const ExprMap<Expr>& point) {
    const Shape extents = extents_of(formula.reduce_axes);
    const auto terms = element_count(extents).as_integer();
    if (!terms) refuse(fmt::format("is a reduction over {}", describe(extents)));
    const Combiner& combiner = *formula.combiner;
    std::vector<Expr> totals = combiner.identity;
    for (int64_t term = 0; term < *terms; ++term) {
      ExprMap<Expr> values = point;
      for (size_t i = 0; const Expr& index : unflatten(make_integer(i64, term), extents))
        values[formula.reduce_axes[i++]] = simplify(index);
      const Expr counts = simplify(evaluate(formula.where, values));
      if (is_false(counts)) continue;
      for (size_t i = 0; i < totals.size(); ++i) {
        const Expr value = evaluate(formula.values[i], values);
        values[combiner.left[i]] = totals[i];
        values[combiner.right[i]] = value;
      }
      for (size_t i = 0; i < totals.size(); ++i)
        totals[i] = simplify(select(counts, evaluate(combiner.combined[i], values), totals[i]));
    }
    return totals;
  }

  /// `values` has those of the variables, and gets those of the nodes.
  Expr evaluate(const Expr& expr, ExprMap<Expr>& values) {
    if (++steps_ > most_steps || depth_ > limits::expression_depth) refuse("takes too much work");
    if (const auto known = values.find(expr); known != values.end()) return known->second;
    ++depth_;
    Expr value = evaluate_node(expr, values);
    --depth_;
    if (value->depth > limits::expression_depth) refuse("takes too much work");
    return values[expr] = std::move(value);
  }

  Expr evaluate_node(const Expr& expr, ExprMap<Expr>& values) {
    std::vector<Expr> args;
    for (const Expr& arg : expr->args) {
      const Expr value = evaluate(arg, values);
      const bool decides = as<Read>(expr) != nullptr || (is_op(expr, Op::select) && args.empty());
      args.push_back(decides ? simplify(value) : value);
      if (is_op(expr, Op::select) && is_constant(args[0]))
        return evaluate(expr->args[is_true(args[0]) ? 1 : 2], values);
    }
    if (const auto* read = as<Read>(expr)) return element(read->tensor, args);
    Expr value = fold(with_args(expr, std::move(args)));
    if (is_constant(value) || value->variables != 0) return value;
    return element_of(interpret({compute("value", {}, [&] { return value; })}, {}, {})[0], 0);
  }

  Tensor result_;
  const std::function<Buffer(const Tensor&)>* values_of_;
  std::set<const Definition*> symbolic_;
  std::map<std::pair<const Definition*, int>, Buffer> buffers_;
  ExprMap<Expr> elements_;
  int64_t steps_ = 0;
  int depth_ = 0;
};

/// (a·offset + b) / divisor, if there are a and b for which that is `values[offset]` throughout.
std::optional<Expr> fitted_quotient(std::span<const int64_t> values, int64_t divisor, const Expr& offset) {
  const int64_t slope = values[divisor] - values[0];
  Interval intercepts;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t least = divisor * values[i] - slope * i;
    intercepts = {std::max(intercepts.low, least), std::min(intercepts.high, least + divisor - 1)};
    if (intercepts.low > intercepts.high) return {};
  }
  return (offset * slope + intercepts.low) / divisor;
}

/// Arithmetic on narrower integers as the same in int64, if the ranges show that nothing wraps.
std::optional<Expr> in_int64(const Expr& node) {
  if (node.type() == i64) return node;
  if (!is_integer(node.type()) || node.type() == u64 || node->tree_size > most_lifted) return {};
  if (const auto value = node.as_integer()) return make_integer(i64, *value);
  constexpr std::array ops = {Op::cast, Op::add, Op::sub, Op::mul, Op::div, Op::mod, Op::min, Op::max};
  const auto* operation = as<Operation>(node);
  if (operation == nullptr || std::ranges::count(ops, operation->op) == 0) return {};
  std::vector<Expr> args;
  for (const Expr& arg : node->args) {
    const std::optional<Expr> wide = in_int64(arg);
    if (!wide) return {};
    args.push_back(*wide);
  }
  Expr wide = operation->op == Op::cast ? args[0] : make_op(operation->op, i64, args);
  if (!Interval{*lowest(node.type()).as_integer(), *highest(node.type()).as_integer()}.contains(wide->range)) return {};
  return wide;
}

/// With an index in place of a size. The simplifier's sums are written out, since a formula may hold them of sizes
/// only.
Expr at_index(const Expr& expr, const Expr& size, const Expr& index) {
  return Rewriter([&](const Expr& node) {
    const auto* affine = as<Affine>(node);
    if (affine == nullptr) return node.same_as(size) ? index : node;
    Expr sum = make_integer(i64, affine->constant);
    for (size_t i = 0; i < node->args.size(); ++i) sum = sum + node->args[i] * affine->coefficients[i];
    return sum;
  })(expr);
}

/// Failing `in_int64`, a conversion to int64 of an expression of one size is evaluated over that size's whole range.
Expr without_conversion(const Expr& node) {
  if (node.type() != i64 || !is_op(node, Op::cast)) return node;
  if (const auto wide = in_int64(node->args[0])) return *wide;
  const std::vector<Expr> sizes = sizes_in(node);
  if (sizes.size() != 1) return node;
  const int64_t least = sizes[0]->range.low, count = sizes[0]->range.high - least + 1;
  if (count > most_tabulated / node->tree_size) return node;
  const Tensor table = compute("values", {count}, [&](const Expr& i) { return at_index(node, sizes[0], i + least); });
  const Buffer buffer = interpret({table}, {}, {})[0];
  const std::span<const int64_t> values = buffer.as<int64_t>();
  if (std::ranges::any_of(values, [](int64_t v) { return v != static_cast<int32_t>(v); })) return node;
  for (int64_t divisor = 1; divisor < count && divisor <= greatest_divisor; ++divisor) {
    if (const auto quotient = fitted_quotient(values, divisor, sizes[0] - least)) return *quotient;
  }
  return node;
}

}  // namespace

std::vector<Expr> sizes_of(std::span<const Tensor> definitions) {
  std::vector<Expr> sizes;
  const auto add_from = [&](const std::vector<Expr>& exprs) {
    for (const Expr& expr : exprs) {
      for (const Expr& size : sizes_in(expr)) {
        if (std::ranges::none_of(sizes, [&](const Expr& known) { return known.same_as(size); })) sizes.push_back(size);
      }
    }
  };
  for (const Tensor& tensor : definitions) {
    add_from(tensor.shape());
    add_from(extents_of(tensor->formula.reduce_axes));
    add_from(tensor->formula.expressions());
  }
  return sizes;
}

std::vector<Expr> symbolic_elements(const Tensor& tensor, const std::function<Buffer(const Tensor&)>& values_of) {
  const int64_t count =
      constant_extent(fmt::format("the length of '{}'", tensor.name()), element_count(tensor.shape()));
  SymbolicEvaluator evaluator(tensor, values_of);
  std::vector<Expr> elements;
  for (int64_t i = 0; i < count; ++i) {
    std::vector<Expr> at = unflatten(make_integer(i64, i), tensor.shape());
    for (Expr& index : at) index = simplify(index);
    elements.push_back(evaluator.element(tensor, at));
  }
  return elements;
}

Expr as_extent(const Expr& value) {
  Expr extent = canonical(Rewriter(without_conversion)(simplify(cast(i64, value))));
  visit(extent, [&](const Expr& node) {
    if (is_float(node.type()))
      fail<DefinitionError>("the extent {} is not a whole expression of the sizes", brief(extent));
  });
  return extent;
}

}  // namespace weft::importer
