#include <weft/ir/definition.h>
#include <weft/ir/scalar.h>
#include <weft/ir/traverse.h>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fuzz/print_case.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace weft::fuzz {
namespace {

template <class Range, class Print>
std::string list(const Range& items, const Print& print) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + print(item);
  return text;
}

std::string type_name(DType type) {
  if (type == boolean) return "boolean";
  const char* kind = type == bf16 ? "bf" : is_float(type) ? "f" : is_signed_integer(type) ? "i" : "u";
  return kind + std::to_string(8 * byte_size(type));
}

std::string real_literal(double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value < 0 ? "-INFINITY" : "INFINITY";
  return fmt::format("{:#}", value);
}

std::string integer_literal(int64_t value) { return value == INT64_MIN ? "INT64_MIN" : std::to_string(value); }

std::string buffer_literal(const Buffer& buffer) {
  const bool wide = buffer.type() == i64 || buffer.type() == u64;  // a double would round these
  std::vector<std::string> values(buffer.size());
  for (int64_t i = 0; i < buffer.size(); ++i) {
    values[i] = wide ? integer_literal(scalar::load(buffer, i).bits) : real_literal(buffer.get(i));
  }
  const std::string layout = fmt::format("{}, {{{}}}", type_name(buffer.type()), fmt::join(buffer.shape(), ", "));
  return wide ? fmt::format("Buffer::view(std::vector<int64_t>{{{}}}.data(), {}).copy()", fmt::join(values, ", "),
                            layout)
              : fmt::format("Buffer::of({}, {{{}}})", layout, fmt::join(values, ", "));
}

class Printer {
 public:
  void define(const Tensor& tensor) {
    if (names_.contains(tensor.operator->())) return;
    for (const Alternative& alternative : tensor->alternatives) define(alternative.formula);
    const std::string shape = exprs(tensor.shape());
    std::string value;
    if (tensor->formula.scan) {
      value = scan(tensor, shape);
    } else if (tensor->kind == Definition::Kind::computed) {
      value = formula(tensor, shape);
    } else if (const std::optional<Buffer>& table = tensor->table) {
      value = fmt::format("{{constant(\"{}\", {})}}", tensor.name(), buffer_literal(*table));
    } else {
      value = fmt::format("{{{}(\"{}\", {}, {{{}}})}}",
                          tensor->kind == Definition::Kind::parameter ? "parameter" : "placeholder", tensor.name(),
                          type_name(tensor.type()), shape);
    }
    const std::string name = declare(tensor.operator->(), tensor.name());
    text_ += fmt::format("std::vector<Tensor> {} = {};\n", name, value);
    for (const Alternative& alternative : tensor->alternatives) {
      text_ += fmt::format("{0}[0] = with_alternative({0}[0], {{\"{1}\", {2}}});\n", name, alternative.name,
                           use(alternative.formula));
    }
  }

  std::string use(const Tensor& tensor) {
    define(tensor);
    return fmt::format("{}[{}]", names_.at(tensor.operator->()), tensor.component());
  }

  const std::string& text() const { return text_; }

 private:
  std::string declare(const void* thing, std::string name) {
    std::ranges::replace(name, '.', '_');
    while (std::ranges::any_of(names_, [&](const auto& entry) { return entry.second == name; })) name += "x";
    return names_[thing] = name;
  }

  template <class Range>
  std::string exprs(const Range& range) {
    return list(range, [this](const Expr& each) { return expr(each); });
  }

  /// Names variables by their position in an array.
  template <class Range>
  void bind(const Range& variables, std::string_view array) {
    for (size_t i = 0; i < variables.size(); ++i) names_[variables[i].operator->()] = fmt::format("{}[{}]", array, i);
  }

  /// Its steps are defined inside its body.
  std::string scan(const Tensor& tensor, const std::string& shape) {
    const Formula& formula = tensor->formula;
    for (const Tensor& source : definitions_of(tensor.producers())) {
      if (source->step_of == nullptr) define(source);
    }
    names_[formula.scan->past.operator->()] = "own";
    bind(formula.axes, "at");
    const std::string outside = std::exchange(text_, ""), values = exprs(formula.values);
    return fmt::format(
        "scan_tuple(\"{}\", {{{}}}, {{{}}}, {}, [&](const std::vector<Tensor>& own, const std::vector<Expr>& at) {{\n"
        "{}  return std::vector<Expr>{{{}}};\n}}, {{.backwards = {}}})",
        tensor.name(), list(tensor->types, type_name), shape, formula.scan->axis, std::exchange(text_, outside), values,
        formula.scan->backwards);
  }

  /// Takes a scatter's tests out of its `where`, and returns its indices. The other axes become the reduction's.
  std::vector<Expr> take_indices(Formula& formula) {
    std::vector<Expr> indices(formula.axes.begin(), formula.axes.end());
    formula.where = Rewriter([&](const Expr& node) {
      const auto* read = is_op(node, Op::eq) ? as<Read>(node->args[0]) : nullptr;
      if (read == nullptr || !read->tensor->is_positions) return node;
      *std::ranges::find_if(indices, [&](const Expr& i) { return i.same_as(node->args[1]); }) = node->args[0]->args[0];
      return Expr(true);
    })(formula.where);
    for (size_t i = 0; i < indices.size(); ++i) {
      if (indices[i].same_as(formula.axes[i])) formula.reduce_axes.push_back(formula.axes[i]);
    }
    return indices;
  }

