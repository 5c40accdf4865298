#include <weft/ir/linear.h>
#include <weft/ir/print.h>
#include <weft/ir/traverse.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ostream>

namespace weft {
namespace {

// As in C++; 0 is an operation that prints as a call.
constexpr int sum_level = 9, product_level = 10, unary_level = 11;

int precedence(Op op, DType type) {
  switch (op) {
      // clang-format off
    case Op::neg: case Op::bit_not: return unary_level;
    case Op::mul: case Op::div: case Op::mod: return product_level;
    case Op::add: case Op::sub: return sum_level;
    case Op::shl: case Op::shr: return 8;
    case Op::lt: case Op::le: return 7;
    case Op::eq: case Op::ne: return 6;
    case Op::bit_and: return type == boolean ? 2 : 5;
    case Op::bit_xor: return 4;
    case Op::bit_or: return type == boolean ? 1 : 3;
    default: return 0;
      // clang-format on
  }
}

std::string bracket(const std::string& text, bool needed) { return needed ? "(" + text + ")" : text; }

std::string constant_text(const Expr& expr) {
  std::string digits;
  if (const auto* real = as<Real>(expr)) {
    digits = expr->type == f64 ? fmt::format("{}", real->value) : fmt::format("{}", static_cast<float>(real->value));
    if (digits.find_first_of(".en") == std::string::npos) digits += ".0";
    if (expr->type == f32 && digits.find('n') == std::string::npos) return digits + "f";
  } else {
    const int64_t value = *expr.as_integer();
    if (expr->type == boolean) return value != 0 ? "true" : "false";
    digits = expr->type == u64 ? std::to_string(static_cast<uint64_t>(value)) : std::to_string(value);
  }
  return expr->type == i64 || expr->type == f64 ? digits : fmt::format("{}({})", name_of(expr->type), digits);
}

std::string_view prefix(LoopKind kind) {
  constexpr std::array names = {"", "unrolled ", "vectorized ", "parallel ", "blocks ", "threads "};
  return names[static_cast<size_t>(kind)];
}

}  // namespace

const std::string& Printer::label(const void* identity, const std::string& name) {
  const auto [entry, added] = labels_.try_emplace(identity);
  if (added && anonymous_) entry->second = fmt::format("v{}", labels_.size());
  if (added && !anonymous_) entry->second = ++uses_[name] == 1 ? name : fmt::format("{}#{}", name, uses_[name]);
  return entry->second;
}

std::string Printer::print(const Expr& expr) {
  if (expr->tree_size <= 200) return text(expr);
  std::unordered_map<const Node*, int> readers;
  visit(expr, [&](const Expr& node) {
    for (const Expr& arg : node->args) ++readers[arg.operator->()];
  });
  std::string bindings;
  visit(expr, [&](const Expr& node) {
    if (readers[node.operator->()] < 2 || node->tree_size < 8) return;
    const std::string name = fmt::format("${}", shared_.size() + 1);
    bindings += fmt::format("let {} = {} in ", name, text(node));
    shared_.emplace(node.operator->(), name);
  });
  bindings += text(expr);
  shared_.clear();
  return bindings;
}

std::string Printer::list(const std::vector<Expr>& exprs) {
  std::string result;
  for (const Expr& expr : exprs) result += (result.empty() ? "" : ", ") + print(expr);
  return result;
}

std::string Printer::text(const Expr& expr, int context) {
  if (const auto name = shared_.find(expr.operator->()); name != shared_.end()) return name->second;
  if (is_constant(expr)) return constant_text(expr);
  if (const auto* variable = as<Variable>(expr)) return label(variable, variable->name);
  if (as<Affine>(expr) != nullptr) return sum(expr, context);
  if (as<Load>(expr) != nullptr) return load(expr);
  if (const auto* lanes = as<Lanes>(expr)) return fmt::format("<{}>", fmt::join(lanes->values, " "));
  const auto* payload = as<Operation>(expr);
  if (payload != nullptr && precedence(payload->op, expr->type) != 0) return operation(expr, context);

  std::string args;
  for (const Expr& arg : expr->args) args += (args.empty() ? "" : ", ") + text(arg);
  if (const auto* read = as<Read>(expr)) {
    const Tensor& tensor = read->tensor;
    const std::string component = tensor->types.size() > 1 ? fmt::format(".{}", tensor.component()) : "";
    return fmt::format("{}{}[{}]", label(tensor.operator->(), tensor.name()), component, args);
  }
  if (const auto* reduce = as<Reduce>(expr)) return fmt::format("{}({})", reduce->reduction->combiner->name, args);
  if (const auto* access = as<Access>(expr))
    return fmt::format("stage{}.{}[{}]", access->stage, access->component, args);
  if (const auto* failure = as<Failure>(expr)) return fmt::format("fail(\"{}\", {})", failure->message, args);
  if (const auto* shuffle = as<Shuffle>(expr))
    return fmt::format("shuffle({}; {})", args, fmt::join(shuffle->picks, " "));
  if (payload->op == Op::reinterpret) return fmt::format("reinterpret<{}>({})", name_of(expr->type), args);
  return fmt::format("{}({})", payload->op == Op::cast ? name_of(expr->type) : name_of(payload->op), args);
}

std::string Printer::operation(const Expr& expr, int context) {
  const Op op = as<Operation>(expr)->op;
  const int level = precedence(op, expr->type);
  std::string symbol(name_of(op));
  if (expr->type == boolean && op == Op::bit_not) symbol = "!";
  if (level <= 2) symbol += symbol;
  if (level == unary_level) return bracket(symbol + text(expr->args[0], level + 1), context > level);
  if (nonnegative_sum(expr) && as<Affine>(expr->args[1]) != nullptr) return bracket(inequality(expr), context > level);
  const std::string left = text(expr->args[0], level);
  return bracket(fmt::format("{} {} {}", left, symbol, text(expr->args[1], level + 1)), context > level);
}

/// 0 <= 9 - i reads better as i < 10.
std::string Printer::inequality(const Expr& expr) {
  auto [negative, rest] = nonnegative_sum(expr)->partition([](const auto& term) { return term.coefficient < 0; });
  if (negative.terms.empty()) {
    const int64_t bound = -std::exchange(rest.constant, 0);
    return fmt::format("{} >= {}", text(rest.expr(), sum_level), bound);
  }
  const std::string left = text(negative.times(-1).expr(), sum_level);
  return fmt::format("{} < {}", left, text(rest.add(1).expr(), sum_level));
}

std::string Printer::sum(const Expr& expr, int context) {
  const Linear linear = Linear::of(expr);
  std::string result;
  const auto append = [&](int64_t coefficient, const std::string& atom) {
    std::string digits = std::to_string(coefficient);
    if (coefficient < 0) digits.erase(0, 1);
    result += coefficient < 0 ? (result.empty() ? "-" : " - ") : (result.empty() ? "" : " + ");
    result += atom.empty() ? digits : digits == "1" ? atom : atom + " * " + digits;
  };
  for (const auto& term : linear.terms) {
    append(term.coefficient, text(term.atom, term.coefficient == 1 ? product_level : unary_level));
  }
  if (linear.constant != 0) append(linear.constant, "");
  return bracket(result, context > sum_level);
}

std::string Printer::load(const Expr& expr) {
  const Storage& storage = *as<Load>(expr)->storage;
  std::string result = label(&storage, storage.name) + "[";
  result += text(expr->args[0]);
  if (expr->lanes > expr->args[0]->lanes) result += fmt::format(" :+ {}", expr->lanes);
  if (!is_true(expr->args[1])) result += " if " + text(expr->args[1]);
  return result + "]";
}

std::string Printer::print(const Stmt& stmt, int indent) {
  const std::string margin(2 * static_cast<size_t>(indent), ' ');
  std::string result;
  if (const auto* loop = as<For>(stmt)) {
    result = fmt::format("{}{}for {} in ", margin, prefix(loop->kind), text(loop->variable));
    result += print(loop->begin) + "..";
    result += print(loop->end) + ":\n";
    result += print(loop->body, indent + 1);
  } else if (const auto* branch = as<If>(stmt)) {
    result = fmt::format("{}if {}:\n", margin, print(branch->condition));
    result += print(branch->then, indent + 1);
    if (branch->otherwise) result += margin + "else:\n" + print(branch->otherwise, indent + 1);
  } else if (const auto* store = as<Store>(stmt)) {
    result = margin + list(store->targets) + " = ";
    result += list(store->values) + "\n";
  } else if (const auto* block = as<Block>(stmt)) {
    for (const Stmt& statement : block->statements) result += print(statement, indent);
  } else if (const auto* allocate = as<Allocate>(stmt)) {
    const Storage& storage = *allocate->storage;
    result = fmt::format("{}allocate {}: {}", margin, label(&storage, storage.name), name_of(storage.type));
    result += "[" + print(storage.size) + "]";
    if (storage.scope == Storage::Scope::shared) result += " for the block";
    result += storage.is_pinned ? ", pinned\n" : "\n";
    result += print(allocate->body, indent);
  } else if (const auto* prefetch = as<Prefetch>(stmt)) {
    result = fmt::format("{}prefetch {}\n", margin, print(prefetch->target));
  } else if (const auto* exchange = as<Exchange>(stmt)) {
    result = margin + print(exchange->target);
    result += fmt::format(" = {} of lane ^ {} of {}\n", print(exchange->value), exchange->distance, exchange->lanes);
  } else if (as<Barrier>(stmt) != nullptr) {
    result = margin + "barrier\n";
  }
  return result;
}

std::string Printer::reduction(const Combiner& combiner, const std::vector<Axis>& axes, const std::vector<Expr>& term,
                               const Expr& where) {
  std::string ranges;
  for (const Axis& axis : axes)
    ranges += fmt::format("{}{} < {}", ranges.empty() ? " for " : ", ", text(axis), text(axis.extent()));
  return fmt::format("{}({}{}{})", combiner.name, list(term), ranges, is_true(where) ? "" : " where " + print(where));
}

std::string Printer::print(const Definition& definition) {
  std::vector<std::string_view> types;
  for (const DType type : definition.types) types.push_back(name_of(type));
  const auto& scan = definition.formula.scan;
  const std::string name = label(scan ? scan->past.operator->() : &definition, definition.name);
  if (scan) labels_[&definition] = name;
  if (definition.kind == Definition::Kind::past) return "";
  if (definition.kind != Definition::Kind::computed) {
    constexpr std::array kinds = {"placeholder", "parameter", "constant"};
    return fmt::format("{} {}: {}[{}]\n", kinds[static_cast<size_t>(definition.kind)], name, types[0],
                       list(definition.shape));
  }
  // Axes belong to their stage, so another stage may use their names again.
  const Formula& formula = definition.formula;
  const std::string axes = list({formula.axes.begin(), formula.axes.end()});
  std::string result = fmt::format("{}[{}]: {}[{}] = ", name, axes, fmt::join(types, ", "), list(definition.shape));
  result += formula.combiner ? reduction(*formula.combiner, formula.reduce_axes, formula.values, formula.where)
                             : list(formula.values);
  if (scan)
    result += fmt::format(", a scan {}along {}", scan->backwards ? "backwards " : "", text(formula.axes[scan->axis]));
  for (const auto* own : {&formula.axes, &formula.reduce_axes}) {
    for (const Axis& axis : *own) {
      labels_.erase(as<Variable>(axis));
      --uses_[axis.name()];
    }
  }
  for (const Alternative& alternative : definition.alternatives) {
    result += fmt::format("\n  alternative {}{}", alternative.name, alternative.error_bound > 0 ? " (inexact)" : "");
  }
  return result + "\n";
}

std::string brief(const Expr& expr) {
  constexpr size_t length = 160;
  const std::string text = expr.defined() && expr->tree_size > 1000 ? "a large expression" : to_string(expr);
  return text.size() > length ? text.substr(0, length) + "..." : text;
}

std::string describe(const Shape& shape) {
  std::vector<std::string> extents;
  for (const Expr& extent : shape) extents.push_back(brief(extent));
  return fmt::format("[{}]", fmt::join(extents, ", "));
}

std::string to_string(const Expr& expr) { return expr.defined() ? Printer().print(expr) : "(undefined)"; }

std::ostream& operator<<(std::ostream& out, const Expr& expr) { return out << to_string(expr); }

std::string to_string(const std::vector<Tensor>& tensors) {
  Printer printer;
  std::string result;
  for (const Tensor& tensor : definitions_of(tensors)) result += printer.print(*tensor.operator->());
  return result;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) { return out << to_string(std::vector{tensor}); }

}  // namespace weft
