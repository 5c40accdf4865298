#include <weft/ir/fold.h>
#include <weft/ir/node.h>
#include <weft/ir/traverse.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <limits>

namespace weft {

std::string describe(const std::vector<int64_t>& values) { return describe(Shape(values.begin(), values.end())); }

void check_range(std::string_view attribute, const std::vector<int64_t>& values, int64_t least) {
  constexpr int64_t most = std::numeric_limits<int32_t>::max();
  for (const int64_t value : values) {
    if (value < least) fail<DefinitionError>("{} {} must be at least {}", attribute, describe(values), least);
    if (value > most) fail<DefinitionError>("{} {} must be at most {}", attribute, describe(values), most);
  }
}

std::vector<int64_t> list_of(std::string_view attribute, const std::vector<int64_t>& values, size_t count,
                             int64_t least) {
  std::vector<int64_t> list = values;
  if (list.empty()) list.assign(count, least);
  if (list.size() != count) {
    fail<DefinitionError>("{} {} must have length {} for this input", attribute, describe(values), count);
  }
  check_range(attribute, list, least);
  return list;
}

std::vector<int64_t> pair_of(std::string_view attribute, const std::vector<int64_t>& values, int64_t least) {
  return list_of(attribute, values.size() == 1 ? std::vector{values[0], values[0]} : values, 2, least);
}

void check_defined(std::string_view role, const Tensor& tensor) {
  if (!tensor.defined()) fail<DefinitionError>("{} is missing", role);
}

void check_rank(std::string_view role, const Tensor& tensor, int rank) {
  check_defined(role, tensor);
  if (tensor.rank() != rank) {
    fail<DefinitionError>("{} must have rank {}, but its shape is {}", role, rank, describe(tensor.shape()));
  }
}

void check_float(std::string_view role, const Tensor& tensor) {
  check_defined(role, tensor);
  if (!is_float(tensor.type())) fail<DefinitionError>("{} must hold floats, not {}", role, name_of(tensor.type()));
}

void check_numeric(std::string_view role, const Tensor& tensor) {
  check_defined(role, tensor);
  if (tensor.type() == boolean) fail<DefinitionError>("{} must hold numbers, not bool", role);
}

void check_type(std::string_view role, const Tensor& tensor, DType type) {
  check_defined(role, tensor);
  if (tensor.type() != type) {
    fail<DefinitionError>("{} must hold {}, not {}", role, name_of(type), name_of(tensor.type()));
  }
}

int64_t constant_extent(std::string_view what, const Expr& extent) {
  const auto value = extent.as_integer();
  if (!value) fail<DefinitionError>("{} must be a constant, not {}", what, to_string(extent));
  return *value;
}

Expr checked_count(const Shape& shape) { return element_count(checked_shape(shape, "the result")); }

Expr widen(const Expr& value) { return cast(sum_type(value.type()), value); }

Expr tidy(const Expr& expr) {
  return Rewriter([](const Expr& node) {
    if (as<Operation>(node) == nullptr || node->args.size() != 2) return fold(node);
    const Op op = as<Operation>(node)->op;
    const bool multiplies = op == Op::mul || (op == Op::bit_and && node.type() == boolean);
    const auto a = node->args[0].as_integer();
    const auto b = node->args[1].as_integer();
    if ((b == 0 && (op == Op::add || op == Op::sub)) || (b == 1 && (multiplies || op == Op::div))) return node->args[0];
    if ((a == 0 && op == Op::add) || (a == 1 && multiplies)) return node->args[1];
    return b == 1 && op == Op::mod ? make_zero(node.type()) : fold(node);
  })(expr);
}

std::vector<Expr> unflatten(Expr position, const Shape& shape) {
  std::vector<Expr> indices(shape.size());
  for (size_t i = shape.size(); i-- > 0;) {
    indices[i] = tidy(i == 0 ? position : position % shape[i]);
    position = position / shape[i];
  }
  return indices;
}

std::vector<Axis> reduce_axes(const Shape& extents) {
  std::vector<Axis> axes;
  for (const Expr& extent : extents) axes.push_back(reduce_axis(fmt::format("r{}", axes.size()), extent));
  return axes;
}

Shape broadcast_shape(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Expr& extent = result[result.size() - shorter.size() + i];
    if (extent.as_integer() == 1) {
      extent = shorter[i];
    } else if (shorter[i].as_integer() != 1 && !same_extent(extent, shorter[i])) {
      fail<DefinitionError>("shapes {} and {} don't broadcast: {} against {}", describe(a), describe(b),
                            to_string(extent), to_string(shorter[i]));
    }
  }
  return result;
}

std::vector<Expr> broadcast_index(const Shape& shape, const std::vector<Expr>& indices) {
  std::vector<Expr> result(indices.end() - std::ssize(shape), indices.end());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i].as_integer() == 1) result[i] = 0;
  }
  return result;
}

bool same_extent(const Expr& a, const Expr& b) {
  return a.as_integer() ? a.as_integer() == b.as_integer() : equal(a, b);
}

}  // namespace weft
