#include <weft/compiler/combine.h>
#include <weft/compiler/data_bounds.h>
#include <weft/compiler/gpu/warp_reduction.h>
#include <weft/compiler/loop_nest.h>
#include <weft/compiler/prefetches.h>
#include <weft/compiler/run_time_ends.h>
#include <weft/compiler/sites.h>
#include <weft/compiler/warm_up.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/ir/sparsity.h>
#include <weft/schedules/placement.h>

#include <algorithm>
#include <ranges>

namespace weft {
namespace {

struct Guard {
  Expr condition;
  int level;  ///< of the innermost loop that it depends on, or -1
  bool spatial;
  bool loose = false;      ///< for the stage's own buffer; every spatial guard is loose for an accumulator
  bool in_terms = false;   ///< the reads of the terms test it themselves
  bool of_result = false;  ///< it has the same answer for all terms, so it can choose between their total and none
  int known_at = level;    ///< the outermost level at which it could be tested
};

/// Builds the loops of one stage over one region.
///
/// Levels count the loops from the outside, with a vectorized loop moved to the end. A reduction keeps its tile, the
/// spatial loops from `tile_level_` in, in an accumulator. If reduction loops lie further out, the stage's buffer holds
/// the running values between visits, and is initialized at `init_level_`. On a GPU the tile may span the loops over
/// threads, each of which then keeps its own part of it.
class NestBuilder {
 public:
  NestBuilder(NestContext& context, int id, const Slide& slide, const Surroundings& around,
              const std::vector<Axis>& shared)
      : context_(&context),
        graph_(context.graph),
        stage_(&(*graph_)[id]),
        id_(id),
        outer_(around.loops),
        shared_(static_cast<int>(shared.size())),
        inside_(stages_inside(*graph_, id)) {
    const Region& region = slide.computed;
    const Facts facts = around.facts.assuming(slide.runs);
    const Formula& formula = stage_->formula;
    UnfoldedNest nest = unfold_over(*stage_, region);
    ExprMap<Expr> renamed;
    for (size_t i = 0; i < shared.size(); ++i) {
      nest.spatial_guards.insert(nest.spatial_guards.begin(), shared[i] < nest.variables[i].extent());
      renamed[nest.variables[i]] = shared[i];
      nest.variables[i] = shared[i];
    }
    order_loops(nest.variables);

    ExprMap<Expr> axes;
    for (size_t i = 0; i < formula.axes.size(); ++i) {
      offsets_.push_back(simplify(nest.values.at(formula.axes[i]), facts, renamed));
      if (Loop{formula.axes[i]}.is_time() && formula.scan->backwards)
        offsets_[i] = simplify(region.extents[i] - 1 - offsets_[i], facts);
      indices_.push_back(axes[formula.axes[i]] = simplify(region.mins[i] + offsets_[i], facts));
    }
    for (const Axis& axis : formula.reduce_axes) axes[axis] = nest.values.at(axis);
    Simplifier in_loops(facts, &axes);
    for (const Expr& value : formula.values) values_.push_back(in_loops(value));

    const bool is_sparse = has_data_bounds(formula);
    term_level_ = is_sparse ? std::min(tile_level_, std::max(init_level_, first_level_without_sites())) : tile_level_;
    add_guard(slide.runs, true);
    for (const Expr& guard : nest.spatial_guards) add_guard(simplify(guard, facts, renamed), true);
    has_padding_ = !is_vectorized() || !slide.moves_with(offsets_, loops_.back().variable);
    // The box is allocated whole, so the part of it that these rule out is padding.
    for (const Expr& guard : region.guards(indices_, stage_->shape))
      add_guard(simplify(guard, facts), true, has_padding_);
    for (const Expr& guard : slide.guards(offsets_)) add_guard(simplify(guard, facts), true);
    for (const Region::Limit& limit : region.limits) add_guard(simplify(for_whole_tiles(limit), facts), true);
    for (const Expr& guard : nest.reduction_guards) add_guard(guard, false);
    is_sparse ? add_sparse_where(in_loops(formula.where)) : add_where(in_loops(formula.where));
    skip_padding_terms();
    for (size_t i = guards_.size(); i-- > 0;) end_at_run_time(i, facts);
  }

