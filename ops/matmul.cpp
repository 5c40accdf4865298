#include <weft/ir/reduction.h>
#include <weft/ops/matmul.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {
namespace {

Shape batch_of(const Tensor& operand) {
  return {operand.shape().begin(), operand.shape().end() - std::min(operand.rank(), 2)};
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, const MatMulOptions& options) {
  check_numeric("the first operand", a);
  check_type("the second operand", b, a.type());
  const bool has_rows = a.rank() > 1;
  const bool has_columns = b.rank() > 1;
  if (a.rank() == 0 || b.rank() == 0 || !same_extent(a.shape().back(), b.shape()[has_columns ? b.rank() - 2 : 0])) {
    fail<DefinitionError>("shapes {} and {} don't multiply: the first needs as many columns as the second has rows",
                          describe(a.shape()), describe(b.shape()));
  }

  Shape shape = broadcast_shape(batch_of(a), batch_of(b));
  const auto batch_rank = std::ssize(shape);
  std::vector<std::string> names(shape.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("b{}", i);
  if (has_rows) {
    shape.push_back(a.shape()[a.rank() - 2]);
    names.emplace_back("i");
  }
  if (has_columns) {
    shape.push_back(b.shape().back());
    names.emplace_back("j");
  }

  const auto element = [&](const std::vector<Expr>& at) {
    const Axis k = reduce_axis("k", a.shape().back());
    const std::vector<Expr> batch(at.begin(), at.begin() + batch_rank);
    std::vector<Expr> left = broadcast_index(batch_of(a), batch);
    std::vector<Expr> right = broadcast_index(batch_of(b), batch);
    if (has_rows) left.push_back(at[batch_rank]);
    left.push_back(k);
    right.push_back(k);
    if (has_columns) right.push_back(at.back());
    return cast(a.type(), sum(widen(a(left)) * widen(b(right)), {k}));
  };
  return compute(options.name, shape, element, names);
}

}  // namespace weft
