#include <weft/algorithms/operand.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>

#include <algorithm>

namespace weft::algorithms {
namespace {

Expr unconverted(const Expr& value) { return is_op(value, Op::cast) ? value->args[0] : value; }

/// The tests that a read needs, beyond the guards, to be in range.
std::vector<Expr> tests_for(const Expr& read, const std::vector<Expr>& guards) {
  const Facts facts = Facts().assuming(simplify(all_of(guards)));
  std::vector<Expr> tests;
  for (size_t i = 0; i < read->args.size(); ++i) {
    for (const Expr& test : conjuncts(in_range(read->args[i], as<Read>(read)->tensor.shape()[i]))) {
      if (!prove(test, facts)) tests.push_back(test);
    }
  }
  return tests;
}

}  // namespace

void Operand::stand_in_for_indices(const std::vector<Axis>& kept, std::span<const Window> windows) {
  ExprMap<Expr> stand_ins;
  const auto stand_in = [&](const Expr& index, const Expr& extent) {
    if (!stand_ins.contains(index)) {
      const Expr last = collect<Variable>(index).back();
      const Window* window = window_with(windows, last);
      const std::string& name = window != nullptr ? window->output.name() : as<Variable>(last)->name;
      meanings[stand_ins[index] = new_axis(name, extent)] = index;
    }
    return stand_ins.at(index);
  };
  function.value = Rewriter([&](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read == nullptr) return node;
    std::vector<Expr> indices = node->args;
    for (size_t i = 0; i < indices.size(); ++i) {
      const Expr& extent = read->tensor.shape()[i];
      const bool is_free = indices[i]->variables != 0 && !indices[i]->reads && !uses_any(indices[i], kept);
      if (is_free && prove(in_range(indices[i], extent))) indices[i] = stand_in(indices[i], extent);
    }
    return with_args(node, std::move(indices));
  })(function.value);
}

void Operand::find_variables(const std::vector<Axis>& kept, std::span<const Window> windows) {
  for (const Window& window : windows) {
    if (!depends_on(function.expr(), window.output)) continue;
    const Axis position = new_axis(window.output.name(), window.length());
    meanings[position] = window.position() - window.least();
    function = window.moved(std::move(function), Linear::of(position).add(window.least()));
  }
  for (const Expr& expr : function.expressions()) {
    for (const Expr& variable : collect<Variable>(expr)) {
      if (as<Variable>(variable)->role == Variable::Role::size || uses_any(variable, variables)) continue;
      variables.emplace_back(variable);
      if (!uses_any(variable, kept)) meanings.try_emplace(variable, variable);
    }
  }
}

double Operand::volume() const {
  constexpr int64_t usual_size = 64;
  double elements = 1;
  for (const Axis& axis : variables) elements *= static_cast<double>(axis.extent().as_integer().value_or(usual_size));
  return elements;
}

// Indices are fewer than axes where channels come in groups, and more where two reads or a guard use one axis in
// different ways.
Operand::Operand(Guarded factor, const std::vector<Axis>& kept, std::span<const Window> windows) {
  Operand over_axes;
  function = over_axes.function = std::move(factor);
  over_axes.find_variables(kept, windows);
  stand_in_for_indices(kept, windows);
  find_variables(kept, windows);
  const bool has_more_variables = variables.size() > over_axes.variables.size();
  if (volume() > (has_more_variables ? 1 : 2) * over_axes.volume()) *this = std::move(over_axes);

  // A read of padding that belongs to the definition is a guarded read of what it pads.
  const auto* read = as<Read>(unconverted(function.value));
  if (read != nullptr && read->tensor->is_private_padding)
    function = take_guards(function.value, all_of(function.guards), 1);
  if (is_read()) {
    std::ranges::copy(tests_for(unconverted(function.value), function.guards), std::back_inserter(function.guards));
  } else {
    function.value = with_safe_reads(function.value, function.guards);
  }
}

Operand Operand::of_signal(Guarded signal, const std::vector<Sampled>& samples, std::span<const Window> others) {
  std::vector<Axis> kept;
  std::vector<Expr> inside;
  for (const auto& [window, sample, position] : samples) {
    signal = window->moved(std::move(signal), position);
    kept.push_back(sample);
    inside.push_back(window->least() <= position.expr() && position.expr() <= window->greatest());
  }
  Operand operand(std::move(signal), kept, others);
  if (!operand.is_read()) operand.function.guards.push_back(all_of(inside));
  return operand;
}

bool Operand::is_read() const {
  const Expr& value = unconverted(function.value);
  return as<Read>(value) != nullptr && std::ranges::none_of(value->args, [](const Expr& i) { return i->reads; });
}

NewStage Operand::store(const std::string& name) const {
  if (!is_read()) return {name + ".operand", variables, function.expr()};
  const Expr& read = unconverted(function.value);
  const Tensor& source = as<Read>(read)->tensor;
  std::vector<std::string> names;  // as `pad` has them
  if (source->formula.axes.size() == variables.size())
    std::ranges::transform(source->formula.axes, std::back_inserter(names), &Axis::name);
  return {source.name() + ".pad", variables, Guarded{read, function.guards}.expr(), names};
}

Expr with_safe_reads(const Expr& value, const std::vector<Expr>& guards) {
  return Rewriter([&](const Expr& node) {
    return as<Read>(node) != nullptr ? Guarded{node, tests_for(node, guards)}.expr() : node;
  })(value);
}

}  // namespace weft::algorithms