  /// Rounds the last axis of a local buffer up to whole vectors, where that spares the masks of its stores.
  Region padded_to_vectors(Region region) {
    if (!is_vectorized() || !has_padding_ || offsets_.empty() || !region.extents.back().as_integer()) return region;
    const Axis& lane = loops_.back().variable;
    const Linear last = Linear::of(offsets_.back());
    const int64_t reach = offsets_.back()->range.high + 1;
    const auto has_lane = [&](const Expr& expr) { return depends_on(expr, lane); };
    if (last.coefficient_of(lane) != 1 || has_lane(Linear(last).add(Linear::of(lane), -1).expr())) return region;
    if (std::any_of(offsets_.begin(), offsets_.end() - 1, has_lane) || offsets_.back()->range.low < 0) return region;
    if (reach > 2 * *region.extents.back().as_integer() + *lane.extent().as_integer()) return region;

    region.extents.back() = make_integer(i64, std::max(reach, *region.extents.back().as_integer()));
    for (Guard& guard : guards_) {
      // Only a guard on the last index itself: what fails another may be an element that some other iteration owns.
      auto sum = guard.spatial ? nonnegative_sum(guard.condition) : std::nullopt;
      if (guard.loose || !sum || !has_lane(guard.condition)) continue;
      guard.loose = level_of(Linear(*sum).add(last, -sum->coefficient_of(lane)).expr()) < 0;
    }
    return region;
  }

  Stmt build(const Facts& facts) {
    return guarded(-1, Use::update, facts, [&](const Facts& inside) { return from(0, inside); });
  }

 private:
  /// What a nest of loops is for, which decides its guards.
  enum class Use : uint8_t { update, store, reload };

  using Body = std::function<Stmt(const Facts&)>;

  int levels() const { return static_cast<int>(loops_.size()); }
  bool is_vectorized() const { return !loops_.empty() && loops_.back().kind == LoopKind::vectorized; }

  void order_loops(const std::vector<Axis>& variables) {
    std::optional<Loop> vectorized;
    for (size_t i = 0; i < variables.size(); ++i) {
      const Loop loop{variables[i], stage_->nest.loops[i].kind};
      if (loop.kind == LoopKind::vectorized) vectorized = loop;
      if (loop.kind != LoopKind::vectorized) loops_.push_back(loop);
      site_levels_.push_back(levels() - 1);
    }
    tile_level_ = levels();
    if (vectorized) loops_.push_back(*vectorized);
    for (int level = tile_level_ - 1; level >= 0; --level) {
      const Loop& loop = loops_[level];
      if (loop.is_reduction()) tile_level_ = level;
      const bool is_trivial = loop.kind == LoopKind::serial && loop.variable.extent().as_integer() == 1;
      const bool has_accumulators =
          loop.kind == LoopKind::unrolled || (loop.kind == LoopKind::threads && gpu::fits_block(loops_));
      if (!loop.is_reduction() && !has_accumulators && !is_trivial) break;
    }
    const auto first_reduction = std::ranges::find_if(loops_, [](const Loop& loop) { return loop.is_reduction(); });
    init_level_ = std::min(tile_level_, static_cast<int>(first_reduction - loops_.begin()));
  }

  int level_of(const Expr& expr) const {
    int level = levels() - 1;
    while (level >= 0 && !depends_on(expr, loops_[level].variable)) --level;
    return level;
  }

  /// The condition that some element of a tile lies within the limit, so that no tile is cut.
  Expr for_whole_tiles(const Region::Limit& limit) const {
    Linear room = Linear::of(limit.bound).add(Linear::of(indices_[limit.axis]), -limit.sign);
    for (const auto& [variable, kind] : loops_) {
      if (kind != LoopKind::unrolled && kind != LoopKind::vectorized) continue;
      const int64_t slope = room.coefficient_of(variable);
      room.add(Linear::of(variable), -slope).add(std::max<int64_t>(slope, 0) * variable->range.high);
      if (depends_on(room.expr(), variable)) return true;
    }
    return 0 <= room.expr();
  }

  /// A guard on terms goes around the update alone, and one that reads goes innermost, inside the others.
  void add_guard(const Expr& conditions, bool spatial, bool loose = false) {
    for (const Expr& condition : conjuncts(conditions)) {
      const int level = condition->reads ? levels()
                        : spatial        ? level_of(condition)
                                         : std::max(level_of(condition), term_level_);
      guards_.push_back({condition, level, spatial, loose});
      if (!condition->reads) guards_.back().known_at = level_of(condition);
    }
  }

  void add_where(const Expr& where) {
    const size_t first = guards_.size();
    add_guard(where, false);
    for (Guard& guard : std::span(guards_).subspan(first)) {
      const auto picks_terms = [&](const Loop& loop) {
        return loop.is_reduction() && depends_on(guard.condition, loop.variable);
      };
      guard.of_result = is_vectorized() && guard.level == levels() - 1 &&
                        depends_on(guard.condition, loops_.back().variable) &&
                        std::ranges::none_of(loops_, picks_terms);
    }
  }

