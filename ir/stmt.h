#pragma once

#include <weft/ir/node.h>
#include <weft/runtime/buffer.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace weft {

/// A flat array that statements load from and store to.
struct Storage {
  enum class Scope : uint8_t {
    argument,   ///< a caller's buffer
    table,      ///< constants of the formula
    packed,     ///< filled when parameters are bound
    scratch,    ///< passes between the root stages of one call
    local,      ///< lives inside an `Allocate`
    registers,  ///< a local that one thread uses, at positions that are constant once loops are unrolled
    shared,     ///< a local that the threads of a GPU's block use together
  };

  std::string name;
  DType type;
  Expr size;  ///< elements, in terms of size variables
  Scope scope;
  std::optional<Buffer> table = {};
  int stage = -1;             ///< whose elements it holds
  bool is_pinned = false;     ///< a step has asked for a GPU's shared memory or registers, so no slower memory will do
  bool is_contended = false;  ///< a GPU's threads write it while others read, so a read under a failed test may race
};

using StoragePtr = std::shared_ptr<const Storage>;

Expr make_load(StoragePtr storage, Expr position, Expr mask = true, int lanes = 1);

enum class LoopKind : uint8_t { serial, unrolled, vectorized, parallel, blocks, threads };

/// Whether the units of a GPU run the iterations.
inline bool is_bound(LoopKind kind) { return kind == LoopKind::blocks || kind == LoopKind::threads; }

struct StmtNode;

/// An immutable statement. Null does nothing.
using Stmt = std::shared_ptr<const StmtNode>;

/// Runs `variable` over [begin, end), which lies within its extent.
struct For {
  Axis variable;
  Expr begin;
  Expr end;
  LoopKind kind;
  Stmt body;
};

/// A `loose` condition guards stores to private padding: in a vector, the lanes that fail it may store anything.
struct If {
  Expr condition;
  Stmt then;
  Stmt otherwise = {};
  bool loose = false;
};

/// Evaluates all `values`, then writes each to where its target, an `Access` or a `Load`, would read.
struct Store {
  std::vector<Expr> targets;
  std::vector<Expr> values;
};

struct Block {
  std::vector<Stmt> statements;
};

struct Allocate {
  StoragePtr storage;
  Stmt body;
};

/// Asks the cache for what `target` would read. The position may be out of range.
struct Prefetch {
  Expr target;
};

/// The threads of a block wait for each other, and then see what the others have stored.
struct Barrier {};

/// In a group of `lanes` neighbouring threads, each stores to `target` the `value` of the one whose number differs from
/// its own in the bit `distance`.
struct Exchange {
  Expr target;
  Expr value;
  int distance;
  int lanes;
};

struct StmtNode {
  std::variant<For, If, Store, Block, Allocate, Prefetch, Barrier, Exchange> kind;
};

template <class Kind>
const Kind* as(const Stmt& stmt) {
  return stmt ? std::get_if<Kind>(&stmt->kind) : nullptr;
}

// These drop what does nothing, and flatten nested blocks.
Stmt make_stmt(For loop);
Stmt make_stmt(If branch);
Stmt make_stmt(Store store);
Stmt make_stmt(const Block& block);
Stmt make_stmt(Allocate allocate);
Stmt make_stmt(Prefetch prefetch);
Stmt make_stmt(Barrier barrier);
Stmt make_stmt(Exchange exchange);

using StmtRule = std::function<Stmt(const Stmt&)>;
using ExprRule = std::function<Expr(const Expr&)>;

/// Rebuilds a statement from its own statements and expressions, rewritten. An empty rule keeps them.
Stmt map_children(const Stmt& stmt, const StmtRule& on_stmt, const ExprRule& on_expr = {});

/// Visits a statement's own statements and expressions.
void for_each_child(const Stmt& stmt, const std::function<void(const Stmt&)>& on_stmt,
                    const std::function<void(const Expr&)>& on_expr = {});

/// Rewrites every expression, at any depth.
Stmt map_exprs(const Stmt& stmt, const ExprRule& rule);

/// Visits every expression, at any depth.
void for_each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& visitor);

}  // namespace weft