  std::string formula(const Tensor& tensor, const std::string& shape) {
    Formula formula = tensor->formula;
    if (!formula.is_scatter) bind(formula.axes, "at");
    const std::string indices = formula.is_scatter ? exprs(take_indices(formula)) : "";
    std::string body = exprs(formula.values);
    const std::string domain = fmt::format("{{{}}}, {}", exprs(formula.reduce_axes), expr(formula.where));
    if (!formula.combiner) {
      body = "{" + body + "}";
    } else if (formula.values.size() == 1 && formula.combiner->kind != Combiner::Kind::custom) {
      body = fmt::format("{{{}({}, {})}}", formula.combiner->name, body, domain);
    } else {
      const Combiner& combiner = *formula.combiner;
      bind(combiner.left, "a");
      bind(combiner.right, "b");
      body =
          fmt::format("reduce({{\"{}\", {{{}}}, [](auto a, auto b) {{ return Reducer::Tuple{{{}}}; }}}}, {{{}}}, {})",
                      combiner.name, exprs(combiner.identity), exprs(combiner.combined), body, domain);
    }
    if (formula.is_scatter)
      return fmt::format("scatter_tuple(\"{}\", {{{}}}, {{{}}}, {})", tensor.name(), shape, indices, body);
    return fmt::format(
        "compute_tuple(\"{}\", {{{}}}, [&](const std::vector<Expr>& at) -> std::vector<Expr> {{\n  return {};\n}})",
        tensor.name(), shape, body);
  }

  std::string variable(const Expr& node) {
    if (const auto known = names_.find(node.operator->()); known != names_.end()) return known->second;
    const Variable& payload = *as<Variable>(node);
    const std::string value =
        payload.extent.defined()
            ? fmt::format("reduce_axis(\"{}\", {})", payload.name, expr(payload.extent))
            : fmt::format("size_var(\"{}\", {{.least = {}, .typical = {}, .most = {}}})", payload.name,
                          payload.hints.least, payload.hints.typical, payload.hints.most);
    const std::string name = declare(node.operator->(), payload.name);
    text_ += fmt::format("const auto {} = {};\n", name, value);
    return name;
  }

  std::string operation(Op op, const Expr& node) {
    static const std::map<Op, std::string_view> symbols = {
        {Op::add, "+"},     {Op::sub, "-"},     {Op::mul, "*"},  {Op::div, "/"}, {Op::mod, "%"},     {Op::neg, "-"},
        {Op::eq, "=="},     {Op::ne, "!="},     {Op::lt, "<"},   {Op::le, "<="}, {Op::bit_and, "&"}, {Op::bit_or, "|"},
        {Op::bit_xor, "^"}, {Op::bit_not, "~"}, {Op::shl, "<<"}, {Op::shr, ">>"}};
    const auto symbol = symbols.find(op);
    if (op == Op::cast) return fmt::format("cast({}, {})", type_name(node.type()), exprs(node->args));
    if (symbol == symbols.end()) return fmt::format("{}({})", name_of(op), exprs(node->args));
    if (node->args.size() == 1) return fmt::format("({}{})", symbol->second, exprs(node->args));
    return fmt::format("({} {} {})", expr(node->args[0]), symbol->second, expr(node->args[1]));
  }

  std::string expr(const Expr& node) {
    if (is_constant(node)) {
      const auto* real = as<Real>(node);
      const std::string number =
          real != nullptr ? real_literal(real->value) : integer_literal(as<Integer>(node)->value);
      return node.type() == i64 ? "Expr(" + number + ")" : fmt::format("cast({}, {})", type_name(node.type()), number);
    }
    if (const auto* read = as<Read>(node)) return fmt::format("{}({})", use(read->tensor), exprs(node->args));
    if (const auto* payload = as<Operation>(node)) return operation(payload->op, node);
    const auto* affine = as<Affine>(node);
    if (affine == nullptr) return variable(node);
    std::string text = integer_literal(affine->constant);
    for (size_t i = 0; i < node->args.size(); ++i)
      text += fmt::format(" + {} * {}", affine->coefficients[i], expr(node->args[i]));
    return "(" + text + ")";
  }

  std::map<const void*, std::string> names_;
  std::string text_;
};

}  // namespace

std::string to_cpp(const Program& program) {
  Printer printer;
  const auto use = [&](const Tensor& tensor) { return printer.use(tensor); };
  const std::string inputs = list(program.inputs, use);
  const std::string outputs = list(program.outputs, use);
  return printer.text() +
         fmt::format(
             "const std::vector<Tensor> outputs = {{{}}};\nconst std::vector<Tensor> inputs = {{{}}};\n"
             "const std::vector<Buffer> buffers = {{{}}};\n",
             outputs, inputs, list(program.buffers, buffer_literal));
}

}  // namespace weft::fuzz