  /// Just inside the last loop at which a stage is computed.
  int first_level_without_sites() const {
    int level = 0;
    for (const int id : inside_) {
      const Site& site = *(*graph_)[id].at;
      if (site.stage == id_) level = std::max(level, site_levels_[stage_->nest.position(site.loop)] + 1);
    }
    return level;
  }

  /// Tests that tie a loop to data become its bounds.
  void add_sparse_where(const Expr& where) {
    const bool is_scatter = stage_->formula.is_scatter;
    for (const Expr& test : tests_of(where)) {
      if (!test->reads && !(is_scatter && is_op(test, Op::eq))) add_guard(test, false);
    }
    // A read may be in range only because the stage has elements.
    for (const Expr& extent : stage_->shape) add_guard(simplify(1 <= extent), true);
    std::vector<PlacedTest> others;
    for (const Guard& guard : guards_) others.push_back({guard.condition, guard.level, guard.known_at});
    const int outermost = std::max(term_level_, first_level_without_sites());
    for (const PlacedTest& test : place_data_tests(*graph_, where, is_scatter, loops_, others, outermost)) {
      test.is_bound
          ? bounds_.push_back(test)
          : guards_.push_back(
                {.condition = test.condition, .level = test.level, .spatial = false, .known_at = test.known_at});
    }
  }

  /// In a vector, a zero costs less than a mask on the sum, so conditions on the lane stay in the term.
  void skip_padding_terms() {
    if (!stage_->formula.combiner) return;
    for (const Expr& condition : conditions_for_nonzero(*stage_->formula.combiner, values_[0])) {
      if (!is_vectorized() || level_of(condition) < levels() - 1) add_guard(condition, false);
    }
  }

  /// For a guard that ends a run-time extent inside a tile. A block may reach far past that end, so the tiles that
  /// lie wholly beyond it are skipped. In the others, the lanes of a reduction past the end need only not read.
  void end_at_run_time(size_t index, const Facts& facts) {
    const Guard guard = guards_[index];
    std::vector<Axis> tile;
    for (const auto& [variable, kind] : loops_) {
      const bool in_tile = kind == LoopKind::unrolled || kind == LoopKind::vectorized;
      if (in_tile && depends_on(guard.condition, variable)) tile.push_back(variable);
    }
    if (!guard.spatial || tile.empty() || !is_run_time_end(guard.condition)) return;
    const Expr has_any = at_first_corner(guard.condition, tile);
    if (!has_any.defined()) return;
    add_guard(simplify(has_any, facts), true);

    const auto allows = [&](const Guard& other) { return at_first_corner(other.condition, tile).defined(); };
    if (!stage_->formula.combiner || !is_vectorized() || guard.level != levels() - 1 ||
        !std::ranges::all_of(guards_, allows))
      return;
    if (auto masked = with_masked_reads(values_, guard.condition, tile)) {
      values_ = std::move(*masked);
      guards_[index].in_terms = true;
    }
  }

  Stmt guarded(int level, Use use, const Facts& facts, const Body& body) const {
    std::vector<If> branches;
    Facts inside = facts;
    for (const Guard& guard : guards_) {
      if (guard.level != level || (!guard.spatial && use != Use::update) || (guard.in_terms && use == Use::update))
        continue;
      const bool to_accumulator = stage_->formula.combiner && use != Use::store;
      const bool on_lane = is_vectorized() && level == levels() - 1;
      const bool in_gpu_tile = graph_->is_for_gpus() && level >= tile_level_ && to_accumulator;
      const bool is_loose =
          guard.of_result || (guard.spatial && (in_gpu_tile || (on_lane && (to_accumulator || guard.loose))));
      branches.push_back({guard.condition, {}, {}, is_loose});
      if (!on_lane) inside = inside.assuming(guard.condition);
    }
    Stmt result = body(inside);
    for (auto branch = branches.rbegin(); branch != branches.rend(); ++branch) {
      branch->then = result;
      result = make_stmt(*branch);
    }
    return result;
  }

