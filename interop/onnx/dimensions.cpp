#include <weft/interop/onnx/dimensions.h>
#include <weft/interop/onnx/extents.h>
#include <weft/interop/onnx/known_values.h>
#include <weft/interop/onnx/size_arithmetic.h>
#include <weft/ir/definition.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/ops/operands.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <charconv>
#include <set>

namespace weft::importer {
namespace {

/// In characters of a dimension's name.
constexpr size_t longest_sum = 200;

std::set<std::string> symbols_of(const std::vector<FileValue>& inputs) {
  std::set<std::string> symbols;
  for (const FileValue& input : inputs) {
    for (const auto& dimension : input.shape.value_or(std::vector<FileValue::Dimension>())) {
      if (const auto* symbol = std::get_if<std::string>(&dimension)) symbols.insert(*symbol);
    }
  }
  return symbols;
}

bool is_sum(const std::string& name) { return name.find_first_of("+*") != std::string::npos; }

std::string values_of(const Expr& extent) {
  return is_constant(extent) ? to_string(extent) : fmt::format("from {} to {}", extent->range.low, extent->range.high);
}

/// The loops of the largest reduction among the layer's own stages, which are named after it.
Shape largest_reduction(const OnnxLayer& layer) {
  Shape largest;
  std::set<const Definition*> seen;
  for (const Tensor& input : layer.inputs) seen.insert(input.operator->());
  for (std::vector<Tensor> pending = layer.outputs; !pending.empty();) {
    const Tensor tensor = pending.back();
    pending.pop_back();
    if (!tensor.name().starts_with(layer.name) || !seen.insert(tensor.operator->()).second) continue;
    Shape loops = extents_of(tensor->formula.reduce_axes);
    loops.insert(loops.end(), tensor.shape().begin(), tensor.shape().end());
    if (tensor->formula.combiner && volume(loops) > volume(largest)) largest = loops;
    std::ranges::copy(tensor.producers(), std::back_inserter(pending));
  }
  return largest;
}

}  // namespace

std::string declaration(const FileValue& value) {
  std::string shape;
  for (const auto& dimension : value.shape.value_or(std::vector<FileValue::Dimension>())) {
    const auto* extent = std::get_if<int64_t>(&dimension);
    shape +=
        (shape.empty() ? "" : ", ") + (extent != nullptr ? std::to_string(*extent) : std::get<std::string>(dimension));
  }
  return fmt::format("{}{}", value.type ? name_of(*value.type) : "a tensor", value.shape ? " [" + shape + "]" : "");
}

bool agrees(const FileValue& declared, DType type, const Shape& shape) {
  const auto fits = [](const FileValue::Dimension& dimension, const Expr& extent) {
    return !std::holds_alternative<int64_t>(dimension) || std::get<int64_t>(dimension) == extent.as_integer();
  };
  return declared.type.value_or(type) == type && (!declared.shape || std::ranges::equal(*declared.shape, shape, fits));
}

Dimensions::Dimensions(const std::vector<FileValue>& inputs, const OnnxOptions& options) {
  if (options.inputs.size() > inputs.size())
    fail("the model has {} inputs, but {} are given", inputs.size(), options.inputs.size());
  for (const auto& [symbol, extent] : options.dimensions) extents_[symbol] = make_integer(i64, extent);
  for (const auto& [symbol, range] : options.ranges) {
    if (extents_.contains(symbol)) fail("dimension '{}' is given both a value and a range", symbol);
    if (range.most == 0) fail("the range of dimension '{}' needs an upper end above 0", symbol);
    extents_[symbol] = size_var(symbol, range);
    has_ranges_ = has_ranges_ || !is_constant(extents_[symbol]);
  }
  const std::set<std::string> symbols = symbols_of(inputs);
  // A given input outweighs a name's arithmetic on numbers: exporters write "past + 1" whatever the step is.
  for (const bool sums : {false, true}) {
    for (size_t i = 0; i < options.inputs.size(); ++i) learn(inputs[i], options.inputs[i], sums);
    for (const std::string& symbol : symbols) {
      const std::optional<Expr> value = is_sum(symbol) ? value_of_sum(symbol) : std::nullopt;
      if (value && (sums || !is_constant(*value))) extents_.try_emplace(symbol, *value);
    }
  }
  for (const auto& [symbol, extent] : extents_) {
    if (symbols.contains(symbol)) continue;
    fail("the model has no symbolic dimension '{}'; it has {}", symbol,
         symbols.empty() ? "none" : fmt::to_string(fmt::join(symbols, ", ")));
  }
}

std::optional<Expr> Dimensions::value_of_sum(const std::string& name) const {
  if (name.size() > longest_sum) return {};
  Expr sum = make_zero(i64), product = make_integer(i64, 1);
  for (size_t start = 0; start <= name.size();) {
    const size_t end = std::min(name.find_first_of("+*", start), name.size());
    std::string word = name.substr(start, end - start);
    word.erase(word.find_last_not_of(' ') + 1).erase(0, word.find_first_not_of(' '));
    uint16_t number = 0;
    const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    const bool is_number = error == std::errc() && rest == word.data() + word.size();
    if (!is_number && !extents_.contains(word)) return {};
    product = product * (is_number ? make_integer(i64, number) : extents_.at(word));
    if (end == name.size() || name[end] == '+') sum = sum + std::exchange(product, make_integer(i64, 1));
    start = end + 1;
  }
  return canonical(sum);
}

void Dimensions::learn(const FileValue& input, const Buffer& given, bool sums) {
  if (!agrees(input, given.type(), {given.shape().begin(), given.shape().end()})) {
    fail("input '{}' is {}, but the one given is {} {}", input.name, declaration(input), name_of(given.type()),
         describe(given.shape()));
  }
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    const auto* symbol = std::get_if<std::string>(&(*input.shape)[axis]);
    if (symbol == nullptr || is_sum(*symbol) != sums) continue;
    const Expr found = make_integer(i64, given.shape()[axis]);
    Expr wanted = extents_.emplace(*symbol, found).first->second;
    if (wanted->range.contains(found->range)) wanted = given_sizes_.emplace(wanted, found).first->second;
    if (same_extent(wanted, found)) continue;
    fail("dimension '{}' is {}, but {} on axis {} of input '{}'", *symbol, values_of(wanted), given.shape()[axis], axis,
         input.name);
  }
}

