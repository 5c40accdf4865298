#pragma once

#include <weft/ir/expr.h>
#include <weft/ir/interval.h>
#include <weft/ir/tensor.h>

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace weft {

/// `a > b` is stored as `b < a`; `&&`, `||` and `!` are the bit operations on booleans.
enum class Op : uint8_t {
  // clang-format off
  add, sub, mul, div, mod, min, max, neg, abs,
  eq, ne, lt, le,
  bit_and, bit_or, bit_xor, bit_not, shl, shr,
  select, cast, reinterpret,
  fma, mul_add,  // mul_add is a·b + c, fused where the target can: for sums, polynomials and alternatives
  sqrt, floor, ceil, round, trunc,
  exp, log, tanh, erf, sigmoid, pow, sin, cos,
  pack, dot,  // only schedules make these: see ir/words.h
  // clang-format on
};

std::string_view name_of(Op op);

// ---- Nodes of definitions ----

/// A boolean or integer, sign- or zero-extended. A `literal` is a C++ number that may still take another type.
struct Integer {
  int64_t value;
  bool literal = false;
};

/// A float, already rounded to its type.
struct Real {
  double value;
  bool literal = false;
};

struct Variable {
  /// `time` is the axis of a scan, whose positions are computed in order.
  enum class Role : uint8_t { spatial, reduction, size, operand, time };

  std::string name;
  uint64_t id;  ///< grows with the time of creation
  Role role;
  Expr extent;           ///< of an axis
  SizeHints hints = {};  ///< of a size
};

/// Arguments: the operands.
struct Operation {
  Op op;
};

/// Arguments: the indices. Unless `proved`, they are checked when the kernel runs.
struct Read {
  Tensor tensor;
  bool proved = false;
};

struct Reduction;

/// One component of a reduction, until `compute` has given it a stage. Arguments: the term's components, then `where`.
struct Reduce {
  std::shared_ptr<const Reduction> reduction;
  int component;
};

// ---- Nodes that only schedules and lowering make ----

/// The canonical form of int64 sums: Σ coefficients[i]·arguments[i] + constant, the arguments in `precedes` order.
struct Affine {
  std::vector<int64_t> coefficients;
  int64_t constant;
};

/// An element of a stage of a schedule, known to be in range. Arguments: the indices.
struct Access {
  int stage;
  int component;
};

/// Makes the call fail with `message`, and yields 0. Arguments: the index to report, and a mask of the lanes that fail.
struct Failure {
  std::string message;
};

struct Storage;

/// Arguments: an element's position and a mask. With a scalar position, the lanes are consecutive elements. Lanes that
/// are masked off touch no memory and hold 0. A scalar mask stands for all lanes.
struct Load {
  std::shared_ptr<const Storage> storage;
};

/// A vector of boolean or integer constants.
struct Lanes {
  std::vector<int64_t> values;
};

/// Picks lanes from its arguments laid end to end, which are equally wide; -1 picks anything.
struct Shuffle {
  std::vector<int> picks;
};

using NodeKind =
    std::variant<Integer, Real, Variable, Operation, Read, Reduce, Affine, Access, Failure, Load, Lanes, Shuffle>;

struct Node {
  NodeKind kind;
  std::vector<Expr> args;
  DType type;
  int lanes;

  // Summaries of the whole subgraph, so that passes can skip it.
  uint64_t hash;       ///< equal for equal structure
  uint64_t variables;  ///< bit (id % 64) of every variable
  uint64_t newest;     ///< the greatest id of any variable
  Interval range;      ///< of an integer or boolean, wherever its axes are within their extents
  int32_t depth;
  int32_t tree_size;  ///< nodes if nothing were shared, saturating
  bool reads;         ///< has a Read, Reduce, Access, Load or Failure

  Node(NodeKind kind, std::vector<Expr> args, DType type, int lanes);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();
};

/// The node's payload if it is a `Kind`, or null.
template <class Kind>
const Kind* as(const Expr& expr) {
  return std::get_if<Kind>(&expr->kind);
}

inline bool is_op(const Expr& expr, Op op) {
  const auto* operation = as<Operation>(expr);
  return operation != nullptr && operation->op == op;
}

inline bool is_constant(const Expr& expr) { return as<Integer>(expr) != nullptr || as<Real>(expr) != nullptr; }
inline bool is_true(const Expr& expr) { return expr->type == boolean && expr.as_integer() == 1; }
inline bool is_false(const Expr& expr) { return expr->type == boolean && expr.as_integer() == 0; }

// These build nodes as told, with no checks of types and no folding.
Expr make_node(NodeKind kind, std::vector<Expr> args, DType type, int lanes = 1);
Expr make_op(Op op, DType type, std::vector<Expr> args);  ///< as wide as its widest argument
Expr make_integer(DType type, int64_t value);             ///< wrapped to the type
Expr make_real(DType type, double value);                 ///< rounded to the type
Expr make_zero(DType type);
Expr make_variable(std::string name, Variable::Role role, DType type, Expr extent = {}, SizeHints hints = {});
Axis make_axis(std::string name, Variable::Role role, Expr extent);

/// `expr` with other arguments; `expr` itself if they are the same nodes.
Expr with_args(const Expr& expr, std::vector<Expr> args);

/// a·b + c, with the checks and conversions of `fma`.
Expr mul_add(const Expr& a, const Expr& b, const Expr& c);

/// `value` as a `type`, if it has that type or is a literal that can take it; otherwise an error that names `what`.
Expr coerce(const Expr& value, DType type, std::string_view what);

/// Structural equality. Variables, tensors and storage compare by identity.
bool equal(const Expr& a, const Expr& b);

/// A strict order on structure that puts expressions of older variables first.
bool precedes(const Expr& a, const Expr& b);

}  // namespace weft
