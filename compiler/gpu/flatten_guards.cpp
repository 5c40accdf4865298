// A branch around each multiply-add of a tile would keep the tile from sharing its loads.

#include <weft/compiler/gpu/passes.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/gpu/device.h>

#include <algorithm>
#include <map>

namespace weft::gpu {
namespace {

using Scope = Storage::Scope;
using Counts = std::map<StoragePtr, int64_t>;

/// Shared memory may grow by this many elements, or by a quarter, so that a tile can read past its last row.
constexpr int64_t most_growth = 256;

bool only_updates_accumulators(const Stmt& body) {
  return !contains(body, [](const Stmt& stmt) {
    const auto* store = as<Store>(stmt);
    if (store != nullptr) return as<Load>(store->targets[0])->storage->scope != Scope::registers;
    return as<Allocate>(stmt) != nullptr || as<Exchange>(stmt) != nullptr;
  });
}

Stmt with_selects(const Expr& condition, const Stmt& body) {
  if (as<Store>(body) == nullptr)
    return map_children(body, [&](const Stmt& child) { return with_selects(condition, child); });
  Store store = *as<Store>(body);
  for (size_t i = 0; i < store.values.size(); ++i)
    store.values[i] = make_op(Op::select, store.targets[i]->type, {condition, store.values[i], store.targets[i]});
  return make_stmt(std::move(store));
}

class GuardFlattener {
 public:
  Stmt run(const Stmt& stmt) {
    contains(stmt, [&](const Stmt& part) {
      const auto* allocate = as<Allocate>(part);
      if (allocate != nullptr && allocate->storage->scope == Scope::shared)
        sizes_[allocate->storage] = std::clamp<int64_t>(allocate->storage->size->range.high, 0, most_shared_bytes + 1);
      return false;
    });
    const Counts before = sizes_;
    Stmt result = flatten(stmt, nullptr);
    for (const auto& [storage, size] : sizes_) {
      if (size == before.at(storage)) continue;
      Storage grown = *storage;
      grown.size = make_integer(i64, size);
      result = replace_storage(result, storage.get(), std::make_shared<const Storage>(std::move(grown)));
    }
    return result;
  }

 private:
  Stmt flatten(const Stmt& stmt, const For* loop) {
    if (as<For>(stmt) != nullptr) loop = as<For>(stmt);
    Stmt result = map_children(stmt, [&](const Stmt& child) { return flatten(child, loop); });
    if (as<If>(result) == nullptr) return result;
    If branch = *as<If>(result);
    const bool is_loose = std::exchange(branch.loose, false);
    if (branch.otherwise || branch.condition->reads || !only_updates_accumulators(branch.then))
      return make_stmt(std::move(branch));
    if (is_loose && make_reads_safe(branch.then)) return branch.then;
    const auto needs_branch = [](const Stmt& part) {
      if (as<If>(part) != nullptr) return as<If>(part)->condition->reads;
      return as<For>(part) != nullptr && as<For>(part)->kind != LoopKind::unrolled;
    };
    const auto is_spatial = [](const Expr& variable) {
      return as<Variable>(variable)->role == Variable::Role::spatial;
    };
    // A test of the terms alone is the same in all threads, and skips whole steps.
    if (loop != nullptr && loop->kind == LoopKind::unrolled && depends_on(branch.condition, loop->variable) &&
        std::ranges::any_of(collect<Variable>(branch.condition), is_spatial) && !contains(branch.then, needs_branch))
      return with_selects(branch.condition, branch.then);
    return make_stmt(std::move(branch));
  }

  /// Whether the statement reads only accumulators and the shared memory of other stages, which then gets room for it.
  bool make_reads_safe(const Stmt& body) {
    int updated = -1;
    contains(body, [&](const Stmt& stmt) {
      if (as<Store>(stmt) != nullptr) updated = as<Load>(as<Store>(stmt)->targets[0])->storage->stage;
      return updated >= 0;
    });
    bool is_safe = true;
    Counts wanted = sizes_;
    for_each_expr(body, [&](const Expr& expr) {
      is_safe = is_safe && collect<Failure>(expr).empty();
      for (const Expr& load : collect<Load>(expr)) {
        const StoragePtr& storage = as<Load>(load)->storage;
        if (storage->scope == Scope::registers) continue;
        const auto [low, high] = load->args[0]->range;
        const int64_t size = storage->size.as_integer().value_or(0);
        is_safe = is_safe && storage->scope == Scope::shared && storage->stage != updated && size > 0 && low >= 0 &&
                  high < size + std::max(size / 4, most_growth);
        if (is_safe && high >= size) wanted[storage] = std::max(wanted[storage], high + 1);
      }
    });
    int64_t bytes = 0;
    for (const auto& [storage, size] : wanted) bytes += size * byte_size(storage->type) + widest_access;
    if (!is_safe || (wanted != sizes_ && bytes > most_shared_bytes)) return false;
    sizes_ = std::move(wanted);
    return true;
  }

  Counts sizes_;  ///< of all that is in shared memory
};

}  // namespace

Stmt flatten_guards(const Stmt& stmt) { return GuardFlattener().run(stmt); }

}  // namespace weft::gpu