Shape Dimensions::shape_of(const FileValue& input, const Buffer* given) const {
  if (!input.shape && given != nullptr) return {given->shape().begin(), given->shape().end()};
  if (!input.shape) fail("the model does not state its shape, so it must be given");
  Shape shape;
  for (const auto& dimension : *input.shape) {
    const auto* symbol = std::get_if<std::string>(&dimension);
    if (symbol != nullptr && !extents_.contains(*symbol)) {
      fail("it is {}, and dimension '{}' has no value: give the input or the dimension", declaration(input), *symbol);
    }
    shape.push_back(symbol != nullptr ? extents_.at(*symbol) : Expr(std::get<int64_t>(dimension)));
  }
  return shape;
}

double Dimensions::share_of_work(const OnnxLayer& layer) const {
  if (!has_ranges_ || given_sizes_.empty() || layer.flops == 0) return 1;
  Shape loops = largest_reduction(layer);
  const double usual = volume(loops);
  for (Expr& extent : loops) extent = simplify(extent, {}, given_sizes_);
  return volume(loops) / usual;
}

std::string advice_on_ranges(const std::vector<Tensor>& operands) {
  std::vector<Tensor> sources;
  for (const Tensor& operand : operands) {
    const bool holds_sizes = is_size_arithmetic(operand);
    std::ranges::copy(holds_sizes ? definitions_of({&operand, 1}) : std::vector{operand}, std::back_inserter(sources));
  }
  std::vector<std::string> ranges;
  for (const Expr& size : sizes_of(sources))
    ranges.push_back(fmt::format("dimension '{}' is {}", as<Variable>(size)->name, values_of(size)));
  if (ranges.empty()) return "";
  return fmt::format(", where {}. If the node needs it, narrow the range or give one value",
                     fmt::join(ranges, " and "));
}

}  // namespace weft::importer
