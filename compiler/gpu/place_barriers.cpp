// Outside its loops over threads, a block has one flow of control, so all its threads reach a barrier there or none
// does.

#include <weft/compiler/gpu/passes.h>
#include <weft/ir/traverse.h>

#include <algorithm>
#include <set>

namespace weft::gpu {
namespace {

/// The memory that threads have in common, and have touched since the last barrier.
struct Touched {
  std::set<const Storage*> used, written;

  void add(const Touched& other) {
    used.insert(other.used.begin(), other.used.end());
    written.insert(other.written.begin(), other.written.end());
  }

  void add_loads(const Expr& expr) {
    for (const Expr& load : expr->reads ? collect<Load>(expr) : std::vector<Expr>{}) {
      if (!is_private(*as<Load>(load)->storage)) used.insert(as<Load>(load)->storage.get());
    }
  }

  bool overwrites(const Touched& other) const {
    return std::ranges::any_of(written, [&](const Storage* storage) { return other.used.contains(storage); });
  }

  bool operator==(const Touched&) const = default;
};

void add_all(const Stmt& stmt, Touched& touched) {
  for_each_child(
      stmt, [&](const Stmt& child) { add_all(child, touched); }, [&](const Expr& expr) { touched.add_loads(expr); });
  if (as<Store>(stmt) == nullptr) return;
  for (const Expr& target : as<Store>(stmt)->targets) {
    if (!is_private(*as<Load>(target)->storage)) touched.written.insert(as<Load>(target)->storage.get());
  }
}

Stmt place(const Stmt& stmt, Touched& pending);

/// An iteration may follow what came before the loop, or another iteration.
Stmt place_in_loop(For loop, Touched& pending) {
  for (Touched before;;) {
    Touched after = before = pending;
    const Stmt body = place(loop.body, after);
    pending.add(after);
    if (pending != before && loop.kind != LoopKind::blocks) continue;
    loop.body = body;
    return make_stmt(std::move(loop));
  }
}

Stmt place(const Stmt& stmt, Touched& pending) {
  const bool is_whole = is_thread_loop(stmt) || !contains(stmt, is_thread_loop);
  Touched own;
  if (is_whole) add_all(stmt, own);
  if (!is_whole) for_each_child(stmt, {}, [&](const Expr& expr) { own.add_loads(expr); });
  Stmt barrier, result = stmt;
  if (own.overwrites(pending) || pending.overwrites(own)) {
    barrier = make_stmt(Barrier{});
    pending = {};
  }
  pending.add(own);
  if (!is_whole && as<For>(stmt) != nullptr) {
    result = place_in_loop(*as<For>(stmt), pending);
  } else if (!is_whole && as<If>(stmt) != nullptr) {
    If branch = *as<If>(stmt);
    Touched other = pending;
    branch.then = place(branch.then, pending);
    branch.otherwise = place(branch.otherwise, other);
    pending.add(other);
    result = make_stmt(std::move(branch));
  } else if (!is_whole) {
    result = map_children(stmt, [&](const Stmt& child) { return place(child, pending); });
  }
  return make_stmt(Block{{barrier, result}});
}

}  // namespace

Stmt place_barriers(const Stmt& stmt) {
  Touched pending;
  return place(stmt, pending);
}

}  // namespace weft::gpu
