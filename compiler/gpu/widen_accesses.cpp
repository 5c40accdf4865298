// Every buffer starts at a multiple of the widest access, so a position tells its own alignment.

#include <weft/compiler/gpu/passes.h>
#include <weft/ir/linear.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/gpu/device.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace weft::gpu {
namespace {

using Storages = std::set<const Storage*>;

const Storage* storage_of(const Expr& load) { return as<Load>(load)->storage.get(); }

/// The scalar access `step` elements further on.
Expr moved(const Expr& load, int64_t step) {
  return make_load(as<Load>(load)->storage, Linear::of(load->args[0]).add(step).expr(), load->args[1]);
}

/// An aligned vector, and the lane that one access has in it.
struct Lane {
  Expr vector;
  int lane;
};

/// The widest vector around an access whose elements are all among `accesses`.
template <class T>
std::optional<Lane> lane_among(const ExprMap<T>& accesses, const Expr& load) {
  if (is_private(*storage_of(load)) || load->type == boolean || load->args[1]->reads) return {};
  const Linear position = Linear::of(load->args[0]);
  for (int lanes = widest_access / byte_size(load->type); lanes > 1; lanes /= 2) {
    const auto lane = static_cast<int>(position.constant & (lanes - 1));
    bool is_whole = position.gcd() % lanes == 0;
    for (int i = 0; is_whole && i < lanes; ++i) is_whole = accesses.contains(moved(load, i - lane));
    if (is_whole)
      return Lane{make_load(as<Load>(load)->storage, moved(load, -lane)->args[0], load->args[1], lanes), lane};
  }
  return {};
}

std::vector<Expr> loads_of(const Store& store) {
  std::vector<Expr> loads;
  for (const Expr& value : store.values) std::ranges::copy(collect<Load>(value), std::back_inserter(loads));
  for (const Expr& target : store.targets) {
    for (const Expr& part : target->args) std::ranges::copy(collect<Load>(part), std::back_inserter(loads));
  }
  return loads;
}

void widen_loads(std::vector<Store>& stores) {
  Storages written;
  ExprMap<bool> loads;
  for (const Store& store : stores) {
    for (const Expr& target : store.targets) written.insert(storage_of(target));
    for (const Expr& load : loads_of(store)) loads.emplace(load, true);
  }
  Rewriter widen([&](const Expr& node) {
    const auto found =
        as<Load>(node) == nullptr || written.contains(storage_of(node)) ? std::nullopt : lane_among(loads, node);
    return found ? make_node(Shuffle{{found->lane}}, {found->vector}, node->type) : node;
  });
  for (Store& store : stores) std::ranges::transform(store.values, store.values.begin(), std::ref(widen));
}

/// Stores that may run in any order.
class IndependentStores {
 public:
  explicit IndependentStores(Block& out) : out_(&out) {}

  void add(const Store& store) {
    const Expr& target = store.targets[0];
    Storages reads;
    for (const Expr& load : loads_of(store)) reads.insert(storage_of(load));
    const bool is_alone = store.targets.size() > 1 || reads.contains(storage_of(target));
    const auto is_written = [&](const Storage* storage) { return written_.contains(storage); };
    if (is_alone || read_.contains(storage_of(target)) || std::ranges::any_of(reads, is_written) ||
        std::ranges::any_of(targets_, [&](const Expr& other) { return may_meet(target, other); }))
      flush();
    if (is_alone) return out_->statements.push_back(make_stmt(store));
    read_.merge(reads);
    written_.insert(storage_of(target));
    values_[targets_.emplace_back(target)] = store.values[0];
  }

  void flush() {
    for (const Expr& target : targets_) {
      const std::optional<Lane> found = lane_among(values_, target);
      if (!found) out_->statements.push_back(make_stmt(Store{{target}, {values_.at(target)}}));
      if (!found || found->lane > 0) continue;
      std::vector<int> picks(found->vector->lanes);
      std::iota(picks.begin(), picks.end(), 0);
      std::vector<Expr> lanes;
      for (const int lane : picks) lanes.push_back(values_.at(moved(target, lane)));
      const Expr value = make_node(Shuffle{picks}, std::move(lanes), target->type, found->vector->lanes);
      out_->statements.push_back(make_stmt(Store{{found->vector}, {value}}));
    }
    *this = IndependentStores(*out_);
  }

 private:
  static bool may_meet(const Expr& a, const Expr& b) {
    if (storage_of(a) != storage_of(b)) return false;
    const Linear distance = Linear::of(a->args[0]).add(Linear::of(b->args[0]), -1);
    return !distance.terms.empty() || distance.constant == 0;
  }

  Block* out_;
  std::vector<Expr> targets_;
  ExprMap<Expr> values_;
  Storages read_, written_;
};

}  // namespace

Stmt widen_accesses(const Stmt& stmt) {
  if (as<Block>(stmt) == nullptr && as<Store>(stmt) == nullptr) return map_children(stmt, widen_accesses);
  Block out;
  std::vector<Store> run;
  const auto end_run = [&] {
    widen_loads(run);
    IndependentStores stores(out);
    for (const Store& store : run) stores.add(store);
    stores.flush();
    run.clear();
  };
  for (const Stmt& part : as<Block>(stmt) != nullptr ? as<Block>(stmt)->statements : std::vector{stmt}) {
    if (as<Store>(part) != nullptr) {
      run.push_back(*as<Store>(part));
    } else {
      end_run();
      out.statements.push_back(widen_accesses(part));
    }
  }
  end_run();
  return make_stmt(out);
}

}  // namespace weft::gpu
