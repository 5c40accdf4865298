#include <weft/compiler/gpu/passes.h>
#include <weft/compiler/passes.h>
#include <weft/ir/print.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/gpu/device.h>

#include <algorithm>

namespace weft::gpu {
namespace {

/// The size of a block that only fills memory together.
constexpr int64_t usual_threads = 256;
constexpr int64_t most_unrolled_rounds = 16;

/// Adjacent loops of one kind, and their body with the guards that stood among them.
struct Run {
  std::vector<Axis> variables;
  Stmt body;

  Run(const Stmt& stmt, LoopKind kind) : body(peel(stmt, kind)) {}

  Expr count() const {
    Shape extents;
    for (const Axis& variable : variables) extents.push_back(simplify(max(bounded_extent(variable.extent()), 0)));
    return bounded_extent(element_count(extents));
  }

  /// For the iteration with this row-major number.
  Stmt at(Expr number) const {
    ExprMap<Expr> digits;
    for (size_t i = variables.size(); i-- > 1;) {
      digits[variables[i]] = simplify(number % variables[i].extent());
      number = simplify(number / variables[i].extent());
    }
    if (!variables.empty()) {
      const Expr& extent = variables[0].extent();
      // A quotient by a size variable would seem as great as its dividend.
      digits[variables[0]] = number->range.high < extent->range.high ? number : simplify(number % extent);
    }
    Rewriter replace([&](const Expr& node) {
      return as<Variable>(node) != nullptr && digits.contains(node) ? digits.at(node) : node;
    });
    return map_exprs(body, std::ref(replace));
  }

 private:
  Stmt peel(const Stmt& stmt, LoopKind kind) {
    if (const auto* loop = as<For>(stmt); loop != nullptr && loop->kind == kind) {
      variables.push_back(loop->variable);
      return peel(loop->body, kind);
    }
    const auto* branch = as<If>(stmt);
    if (branch == nullptr || branch->otherwise) return stmt;
    return make_stmt(If{branch->condition, peel(branch->then, kind)});
  }
};

bool stores_to(const Stmt& body, const std::function<bool(const Storage&)>& test) {
  return contains(body, [&](const Stmt& stmt) {
    return as<Store>(stmt) != nullptr && test(*as<Load>(as<Store>(stmt)->targets[0])->storage);
  });
}

/// The root stage and the reductions decide it. Other stages take as many rounds as they need.
int64_t block_size(const Function& function) {
  int64_t needed = 0, wanted = 1, lanes = 1;
  contains(function.body, [&](const Stmt& stmt) {
    if (as<Exchange>(stmt) != nullptr) lanes = std::max<int64_t>(lanes, as<Exchange>(stmt)->lanes);
    if (!is_thread_loop(stmt)) return false;
    const Expr count = Run(stmt, LoopKind::threads).count();
    const bool fits = count.as_integer().value_or(INT64_MAX) <= most_threads;
    const bool is_root = stores_to(
        stmt, [](const Storage& storage) { return !is_private(storage) && storage.scope != Storage::Scope::shared; });
    if (is_root && !fits) {
      fail<ScheduleError>(
          "stage '{}' binds {} iterations to threads, but a block has a constant number, at most {}. Split the loop, "
          "and bind its inner part.",
          function.name, brief(count), most_threads);
    }
    const auto is_accumulator = [](const Storage& storage) { return storage.scope == Storage::Scope::registers; };
    if (fits && (is_root || stores_to(stmt, is_accumulator))) needed = std::max(needed, *count.as_integer());
    wanted = std::max(wanted, std::min(count->range.high, usual_threads));
    return false;
  });
  return ((needed > 0 ? needed : wanted) + lanes - 1) / lanes * lanes;
}

Stmt share_among(const Stmt& stmt, const Axis& thread) {
  const int64_t threads = *thread.extent().as_integer();
  if (!is_thread_loop(stmt)) {
    const auto is_for_all = [](const Stmt& part) { return is_thread_loop(part) || as<Barrier>(part) != nullptr; };
    if (!contains(stmt, is_for_all)) return make_stmt(If{thread == 0, stmt});
    return map_children(stmt, [&](const Stmt& child) { return share_among(child, thread); });
  }
  const Run run(stmt, LoopKind::threads);
  const Expr count = run.count(), rounds = simplify((count + (threads - 1)) / threads);
  const Axis round = make_axis("round", Variable::Role::spatial, rounds);
  const Expr number = simplify(round * threads + thread);
  const bool is_short = rounds.as_integer().value_or(INT64_MAX) <= most_unrolled_rounds;
  return make_stmt(For{round, make_zero(i64), rounds, is_short ? LoopKind::unrolled : LoopKind::serial,
                       make_stmt(If{number < count, run.at(number)})});
}

}  // namespace

void map_threads(Function& function) {
  const Run grid(function.body, LoopKind::blocks);
  function.blocks = grid.count();
  function.threads = static_cast<int>(block_size(function));
  if (function.blocks.as_integer() > most_blocks) {
    fail<ScheduleError>("stage '{}' binds {} iterations to blocks, but a GPU takes at most {}", function.name,
                        brief(function.blocks), most_blocks);
  }
  const Axis block = make_axis("block", Variable::Role::spatial, simplify(min(function.blocks, most_blocks)));
  const Axis thread = make_axis("thread", Variable::Role::spatial, make_integer(i64, function.threads));
  const Stmt threads =
      make_stmt(For{thread, make_zero(i64), thread.extent(), LoopKind::threads, share_among(grid.at(block), thread)});
  function.body = make_stmt(For{block, make_zero(i64), block.extent(), LoopKind::blocks, threads});
}

}  // namespace weft::gpu
