#include <weft/ir/definition.h>
#include <weft/ir/node.h>
#include <weft/ir/stmt.h>
#include <weft/runtime/rounding.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <compare>
#include <set>

namespace weft {
namespace {

uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 29);
}

template <class T>
uint64_t mix_all(uint64_t hash, const std::vector<T>& values) {
  for (const T value : values) hash = mix(hash, static_cast<uint64_t>(value));
  return hash;
}

uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// What tells payloads of one kind apart, as a tuple that orders and hashes.
auto key(const Integer& kind) { return std::tuple(kind.value); }
auto key(const Real& kind) { return std::tuple(std::bit_cast<uint64_t>(kind.value)); }
auto key(const Variable& kind) { return std::tuple(kind.id); }
auto key(const Operation& kind) { return std::tuple(static_cast<int>(kind.op)); }
auto key(const Read& kind) {
  return std::tuple(address(kind.tensor.operator->()), kind.tensor.component(), kind.proved);
}
auto key(const Reduce& kind) { return std::tuple(address(kind.reduction.get()), kind.component); }
auto key(const Affine& kind) { return std::tie(kind.coefficients, kind.constant); }
auto key(const Access& kind) { return std::tuple(kind.stage, kind.component); }
auto key(const Failure& kind) { return std::tie(kind.message); }
auto key(const Load& kind) { return std::tuple(address(kind.storage.get())); }
auto key(const Lanes& kind) { return std::tie(kind.values); }
auto key(const Shuffle& kind) { return std::tie(kind.picks); }

template <class T>
uint64_t mix_part(uint64_t hash, const T& part) {
  if constexpr (std::is_integral_v<T>) {
    return mix(hash, static_cast<uint64_t>(part));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return mix(hash, std::hash<std::string>()(part));
  } else {
    return mix_all(hash, part);
  }
}

uint64_t payload_hash(const NodeKind& kind) {
  uint64_t hash = mix(1, kind.index() + 2);
  const auto add = [&](const auto&... parts) { ((hash = mix_part(hash, parts)), ...); };
  std::visit([&](const auto& payload) { std::apply(add, key(payload)); }, kind);
  return hash;
}

/// Pairs of large nodes already found equal, without which two equal graphs would be compared as trees.
using EqualPairs = std::set<std::pair<const Node*, const Node*>>;

std::strong_ordering compare(const Expr& a, const Expr& b, EqualPairs& known) {
  if (a.same_as(b)) return std::strong_ordering::equal;
  const auto head = [](const Expr& e) {
    return std::tuple(e->newest, e->kind.index(), e->type, e->lanes, e->args.size());
  };
  if (const auto order = head(a) <=> head(b); order != 0) return order;
  const auto by_payload = [&]<class Kind>(const Kind& payload) -> std::strong_ordering {
    return key(payload) <=> key(std::get<Kind>(b->kind));
  };
  if (const auto order = std::visit(by_payload, a->kind); order != 0) return order;

  const bool large = a->tree_size > 64;
  const std::pair pair(a.operator->(), b.operator->());
  if (large && known.contains(pair)) return std::strong_ordering::equal;
  for (size_t i = 0; i < a->args.size(); ++i) {
    if (const auto order = compare(a->args[i], b->args[i], known); order != 0) return order;
  }
  if (large) known.insert(pair);
  return std::strong_ordering::equal;
}

}  // namespace

Node::Node(NodeKind node_kind, std::vector<Expr> arguments, DType node_type, int node_lanes)
    : kind(std::move(node_kind)),
      args(std::move(arguments)),
      type(node_type),
      lanes(node_lanes),
      hash(mix(payload_hash(kind), static_cast<uint64_t>(type) + 16 * static_cast<uint64_t>(lanes))),
      variables(0),
      newest(0),
      depth(1),
      tree_size(1),
      reads(std::holds_alternative<Read>(kind) || std::holds_alternative<Reduce>(kind) ||
            std::holds_alternative<Access>(kind) || std::holds_alternative<Load>(kind) ||
            std::holds_alternative<Failure>(kind)) {
  if (const auto* variable = std::get_if<Variable>(&kind)) {
    newest = variable->id;
    variables = uint64_t{1} << (variable->id % 64);
  }
  for (const Expr& arg : args) {
    hash = mix(hash, arg->hash);
    variables |= arg->variables;
    newest = std::max(newest, arg->newest);
    depth = std::max(depth, arg->depth + 1);
    tree_size = std::min(tree_size + arg->tree_size, 1 << 29);
    reads = reads || arg->reads;
  }
  range = range_from_arguments(*this, [](const Expr& arg) { return arg->range; });
}

// A long chain of stages would otherwise be freed by a recursion as deep as the chain.
Node::~Node() {
  using Parts = std::pair<NodeKind, std::vector<Expr>>;
  struct Release {
    int nesting = 0;
    std::vector<Parts> deferred;
  };
  thread_local Release* release = nullptr;

  if (args.empty() && !reads) return;
  if (release != nullptr && release->nesting > 64) {
    release->deferred.emplace_back(std::move(kind), std::move(args));
    return;
  }
  Release outermost;
  if (release == nullptr) release = &outermost;
  ++release->nesting;
  args.clear();
  kind = Integer{0};
  --release->nesting;
  if (release != &outermost) return;
  while (!outermost.deferred.empty()) {
    const Parts parts = std::move(outermost.deferred.back());
    outermost.deferred.pop_back();
  }
  release = nullptr;
}

Expr make_node(NodeKind kind, std::vector<Expr> args, DType type, int lanes) {
  return Expr(std::make_shared<const Node>(std::move(kind), std::move(args), type, lanes));
}

Expr make_op(Op op, DType type, std::vector<Expr> args) {
  int lanes = 1;
  for (const Expr& arg : args) lanes = std::max(lanes, arg->lanes);
  // A vector of parts may be seen as one of fewer words.
  if (op == Op::reinterpret) lanes = lanes * byte_size(args[0]->type) / byte_size(type);
  return make_node(Operation{op}, std::move(args), type, lanes);
}

Expr make_integer(DType type, int64_t value) { return make_node(Integer{wrap_to(type, value)}, {}, type); }

Expr make_real(DType type, double value) { return make_node(Real{round_to(type, value)}, {}, type); }

Expr make_zero(DType type) { return is_float(type) ? make_real(type, 0) : make_integer(type, 0); }

Expr make_variable(std::string name, Variable::Role role, DType type, Expr extent, SizeHints hints) {
  static std::atomic<uint64_t> count = 0;
  return make_node(Variable{std::move(name), ++count, role, std::move(extent), hints}, {}, type);
}

Axis make_axis(std::string name, Variable::Role role, Expr extent) {
  return Axis(make_variable(std::move(name), role, i64, std::move(extent)));
}

Expr with_args(const Expr& expr, std::vector<Expr> args) {
  if (std::ranges::equal(args, expr->args, [](const Expr& a, const Expr& b) { return a.same_as(b); })) return expr;
  if (const auto* operation = as<Operation>(expr)) return make_op(operation->op, expr->type, std::move(args));
  return make_node(expr->kind, std::move(args), expr->type, expr->lanes);
}

bool equal(const Expr& a, const Expr& b) {
  if (a.same_as(b)) return true;
  if (a->hash != b->hash) return false;
  EqualPairs known;
  return compare(a, b, known) == 0;
}

bool precedes(const Expr& a, const Expr& b) {
  EqualPairs known;
  return compare(a, b, known) < 0;
}

}  // namespace weft
