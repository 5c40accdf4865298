#include <weft/compiler/passes.h>
#include <weft/compiler/shuffles.h>
#include <weft/ir/traverse.h>

#include <algorithm>
#include <bit>
#include <map>

namespace weft {
namespace {

/// The lanes that stores write at constant offsets from one position.
struct Group {
  StoragePtr storage;
  Expr base;
  int lanes;
  std::map<int64_t, Pick> elements = {};
};

class StoreMerger {
 public:
  explicit StoreMerger(const Target& target) : target_(&target) {}

  Stmt operator()(const Stmt& stmt) {
    if (as<Store>(stmt) == nullptr && as<Block>(stmt) == nullptr) return map_children(stmt, std::ref(*this));
    Block merged;
    std::vector<Group> groups;
    for (const Stmt& statement : as<Block>(stmt) != nullptr ? as<Block>(stmt)->statements : std::vector{stmt}) {
      const auto* store = as<Store>(statement);
      const bool irregular = store != nullptr && is_irregular(*store);
      if (!irregular || conflicts(*store, groups)) flush(groups, merged);
      if (irregular) add(*store, groups);
      if (!irregular) merged.statements.push_back(store != nullptr ? statement : (*this)(statement));
    }
    flush(groups, merged);
    return make_stmt(merged);
  }

 private:
  static bool is_strided(const Expr& position) {
    return is_op(position, Op::add) && position->args[0]->lanes == 1 && as<Lanes>(position->args[1]) != nullptr;
  }

  /// Strided, or masked on a machine where that is slow; and with all offsets and masks known.
  bool is_irregular(const Store& store) const {
    const Expr &target = store.targets[0], &position = target->args[0], &mask = target->args[1];
    if (store.targets.size() > 1 || !constant_lanes(mask, target->lanes)) return false;
    return is_strided(position) || (position->lanes == 1 && mask->lanes > 1 && !target_->lane_masks);
  }

  /// Stores wait in their groups, so none may read what another writes.
  static bool conflicts(const Store& store, const std::vector<Group>& groups) {
    return std::ranges::any_of(collect<Load>(store.values[0]), [&](const Expr& load) {
      return std::ranges::any_of(groups, [&](const Group& group) { return group.storage == as<Load>(load)->storage; });
    });
  }

  static void add(const Store& store, std::vector<Group>& groups) {
    const Expr &target = store.targets[0], &position = target->args[0];
    const int lanes = target->lanes;
    Linear base = Linear::of(is_strided(position) ? position->args[0] : position);
    const int64_t shift = std::exchange(base.constant, 0);
    const Group key{as<Load>(target)->storage, base.expr(), lanes};
    auto group = std::ranges::find_if(groups, [&](const Group& other) {
      return other.storage == key.storage && other.lanes == lanes && equal(other.base, key.base);
    });
    if (group == groups.end()) group = groups.insert(group, key);

    Expr value = store.values[0];
    if (value->lanes == 1) value = make_node(Shuffle{std::vector<int>(lanes, 0)}, {value}, value->type, lanes);
    const std::vector<int64_t> active = *constant_lanes(target->args[1], lanes);
    for (int i = 0; i < lanes; ++i) {
      if (active[i] != 0)
        group->elements[shift + (is_strided(position) ? as<Lanes>(position->args[1])->values[i] : i)] = {value, i};
    }
  }

  void flush(std::vector<Group>& groups, Block& out) const {
    for (const Group& group : std::exchange(groups, {})) {
      const auto longest =
          static_cast<size_t>(std::min(group.lanes, target_->vector_bytes / byte_size(group.storage->type)));
      for (auto next = group.elements.begin(); next != group.elements.end();) {
        const int64_t start = next->first;
        std::vector<Pick> run;
        for (; next != group.elements.end() && next->first == start + std::ssize(run) && run.size() < longest; ++next)
          run.push_back(next->second);
        store_run(group, start, run, out);
      }
    }
  }

  void store_run(const Group& group, int64_t start, std::span<const Pick> run, Block& out) const {
    while (!run.empty()) {
      const size_t lanes = target_->lane_masks ? std::bit_ceil(run.size()) : std::bit_floor(run.size()),
                   used = std::min(lanes, run.size());
      std::vector<Pick> picks(run.begin(), run.begin() + static_cast<ptrdiff_t>(used));
      std::vector<int64_t> mask(used, 1);
      picks.resize(lanes);
      mask.resize(lanes);
      const Expr position = Linear::of(group.base).add(start).expr();
      const Expr target = make_load(group.storage, position, make_lanes(boolean, mask), static_cast<int>(lanes));
      out.statements.push_back(make_stmt(Store{{target}, {assemble(picks)}}));
      start += static_cast<int64_t>(used);
      run = run.subspan(used);
    }
  }

  const Target* target_;
};

}  // namespace

Stmt merge_stores(const Stmt& stmt, const Target& target) { return StoreMerger(target)(stmt); }

}  // namespace weft
