#include <weft/compiler/passes.h>
#include <weft/compiler/pitched_calls.h>
#include <weft/compiler/row_crossings.h>
#include <weft/compiler/sites.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/error.h>

#include <algorithm>
#include <map>

namespace weft {
namespace {

/// An access in a vectorized loop.
struct VectorAccess {
  Expr access;
  bool is_store;
  std::vector<const For*> loops;  ///< around it, the vectorized one last

  const Axis& lane() const { return loops.back()->variable; }
  int64_t lanes() const { return *lane().extent().as_integer(); }

  /// The first along which the lanes differ, or the rank.
  int first_axis() const {
    const auto varies = [&](const Expr& index) { return depends_on(index, lane()); };
    return static_cast<int>(std::ranges::find_if(access->args, varies) - access->args.begin());
  }
};

/// One of the calls that are replaced.
struct Replaced {
  int call;
  Stmt nest;  ///< its reads and writes are `Access` nodes
  std::map<std::pair<int, int>, std::vector<VectorAccess>> accesses =
      {};  ///< by stage and component, a scan's with its past's

  void find_accesses(const Graph& graph, const Stmt& stmt, std::vector<const For*>& loops) {
    if (as<For>(stmt) != nullptr) loops.push_back(as<For>(stmt));
    const auto* store = as<Store>(stmt);
    const auto note = [&](const Expr& expr) {
      if (loops.empty() || loops.back()->kind != LoopKind::vectorized || !expr->reads) return;
      const auto is_target = [&](const Expr& target) { return target.same_as(expr); };
      for (const Expr& access : collect<Access>(expr)) {
        const bool is_store =
            store != nullptr && access.same_as(expr) && std::ranges::any_of(store->targets, is_target);
        const auto [stage, component] = *as<Access>(access);
        accesses[{graph[stage].scan >= 0 ? graph[stage].scan : stage, component}].push_back({access, is_store, loops});
      }
    };
    for_each_child(stmt, [&](const Stmt& child) { find_accesses(graph, child, loops); }, note);
    if (as<For>(stmt) != nullptr) loops.pop_back();
  }
};

/// How vectors lie in an argument's rows, from the best case to the worst.
enum class Fit : uint8_t { within_rows, across_rows, scattered };

bool divides(const Expr& index, const Axis& variable) {
  return std::ranges::any_of(Linear::of(index).terms, [&](const Linear::Term& term) {
    return !term.atom.same_as(variable) && depends_on(term.atom, variable);
  });
}

Fit fit_of(const VectorAccess& vector, const Placement& dense, int axes) {
  const std::span<const Expr> leading = std::span(vector.access->args).first(axes);
  const auto any_index = [&](const auto& test) { return std::ranges::any_of(leading, test); };
  // Lanes that data sends to different rows are a gather in a dense buffer too.
  if (vector.first_axis() >= axes ||
      any_index([&](const Expr& index) { return index->reads && depends_on(index, vector.lane()); }))
    return Fit::within_rows;
  const int64_t length = dense.strides[axes - 1].as_integer().value_or(INT64_MAX);

  // A tile that is stored with a row for each lane is transposed in registers, whatever the pitch.
  const auto cuts_tile = [&](const For* loop) {
    return (loop->kind == LoopKind::unrolled || loop->kind == LoopKind::vectorized) &&
           any_index([&](const Expr& index) { return divides(index, loop->variable); });
  };
  if (vector.is_store && std::ranges::none_of(vector.loops, cuts_tile))
    return length >= vector.lanes() ? Fit::within_rows : Fit::scattered;

  // In a reduction's tile, loading a vector in two parts spills the accumulators, which costs more than a copy does.
  const Expr position = simplify(position_in(dense, vector.access->args));
  const auto reuses = [&](const For* loop) {
    return loop->variable->range.high > 0 && !depends_on(position, loop->variable);
  };
  const auto reduces = [](const For* loop) { return Loop{loop->variable}.is_reduction(); };
  const bool is_reused = std::ranges::any_of(vector.loops, reduces) && std::ranges::any_of(vector.loops, reuses);
  return is_consecutive(position, vector.lane()) && length >= vector.lanes() && !is_reused ? Fit::across_rows
                                                                                           : Fit::scattered;
}

/// Two reads may cancel where their positions are dense, and not where they have a pitch.
bool has_all_parameters(const Function& function) {
  bool has_all = true;
  for_each_expr(function.body, [&](const Expr& expr) {
    for (const Expr& load : collect<Load>(expr)) {
      const StoragePtr& storage = as<Load>(load)->storage;
      const bool is_own = storage->scope == Storage::Scope::local || storage->scope == Storage::Scope::registers;
      has_all = has_all && (is_own || std::ranges::count(function.parameters, storage) > 0);
    }
  });
  return has_all;
}

class PitchedBuilder {
 public:
  PitchedBuilder(const Graph& graph, const Program& dense) : graph_(&graph), dense_(&dense) {
    result_.replacements.assign(dense.calls.size(), -1);
    result_.pitches.resize(dense.slots.size());
    result_.program.sizes = dense.sizes;
    for (const Slot& slot : dense.slots) {
      std::vector<Placement>& components = placements_[slot.storage->stage];
      const int component = components_.emplace_back(components.size());
      const Region whole = Region::whole(graph[slot.storage->stage].shape);
      components.push_back(
          as_dense_.emplace_back(place(graph, slot.storage->stage, component, whole, slot.storage->scope)));
      components.back().storage = slot.storage;
    }
  }

