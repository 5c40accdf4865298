#include <weft/ir/definition.h>
#include <weft/tuner/fingerprint.h>

#include <fmt/format.h>

#include <cmath>
#include <unordered_map>

namespace weft {
namespace {

/// Takes definitions producers first. They and their variables are numbered as they are met.
class Hasher {
 public:
  using StandIn = Tensor (*)(const Tensor&);

  using Spelling = std::string (*)(double);

  Hasher(StandIn stand_in, Spelling spelling) : stand_in_(stand_in), spelling_(spelling) {}

  uint64_t hash() const { return hash_; }

  void add(const Definition& definition) {
    numbers_.emplace(&definition, numbers_.size());
    add_all(definition.shape);
    word(definition.kind);
    for (const DType type : definition.types) word(type);
    if (definition.table) {
      const Buffer& table = *definition.table;
      hash_ = hash_of({static_cast<const char*>(table.data()), static_cast<size_t>(table.bytes())}, hash_);
    }
    if (definition.kind != Definition::Kind::computed) return;
    const Formula& formula = definition.formula;
    add_all(formula.axes);
    add_all(formula.reduce_axes);
    add_all(formula.expressions());
    if (formula.is_scatter) word(true);
    if (formula.scan) {
      add(formula.scan->past);
      word(formula.scan->backwards ? ~formula.scan->axis : formula.scan->axis);
    }
    if (const auto& combiner = formula.combiner) {
      word(combiner->kind);
      for (const auto* part : {&combiner->identity, &combiner->left, &combiner->right, &combiner->combined}) {
        add_all(*part);
      }
    }
  }

  void add(const Tensor& tensor) {
    word(number_of(tensor));
    word(tensor.component());
  }

 private:
  size_t number_of(const Tensor& tensor) const { return numbers_.at(stand_in_(tensor).operator->()); }

  template <class T>
  void word(T value) {
    hash_ = hash_of(fmt::format("{} ", static_cast<int64_t>(value)), hash_);
  }

  template <class Exprs>
  void add_all(const Exprs& exprs) {
    word(exprs.size());
    for (const Expr& expr : exprs) word(of(expr));
  }

  /// By structure, so that it doesn't matter whether equal parts are shared.
  uint64_t of(const Expr& expr) {
    if (const auto known = hashes_.find(expr.operator->()); known != hashes_.end()) return known->second;
    std::string text = fmt::format("{} {}", expr->kind.index(), name_of(expr->type));
    if (const auto* integer = as<Integer>(expr)) text += fmt::format(" {}", integer->value);
    if (const auto* real = as<Real>(expr)) text += " " + spelling_(real->value);
    if (const auto* operation = as<Operation>(expr)) text += fmt::format(" {}", name_of(operation->op));
    if (const auto* read = as<Read>(expr)) {
      text += fmt::format(" {} {}", number_of(read->tensor), read->tensor.component());
    }
    if (const auto* affine = as<Affine>(expr)) {
      for (const int64_t coefficient : affine->coefficients) text += fmt::format(" {}", coefficient);
      text += fmt::format(" {}", affine->constant);
    }
    if (const auto* variable = as<Variable>(expr)) {
      text += fmt::format(" {}", variables_++);
      if (variable->extent.defined()) text += fmt::format(" {}", of(variable->extent));
      const auto [least, typical, most] = variable->hints;
      if (typical != 0 || most != 0) text += fmt::format(" hints {} {}", typical, most);
      if (least != 0) text += fmt::format(" least {}", least);
    }
    for (const Expr& argument : expr->args) text += fmt::format(" {}", of(argument));
    return hashes_[expr.operator->()] = hash_of(text);
  }

  StandIn stand_in_;
  Spelling spelling_;
  uint64_t hash_ = hash_of("");
  std::unordered_map<const Definition*, size_t> numbers_;
  std::unordered_map<const Node*, uint64_t> hashes_;
  int64_t variables_ = 0;
};

/// As C's "%a". fmt writes every other number so too, but zero only up to its version 9.
std::string hexadecimal(double value) {
  if (value == 0) return std::signbit(value) ? "-0x0p+0" : "0x0p+0";
  return fmt::format("{:a}", value);
}

std::string hexadecimal_of_fmt_10(double value) {
  if (value == 0) return std::signbit(value) ? "-0x0p-1022" : "0x0p-1022";
  return hexadecimal(value);
}

std::string fingerprint_with(const std::vector<Tensor>& outputs, Hasher::StandIn stand_in, Hasher::Spelling spelling) {
  Hasher hasher(stand_in, spelling);
  for (const Tensor& tensor : definitions_of(outputs, stand_in)) hasher.add(*tensor.operator->());
  for (const Tensor& output : outputs) hasher.add(output);
  return fmt::format("d{:016x}", hasher.hash());  // the letter keeps pandas from reading it as a number
}

}  // namespace

std::string fingerprint(const std::vector<Tensor>& outputs) {
  return fingerprint_with(outputs, [](const Tensor& tensor) { return tensor; }, hexadecimal);
}

std::vector<std::string> former_fingerprints(const std::vector<Tensor>& outputs) {
  const auto former = [](const Tensor& tensor) { return tensor->former.defined() ? tensor->former : tensor; };
  return {fingerprint_with(outputs, former, hexadecimal), fingerprint_with(outputs, former, hexadecimal_of_fmt_10)};
}

}  // namespace weft