  Stmt loop_at(int level, Use use, const Facts& facts, const Body& body) const {
    const auto& [variable, kind] = loops_[level];
    Stmt inside = guarded(level, use, facts, body);
    if (level < shared_) return inside;
    std::vector<Expr> bounds;
    for (const PlacedTest& test : bounds_) {
      if (test.level == level && use == Use::update) bounds.push_back(test.condition);
    }
    Stmt loop = bounded_loop({variable, make_zero(i64), variable.extent(), kind, std::move(inside)}, bounds);
    // These may be what keeps the reads of the bounds in range.
    for (const Guard& guard : std::views::reverse(guards_)) {
      if (!bounds.empty() && guard.level == level && guard.known_at < level)
        loop = make_stmt(If{guard.condition, loop});
    }
    return loop;
  }

  /// The spatial loops from `level` in, around `leaf`.
  Stmt spatial_loops(int level, Use use, const Stmt& leaf) const {
    if (level == levels()) return leaf;
    if (loops_[level].is_reduction()) return spatial_loops(level + 1, use, leaf);
    return loop_at(level, use, {}, [&](const Facts&) { return spatial_loops(level + 1, use, leaf); });
  }

  std::vector<Expr> elements() const {
    std::vector<Expr> accesses;
    for (size_t i = 0; i < values_.size(); ++i) accesses.push_back(graph_->access(id_, static_cast<int>(i), indices_));
    return accesses;
  }

  static Stmt assign(const std::vector<Expr>& targets, const std::vector<Expr>& values) {
    Block stores;
    for (size_t i = 0; i < targets.size(); ++i)
      stores.statements.push_back(make_stmt(Store{{targets[i]}, {values[i]}}));
    return make_stmt(stores);
  }

  /// All that lies inside loop `level - 1`.
  Stmt from(int level, const Facts& facts) {
    Surroundings around = surroundings(level - 1, facts);
    return with_sites(level - 1, own_part(level, facts), around);
  }

  /// The same without the stages that are computed at that loop.
  Stmt own_part(int level, const Facts& facts) {
    const auto& combiner = stage_->formula.combiner;
    Stmt body = combiner && level == tile_level_ ? accumulate(facts) : update_loops(level, facts);
    if (combiner && level == init_level_ && level < tile_level_) {
      body = make_stmt(Block{{spatial_loops(level, Use::store, assign(elements(), combiner->identity)), body}});
    }
    return body;
  }

  Stmt update_loops(int level, const Facts& facts) {
    if (level < levels()) {
      const auto rest = [&](const Facts& inside) { return from(level + 1, inside); };
      const Stmt loop = warms_up(level) ? with_warm_up(level, facts) : loop_at(level, Use::update, facts, rest);
      return level < shared_ ? loop : with_kept_storage(*context_, outer_.size() + level, loop);
    }
    if (!stage_->formula.combiner) return assign(elements(), values_);
    return guarded(level, Use::update, facts, [&](const Facts&) {
      return make_stmt(Store{accumulators_, combine(*stage_->formula.combiner, accumulators_, values_, loops_)});
    });
  }

  Stmt accumulate(const Facts& facts) {
    std::vector<Axis> tile;
    for (const Loop& loop : std::span(loops_).subspan(tile_level_)) {
      if (!loop.is_reduction() && loop.kind != LoopKind::threads) tile.push_back(loop.variable);
    }
    const Expr position = simplify(flatten({tile.begin(), tile.end()}, extents_of(tile)));
    std::vector<StoragePtr> storages;
    for (const DType type : stage_->types) {
      const Storage storage{stage_->name + ".accumulator", type, element_count(extents_of(tile)),
                            Storage::Scope::registers,     {},   id_};
      accumulators_.push_back(make_load(storages.emplace_back(std::make_shared<const Storage>(storage)), position));
    }
    const std::vector<Expr> start = init_level_ < tile_level_ ? elements() : stage_->formula.combiner->identity;
    std::vector<Expr> totals = accumulators_;
    for (const Guard& guard : guards_) {
      for (size_t i = 0; guard.of_result && i < totals.size(); ++i)
        totals[i] =
            make_op(Op::select, totals[i]->type, {guard.condition, totals[i], stage_->formula.combiner->identity[i]});
    }
    const auto over_tile = [&](Use use, const Stmt& leaf) { return spatial_loops(tile_level_, use, leaf); };
    const auto allocated = [&](const Block& block) {
      Stmt result = make_stmt(block);
      for (const StoragePtr& storage : storages) result = make_stmt(Allocate{storage, result});
      return result;
    };
    const Stmt first = over_tile(Use::reload, assign(accumulators_, start));
    const Stmt last = over_tile(Use::store, assign(elements(), totals));
    if (tile_level_ == levels() || loops_[tile_level_].kind != LoopKind::threads)
      return allocated({{first, update_loops(tile_level_, facts), last}});

    const Axis& lane = loops_[tile_level_].variable;
    const Stmt own_terms =
        guarded(tile_level_, Use::update, facts, [&](const Facts& inside) { return from(tile_level_ + 1, inside); });
    const Stmt joined = over_tile(Use::store, gpu::combine_across(lane, *stage_->formula.combiner, accumulators_));
    const Stmt body = allocated({{first, own_terms, joined, make_stmt(If{lane == 0, last})}});
    return make_stmt(For{lane, make_zero(i64), lane.extent(), LoopKind::threads, body});
  }