  /// Nothing if a function would need more than its call passes.
  std::optional<PitchedCalls> build(const std::vector<int>& wanted, Fewer fewer, const Target& target) {
    for (int call = 0; call < std::ssize(dense_->calls); ++call) {
      if (std::ranges::none_of(dense_->calls[call].slots, [&](int slot) { return wanted[slot] > 0; })) continue;
      replaced_.push_back({call, build_root(*graph_, dense_->calls[call].root, placements_)});
      std::vector<const For*> loops;
      replaced_.back().find_accesses(*graph_, replaced_.back().nest, loops);
    }
    for (int slot = 0; slot < std::ssize(wanted); ++slot) {
      int axes = wanted[slot];
      while (axes > 0 && !can_have(slot, axes)) axes = fewer == Fewer::accept ? axes - 1 : 0;
      if (axes > 0) add_pitch(slot, axes);
    }
    for (const Replaced& call : replaced_) add_function(call);

    Program& program = result_.program;
    std::vector<Timing> timings;
    run_passes(program, target, timings, "unroll");
    for (Function& function : program.functions) function.body = find_rows(function.body, crossed_);
    if (!std::ranges::all_of(program.functions, has_all_parameters)) return {};
    run_passes(program, target, timings, {}, "unroll");
    return std::move(result_);
  }

 private:
  int stage_of(int slot) const { return dense_->slots[slot].storage->stage; }
  const Shape& shape_of(int slot) const { return (*graph_)[stage_of(slot)].shape; }
  Placement& placement_of(int slot) { return placements_[stage_of(slot)][components_[slot]]; }

  std::span<const VectorAccess> accesses_in(const Replaced& call, int slot) const {
    const auto found = call.accesses.find({stage_of(slot), components_[slot]});
    return found != call.accesses.end() ? found->second : std::span<const VectorAccess>();
  }

  Fit worst_fit(const Replaced& call, int slot, int axes) const {
    Fit worst = Fit::within_rows;
    for (const VectorAccess& access : accesses_in(call, slot))
      worst = std::max(worst, fit_of(access, as_dense_[slot], axes));
    return worst;
  }

  bool can_have(int slot, int axes) const {
    return std::ranges::none_of(replaced_,
                                [&](const Replaced& call) { return worst_fit(call, slot, axes) == Fit::scattered; });
  }

