#include <weft/interop/onnx/known_values.h>
#include <weft/interop/onnx/size_arithmetic.h>
#include <weft/ir/definition.h>
#include <weft/ir/fold.h>
#include <weft/ir/interpreter.h>
#include <weft/ir/print.h>
#include <weft/ir/shape.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <algorithm>

namespace weft::importer {
namespace {

// In terms that the interpreter evaluates. Larger work on weights is left to `Kernel::bind`, which is compiled.
constexpr double folding_budget = 1 << 12;
constexpr double evaluation_budget = 1 << 22;

bool is_input(const Tensor& tensor) {
  return tensor->kind == Definition::Kind::placeholder || tensor->kind == Definition::Kind::parameter;
}

double cost_of(const std::vector<Tensor>& definitions) {
  double cost = 0;
  for (const Tensor& tensor : definitions) {
    if (tensor->kind != Definition::Kind::computed) continue;
    cost += volume(tensor.shape()) * (1 + volume(extents_of(tensor->formula.reduce_axes)));
  }
  return cost;
}

Buffer buffer_of(const Tensor& tensor, const std::vector<Expr>& constants) {
  Buffer buffer(tensor.type(), tensor.extents());
  for (int64_t i = 0; i < buffer.size(); ++i) {
    if (const auto* real = as<Real>(constants[i])) {
      buffer.set(i, real->value);
    } else if (byte_size(buffer.type()) < 8) {
      buffer.set(i, static_cast<double>(*constants[i].as_integer()));
    } else {
      static_cast<int64_t*>(buffer.data())[i] = *constants[i].as_integer();
    }
  }
  return buffer;
}

}  // namespace

bool is_size_arithmetic(const Tensor& tensor) {
  const auto is_placeholder = [](const Tensor& source) { return source->kind == Definition::Kind::placeholder; };
  return std::ranges::all_of(tensor.shape(), is_constant) && volume(tensor.shape()) <= 2 * limits::rank &&
         std::ranges::none_of(definitions_of({&tensor, 1}), is_placeholder);
}

void KnownValues::add(const Tensor& input, const Buffer& value) {
  values_.emplace(input.operator->(), std::pair(input, value));
}

Tensor KnownValues::weights(const std::string& name, const Buffer& value) {
  if (value.rank() == 0) return constant(name, value);
  Tensor tensor = parameter(name, value.type(), {value.shape().begin(), value.shape().end()});
  add(tensor, value);
  return tensor;
}

Buffer KnownValues::shape_operand(const Tensor& tensor) {
  shape_operands_.push_back(tensor);
  return evaluate(tensor);
}

std::vector<Expr> KnownValues::symbolic_operand(const Tensor& tensor) {
  shape_operands_.push_back(tensor);
  return elements(tensor);
}

std::vector<Expr> KnownValues::elements(const Tensor& tensor) const {
  if (sizes_of(definitions_of({&tensor, 1})).empty()) {
    const Buffer buffer = evaluate(tensor);
    std::vector<Expr> constants;
    for (int64_t i = 0; i < buffer.size(); ++i) constants.push_back(element_of(buffer, i));
    return constants;
  }
  return symbolic_elements(tensor, [&](const Tensor& source) {
    if (std::ranges::all_of(source.shape(), is_constant)) return evaluate(source);
    fail<DefinitionError>("the value of input '{}' is needed before compiling, so its shape {} must be fixed",
                          source.name(), describe(source.shape()));
  });
}

Buffer KnownValues::evaluate(const Tensor& tensor) const {
  if (tensor->table) return *tensor->table;
  if (values_.contains(tensor.operator->())) return of(tensor).copy();
  const std::vector<Tensor> definitions = definitions_of({&tensor, 1});
  if (!sizes_of(definitions).empty()) {
    const std::vector<Expr> values = elements(tensor);
    if (std::ranges::all_of(values, is_constant)) return buffer_of(tensor, values);
    fail<DefinitionError>("the value of '{}' must be constant, but is {}", tensor.name(), describe(values));
  }
  std::vector<Tensor> inputs;
  std::vector<Buffer> buffers;
  for (const Tensor& source : definitions) {
    if (!is_input(source)) continue;
    if (!values_.contains(source.operator->())) {
      fail<DefinitionError>("the value of input '{}' is needed before compiling, so it must be given", source.name());
    }
    inputs.push_back(source);
    buffers.push_back(of(source));
  }
  if (cost_of(definitions) > evaluation_budget) {
    fail<DefinitionError>("the value of '{}' is needed before compiling, but takes too much work", tensor.name());
  }
  return interpret({tensor}, inputs, buffers)[0];
}

Tensor KnownValues::folded(const Tensor& tensor) const {
  const std::vector<Tensor> definitions = definitions_of({&tensor, 1});
  if (std::ranges::any_of(definitions, is_input)) return tensor;
  if (!sizes_of(definitions).empty()) {
    try {
      return constant(tensor.name(), evaluate(tensor));
    } catch (const DefinitionError&) {
      return tensor;  // it is computed in each call
    }
  }
  return tensor->table || cost_of(definitions) > folding_budget ? tensor : constant(tensor.name(), evaluate(tensor));
}

}  // namespace weft::importer