  /// What lies around a stage that is computed at this level.
  Surroundings surroundings(int level, const Facts& facts) const {
    if (inside_.empty() && stage_->prefetches.empty()) return {};
    Surroundings around{facts, outer_};
    for (const Loop& loop : std::span(loops_).first(level + 1)) around.loops.push_back({loop.variable});
    for (const Guard& guard : guards_) {
      const auto depth = std::ssize(outer_) + guard.level;
      if (guard.level <= level && depth >= 0) around.loops[depth].conditions.push_back(guard.condition);
    }
    return around;
  }

  bool warms_up(int level) const {
    const auto is_kept_here = [&](int id) {
      const Site& site = *(*graph_)[id].at;
      return site.stage == id_ && site_levels_[stage_->nest.position(site.loop)] == level &&
             !loops_inside_storage(*graph_, id).empty();
    };
    return level >= shared_ && loops_[level].kind == LoopKind::serial && loops_[level].variable->range.high > 0 &&
           std::ranges::any_of(inside_, is_kept_here);
  }

  Stmt with_warm_up(int level, const Facts& facts) {
    const Stmt own =
        guarded(level, Use::update, facts, [&](const Facts& inside) { return own_part(level + 1, inside); });
    WarmUp warm_up(surroundings(level, facts), *context_->placements, inside_);
    const Stmt body = warm_up.after(own);
    return warm_up.loop(with_sites(level, body, warm_up.surroundings()));
  }

  /// Puts around `body` what steps have placed at this level, the innermost site first.
  Stmt with_sites(int level, Stmt body, Surroundings& around) {
    for (size_t position = site_levels_.size(); position-- > 0;) {
      if (site_levels_[position] != level) continue;
      const Axis& loop = stage_->nest.loops[position].variable;
      const std::vector<int> hosts = *order_at(*graph_, {id_, loop}, inside_);
      for (const int host : hosts) body = with_producers(*context_, host, body, around);
      for (const PrefetchRequest& request : stage_->prefetches) {
        const StageState& producer = (*graph_)[request.producer];
        const bool is_stored = producer.status == StageState::Status::live &&
                               !(producer.at && context_->placements->contains(request.producer));
        if (request.loop.same_as(loop) && level >= 0 && is_stored)
          body = with_prefetches(*graph_, request, around.loops.back().variable, body, around.facts);
      }
    }
    return body;
  }

  NestContext* context_;
  const Graph* graph_;
  const StageState* stage_;
  int id_;
  std::vector<Enclosure> outer_;
  int shared_;
  std::vector<int> inside_;

  std::vector<Loop> loops_;       ///< by level
  std::vector<int> site_levels_;  ///< by position in the schedule
  int tile_level_ = 0;
  int init_level_ = 0;
  int term_level_ = 0;  ///< the outermost at which a guard on terms may stand

  std::vector<Expr> offsets_;  ///< of the element within the region
  std::vector<Expr> indices_;
  std::vector<Expr> values_;
  std::vector<Guard> guards_;
  std::vector<PlacedTest> bounds_;
  std::vector<Expr> accumulators_;
  bool has_padding_ = true;  ///< what lies beside the region in the buffer is not needed later
};

}  // namespace

UnfoldedNest unfold_over(const StageState& stage, const Region& region) {
  ExprMap<Expr> extents;
  for (size_t i = 0; i < stage.formula.axes.size(); ++i) extents[stage.formula.axes[i]] = region.extents[i];
  return unfold(stage.nest, extents, true);
}

Nest build_nest(NestContext& context, int id, const Slide& slide, const Surroundings& around,
                const std::vector<Axis>& shared) {
  NestBuilder builder(context, id, slide, around, shared);
  Region written = (*context.graph)[id].at ? builder.padded_to_vectors(slide.computed) : slide.computed;
  return {builder.build(around.facts), std::move(written)};
}

}  // namespace weft