  void add_pitch(int slot, int axes) {
    Pitch& pitch = result_.pitches[slot] = {axes, result_.program.sizes.size()};
    Placement& placement = placement_of(slot);
    for (int axis = 0; axis < axes; ++axis) {
      const std::string name = placement.storage->name + ".stride." + std::to_string(axis);
      // The integer analysis takes an int64 size not to be negative, but assumes nothing of a uint64.
      result_.program.sizes.push_back(make_variable(name, Variable::Role::size, u64));
      placement.strides[axis] = make_op(Op::cast, i64, {result_.program.sizes.back()});
    }
    // With no size, no position counts as inside the storage, so loads keep the masks that keep them out of the gaps.
    Storage storage = *placement.storage;
    storage.size = make_zero(i64);
    placement.storage = std::make_shared<const Storage>(std::move(storage));

    int64_t lanes = 0;
    for (const Replaced& call : replaced_) {
      if (worst_fit(call, slot, axes) != Fit::across_rows) continue;
      for (const VectorAccess& access : accesses_in(call, slot)) lanes = std::max(lanes, access.lanes());
    }
    if (lanes > 0) pitch.spare_elements = simplify(as_dense_[slot].strides[axes - 1] - lanes);
  }

  /// A plane begins at the first axis that some vector crosses.
  void make_planes_dense(const Replaced& call, int slot) {
    const int axes = result_.pitches[slot].axes;
    int first = axes;
    for (const VectorAccess& access : accesses_in(call, slot)) {
      if (fit_of(access, as_dense_[slot], axes) == Fit::across_rows) first = std::min(first, access.first_axis());
    }
    Placement& placement = placement_of(slot);
    const auto strides = placement.strides.begin();
    PitchedRows rows{placement.storage,
                     {shape_of(slot).begin() + first, shape_of(slot).end()},
                     {strides + first, strides + axes},
                     {strides, strides + first}};
    std::copy(as_dense_[slot].strides.begin() + first, as_dense_[slot].strides.end(), strides + first);
    placement.storage = std::make_shared<const Storage>(*placement.storage);
    crossed_.emplace(placement.storage, std::move(rows));
  }

  void add_function(const Replaced& replaced) {
    const Call& call = dense_->calls[replaced.call];
    if (std::ranges::all_of(call.slots, [&](int slot) { return result_.pitches[slot].axes == 0; })) return;
    Function function{call.name, {}, {}};
    function.operations = dense_->functions[call.function].operations;
    std::vector<std::pair<int, Placement>> saved;
    for (const int slot : call.slots) {
      Placement& placement = placement_of(slot);
      function.parameters.push_back(placement.storage);
      const int axes = result_.pitches[slot].axes;
      if (axes == 0 || worst_fit(replaced, slot, axes) != Fit::across_rows) continue;
      saved.emplace_back(slot, placement);
      make_planes_dense(replaced, slot);
    }
    if (const int past = (*graph_)[call.root].past; past >= 0) placements_[past] = placements_.at(call.root);
    function.body = simplify(flatten_accesses(replaced.nest, placements_));
    for (auto& [slot, placement] : saved) placement_of(slot) = std::move(placement);

    const int number = result_.replacements[replaced.call] = static_cast<int>(result_.program.functions.size());
    result_.program.functions.push_back(std::move(function));
    result_.program.calls.push_back({call.name, number, {}, false});
  }

  const Graph* graph_;
  const Program* dense_;
  Placements placements_;
  std::vector<int> components_;      ///< by slot
  std::vector<Placement> as_dense_;  ///< by slot
  std::vector<Replaced> replaced_;
  CrossedRows crossed_;
  PitchedCalls result_;
};

}  // namespace

PitchedCalls lower_pitched(const Graph& graph, const Program& dense, const std::vector<int>& wanted, Fewer fewer,
                           const Target& target) {
  const auto without_pitches = [&] {
    return *PitchedBuilder(graph, dense).build(std::vector<int>(wanted.size()), fewer, target);
  };
  try {
    std::optional<PitchedCalls> calls = PitchedBuilder(graph, dense).build(wanted, fewer, target);
    return calls ? std::move(*calls) : without_pitches();
  } catch (const DefinitionError&) {
    // Loads that keep their masks can take a stage past a limit that it met when they were dense.
    return without_pitches();
  }
}

}  // namespace weft
