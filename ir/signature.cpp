#include <weft/ir/definition.h>
#include <weft/ir/print.h>
#include <weft/ir/signature.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <unordered_set>

namespace weft {
namespace {

/// A larger expression may share so much that walking it as a tree would not end.
constexpr int most_unshared_nodes = 1 << 16;

std::string names_of(std::span<const Tensor> tensors) {
  std::string names;
  for (const Tensor& tensor : tensors) names += (names.empty() ? "" : ", ") + tensor.name();
  return names;
}

Shape as_shape(const std::vector<int64_t>& extents) { return {extents.begin(), extents.end()}; }

int64_t wrapping_mul(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

}  // namespace

void Sizes::learn(std::span<const Tensor> tensors, std::span<const Buffer> buffers) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = tensors[i].shape();
    for (size_t axis = 0; axis < std::min(shape.size(), buffers[i].shape().size()); ++axis) {
      const Node* variable = shape[axis].operator->();
      const auto same = [&](const auto& value) { return value.first == variable; };
      if (as<Variable>(shape[axis]) == nullptr || std::ranges::any_of(values_, same)) continue;
      if (buffers[i].shape()[axis] > limits::elements) {
        fail<CallError>("axis {} of '{}' is longer than the limit of {}", axis, tensors[i].name(), limits::elements);
      }
      if (!shape[axis]->range.contains(Interval::point(buffers[i].shape()[axis]))) {
        fail<CallError>("axis {} of '{}' has {} elements, but size variable '{}' is {}", axis, tensors[i].name(),
                        buffers[i].shape()[axis], as<Variable>(shape[axis])->name, allowed_values(shape[axis]));
      }
      values_.emplace_back(variable, buffers[i].shape()[axis]);
    }
  }
}

void Sizes::match(std::span<const Tensor> tensors, std::span<const Buffer> buffers, std::string_view role) {
  if (tensors.size() != buffers.size()) {
    fail<CallError>("expected {} {}{} ({}), but got {}", tensors.size(), role, tensors.size() == 1 ? "" : "s",
                    names_of(tensors), buffers.size());
  }
  const auto wrong_shape = [&](size_t i, const std::string& expected) {
    fail<CallError>("{} '{}' must have the shape {}, but its buffer has {}", role, tensors[i].name(), expected,
                    describe(as_shape(buffers[i].shape())));
  };
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = tensors[i].shape();
    if (tensors[i].type() != buffers[i].type()) {
      fail<CallError>("{} '{}' must be {}, but its buffer is {}", role, tensors[i].name(), name_of(tensors[i].type()),
                      name_of(buffers[i].type()));
    }
    if (tensors[i].rank() != buffers[i].rank()) wrong_shape(i, describe(shape));
  }
  learn(tensors, buffers);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = tensors[i].shape();
    if (std::ranges::equal(shape, buffers[i].shape(),
                           [&](const Expr& extent, int64_t n) { return evaluate(extent) == n; }))
      continue;
    const std::string symbolic = describe(shape), numeric = describe(as_shape(shape_of(tensors[i])));
    wrong_shape(i, symbolic == numeric ? numeric : symbolic + " = " + numeric);
  }
}

int64_t Sizes::evaluate(const Expr& expr) const {
  if (const auto value = expr.as_integer()) return *value;
  if (const auto* variable = as<Variable>(expr)) {
    const auto found = std::ranges::find(values_, expr.operator->(), &std::pair<const Node*, int64_t>::first);
    if (found == values_.end()) fail<CallError>("no buffer gives a value to size variable '{}'", variable->name);
    return found->second;
  }
  // The usual forms are evaluated in place, so that a call allocates nothing.
  if (const auto* affine = as<Affine>(expr)) {
    auto total = static_cast<uint64_t>(affine->constant);
    for (size_t i = 0; i < expr->args.size(); ++i) {
      total += static_cast<uint64_t>(wrapping_mul(affine->coefficients[i], evaluate(expr->args[i])));
    }
    return static_cast<int64_t>(total);
  }
  if (expr->type == i64 && expr->tree_size < most_unshared_nodes && expr->args.size() == 2) {
    const int64_t a = evaluate(expr->args[0]), b = evaluate(expr->args[1]);
    if (is_op(expr, Op::mul)) return wrapping_mul(a, b);
    if (is_op(expr, Op::div)) return floor_div(a, b);
    if (is_op(expr, Op::mod)) return floor_mod(a, b);
    if (is_op(expr, Op::min)) return std::min(a, b);
    if (is_op(expr, Op::max)) return std::max(a, b);
  }
  ExprMap<Expr> values;
  for (const Expr& variable : collect<Variable>(expr)) values[variable] = make_integer(i64, evaluate(variable));
  const auto value = simplify(expr, {}, values).as_integer();
  if (!value) fail<CallError>("the extent {} cannot be evaluated exactly", brief(expr));
  return *value;
}

std::vector<int64_t> Sizes::shape_of(const Tensor& tensor) const {
  std::vector<int64_t> shape;
  double elements = 1;
  for (const Expr& extent : tensor.shape()) {
    shape.push_back(evaluate(extent));
    elements *= static_cast<double>(std::max<int64_t>(shape.back(), 1));
  }
  const bool negative = std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; });
  if (negative || elements > static_cast<double>(limits::elements)) {
    fail<CallError>("these buffers give '{}' the shape {} = {}, which {}", tensor.name(), describe(tensor.shape()),
                    describe(as_shape(shape)), negative ? "has a negative extent" : "has more elements than the limit");
  }
  return shape;
}

std::vector<Expr> check_signature(std::span<const Tensor> outputs, std::span<const Tensor> inputs) {
  using Kind = Definition::Kind;
  std::unordered_set<const Definition*> given;
  std::vector<Expr> sizes;
  const auto is_known = [&](const Expr& size) {
    return std::ranges::any_of(sizes, [&](const Expr& s) { return s.same_as(size); });
  };
  for (const Tensor& input : inputs) {
    const std::string& name = input.name();
    if (input->kind != Kind::placeholder && input->kind != Kind::parameter) {
      fail<DefinitionError>("'{}' is listed as an input, but is neither a placeholder nor a parameter", name);
    }
    if (!given.insert(input.operator->()).second) fail<DefinitionError>("input '{}' is listed twice", name);
    for (const Expr& extent : input.shape()) {
      if (as<Variable>(extent) != nullptr && !is_known(extent)) sizes.push_back(extent);
    }
  }
  require_finished(outputs);
  std::vector<Tensor> tensors = definitions_of(outputs);
  tensors.insert(tensors.end(), inputs.begin(), inputs.end());
  for (const Tensor& tensor : tensors) {
    if ((tensor->kind == Kind::placeholder || tensor->kind == Kind::parameter) &&
        !given.contains(tensor.operator->())) {
      fail<DefinitionError>("the outputs read '{}', which is not among the inputs ({})", tensor.name(),
                            names_of(inputs));
    }
    std::vector<Expr> exprs = tensor->formula.expressions();
    exprs.insert(exprs.end(), tensor.shape().begin(), tensor.shape().end());
    for (const Axis& axis : tensor->formula.reduce_axes) exprs.push_back(axis.extent());
    for (const Expr& expr : exprs) {
      for (const Expr& variable : sizes_in(expr)) {
        if (is_known(variable)) continue;
        fail<DefinitionError>(
            "'{}' uses size variable '{}', but no input has an axis of just that extent to read it from", tensor.name(),
            as<Variable>(variable)->name);
      }
    }
  }
  return sizes;
}

}  // namespace weft
