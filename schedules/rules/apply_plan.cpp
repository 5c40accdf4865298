#include <weft/schedules/rules/apply_plan.h>
#include <weft/schedules/rules/normalize.h>
#include <weft/schedules/rules/plans/tile_loops.h>
#include <weft/schedules/rules/search.h>

#include <algorithm>

namespace weft::rules {
namespace {

/// Rows that a plan leaves whole under the large guess are cut only when they are this many times as long.
constexpr int64_t longer_rows = 8;
/// The same where windows slide, whose buffers grow with the rows.
constexpr int64_t longer_sliding_rows = 2;
/// A dimension with no longer a stride still runs along memory.
constexpr int64_t most_colours = 4;

/// A core does this many operations in the time that memory takes for each further cache line.
constexpr double operations_of_a_line = 16;

/// How many terms ahead an operand is prefetched.
constexpr int64_t prefetch_distance = 32, looked_up_distance = 16;

std::vector<Axis> loops_of(const View& view) {
  std::vector<Axis> loops;
  for (const Dim& dim : view.dims) loops.push_back(dim.loop);
  return loops;
}

class PlanApplier {
 public:
  PlanApplier(Scope& scope, const Group& group, const Plan& plan)
      : scope_(&scope),
        group_(&group),
        plan_(&plan),
        kernel_(plan.microkernel.get()),
        tile_(&kernel_->tile),
        core_(&group.core()),
        root_(scope.stage(group.root.stage)),
        core_loops_(loops_of(*core_)),
        root_loops_(loops_of(group.root)) {}

  Axis apply() {
    const bool around_contraction = group_->anchor && scope_->is_contraction(core_->stage);
    if (group_->anchor) {
      for (size_t i = 0; i < core_->reads.size(); ++i) treat_operand(i);
      lay_out_anchor();
    }
    // The stages as they now are, before their loops are cut.
    Group now{scope_->view(root_.id()), {}, {}, {}, {}};
    std::vector<int> members = {root_.id()};
    if (group_->anchor) {
      now.anchor = scope_->view(core_->stage);
      members.push_back(core_->stage);
    }
    for (const int id : plan_->feed_locally ? find_feeders(*scope_, members, around_contraction) : std::vector<int>{}) {
      now.feeders.push_back(scope_->view(id));
    }

    has_feeders_ = !now.feeders.empty();
    if (scope_->strip() != nullptr && scope_->strip()->root == root_.id()) cut_into_strips();
    cut_into_blocks();
    if (plan_->sliding >= 0) cut_into_steps();
    if (!group_->anchor) {
      tile_in_storage_order(root_, now.root, block_loops_, root_loops_, *tile_);
    } else if (kernel_->in_registers) {
      fuse_tiles();
    } else {
      fuse_blocks(now.root);
    }
    place_feeders(now);
    for (const int id : members) scope_->close(id);
    return strip_loop_;
  }

 private:
  const AccessPattern* panel() const { return kernel_->panel < 0 ? nullptr : &core_->reads[kernel_->panel]; }

  void treat_operand(size_t index) {
    const AccessPattern& pattern = core_->reads[index];
    Stage operand = scope_->stage(pattern.stage);
    const bool is_vector = tile_->vector >= 0 && pattern.moves(tile_->vector);
    const Treatment treatment = kernel_->operands[index];
    if (treatment == Treatment::packed) return pack(pattern, is_vector);
    if (is_inlined(treatment)) {
      const int source = (*scope_)[pattern.stage].producers.at(0);
      operand.compute_inline();
      operand = scope_->stage(source);
    }
    if (treatment == Treatment::as_is || treatment == Treatment::inlined) return;
    const View view = is_inlined(treatment) ? scope_->view(core_->stage) : *core_;
    const auto reach = std::ranges::find(view.reaches, operand.id(), &Reach::stage);
    if (reach == view.reaches.end()) return;
    const int along = is_vector ? tile_->vector : longest_term(*core_);
    const auto axis =
        std::ranges::find_if(reach->axes, [&](const Reach::Along& candidate) { return candidate.slopes[along] != 0; });
    if (axis == reach->axes.end()) return;
    if (is_inlined(treatment) || group_->feeder(pattern.stage) == nullptr)
      operand = operand.cache_read({scope_->stage(core_->stage)});
    move_innermost(operand, axis - reach->axes.begin());
  }

  /// Copies an operand into the order [tiles, terms, within the tile].
  void pack(const AccessPattern& pattern, bool is_vector) {
    const Expr read = reads_of((*scope_)[core_->stage], pattern.stage)[0];
    std::vector<int> axis_of;  // the copy's axis for each dimension
    int axes = 0;
    for (const Axis& loop : core_loops_) axis_of.push_back(depends_on(read, loop) ? axes++ : -1);

    Stage copy = scope_->stage(core_->stage).reindex(scope_->stage(pattern.stage));
    const StageState& source = (*scope_)[pattern.stage];
    const bool is_bound = scope_->is_bound(pattern.stage);
    if (is_bound && scope_->is_open(pattern.stage) && source.consumers.size() == 1 && !source.formula.combiner &&
        source.formula.values[0]->depth < 100) {
      scope_->stage(pattern.stage).compute_inline();
    }
    const auto is_cut = [&](size_t d) {
      const bool straddles = static_cast<int>(d) == tile_->rows && tile_->rows_outer >= 0;
      return axis_of[d] >= 0 && tile_->factors[d] > 1 && !straddles &&
             (is_bound || (is_vector && static_cast<int>(d) == tile_->vector));
    };
    // An operand that is used once comes from memory, which serves several streams faster than one.
    Extents units = tile_->factors;
    if (is_bound && is_vector && pattern.footprint(core_->extents()) >= core_->elements * core_->terms)
      units[tile_->vector] = tile_->lanes;
    copy.transform_layout([&](const std::vector<Expr>& old) {
      std::vector<Expr> indices, within;
      for (const size_t d : kernel_->order) {
        if (axis_of[d] >= 0) indices.push_back(is_cut(d) ? old[axis_of[d]] / units[d] : old[axis_of[d]]);
        if (is_cut(d) && static_cast<int>(d) != tile_->vector) within.push_back(old[axis_of[d]] % units[d]);
      }
      for (const size_t d : kernel_->terms.dims) {
        if (axis_of[d] >= 0) indices.push_back(old[axis_of[d]]);
      }
      if (tile_->vector >= 0 && is_cut(tile_->vector))
        within.push_back(old[axis_of[tile_->vector]] % units[tile_->vector]);
      indices.insert(indices.end(), within.begin(), within.end());
      return indices;
    });
  }

  void lay_out_anchor() {
    const Stage anchor = scope_->stage(core_->stage);
    for (size_t d = 0; d < core_->dims.size(); ++d) anchor_dims_.push_back(d);
    if (tile_->vector < 0) return;
    const std::vector<size_t> order = move_innermost(anchor, tile_->vector);
    for (size_t axis = 0; axis < order.size(); ++axis) {
      core_loops_[order[axis]] = anchor.axes()[axis];
      anchor_dims_[axis] = order[axis];
    }
  }

  /// By what to lengthen the block along a guessed dimension that memory runs along, and that the plan would rather
  /// not cut at all.
  int64_t lengthening(size_t d) const {
    if (!core_->dims[d].guessed || plan_->block[d] != core_->dims[d].extent) return 1;
    if (plan_->sliding >= 0) return core_->write.strides[d] <= most_colours ? longer_sliding_rows : 1;
    const bool is_fed = plan_->feed_locally && !plan_->sharing[d] && has_feeders_;
    const bool is_stored = is_fed || (group_->anchor && !kernel_->in_registers);
    return !is_stored && group_->root.write.strides[group_->root_dim(d)] == 1 ? longer_rows : 1;
  }

  /// The loop over the strip's boxes becomes the root's outermost.
  void cut_into_strips() {
    std::vector<size_t> cut;
    for (size_t d = 0; d < root_loops_.size(); ++d) {
      if (group_->root.dims[d].cut) cut.push_back(d);
    }
    const StageState& state = (*scope_)[root_.id()];
    const UnfoldedNest nest = unfold(state.nest, {}, false);
    std::ranges::stable_sort(cut, {}, [&](size_t d) {
      return std::ranges::find_if(scope_->strip()->order, [&](size_t axis) {
        return depends_on(nest.values.at(state.formula.axes[axis]), nest.variables[d]);
      });
    });
    std::vector<Axis> outer;
    for (const size_t d : cut) {
      const auto [boxes, inner] = root_.split(root_loops_[d], group_->root.dims[d].extent);
      outer.push_back(boxes);
      root_loops_[d] = inner;
    }
    if (outer.empty()) return;
    std::vector<Axis> order = outer;
    order.insert(order.end(), root_loops_.begin(), root_loops_.end());
    strip_loop_ = fuse_all(root_.reorder(order), outer);
    block_loops_.push_back(strip_loop_);
  }

  /// Splits the root's loops by the block, and leaves the inner parts in `root_loops_`.
  void cut_into_blocks() {
    Extents box = root_box(*group_, plan_->block);
    std::vector<bool> reusing(box.size()), is_cut(box.size());
    for (size_t d = 0; d < core_->dims.size(); ++d) {
      const int paired = core_->dims[d].reduction ? -1 : group_->root_dim(d);
      if (paired < 0) continue;
      reusing[paired] = plan_->feed_locally ? plan_->shares_feeders(d) : plan_->reusing[d];
      is_cut[paired] = core_->dims[d].symbolic || box[paired] < group_->root.dims[paired].extent;
      if (core_->dims[d].symbolic) box[paired] = round_up(box[paired], tile_->factors[d]) * lengthening(d);
    }
    std::array<std::vector<Axis>, 2> outer;
    for (size_t d = 0; d < box.size(); ++d) {
      if (!is_cut[d]) continue;
      const auto [blocks, inner] = root_.split(root_loops_[d], box[d]);
      outer[reusing[d] == plan_->reusing_first ? 0 : 1].push_back(blocks);
      root_loops_[d] = inner;
    }
    if (!plan_->feed_locally) outer[0].insert(outer[0].end(), outer[1].begin(), outer[1].end());
    if (!plan_->feed_locally) outer[1].clear();
    std::vector<Axis> order = outer[0];
    for (const auto* part : {&outer[1], &root_loops_}) order.insert(order.end(), part->begin(), part->end());
    root_.reorder(order);
    if (!outer[0].empty()) {
      feeding_loop_ = fuse_all(root_, outer[0]);
      if (plan_->parallel) root_.parallel(feeding_loop_);
      block_loops_.push_back(feeding_loop_);
    }
    block_loops_.insert(block_loops_.end(), outer[1].begin(), outer[1].end());
  }

  void cut_into_steps() {
    Axis& rows = root_loops_[plan_->sliding];
    const auto [steps, inner] = root_.split(rows, plan_->steps_box(*core_)[plan_->sliding]);
    block_loops_.push_back(step_loop_ = steps);
    rows = inner;
  }

  /// Each tile goes from the anchor's registers through the root's formula.
  void fuse_tiles() {
    std::vector<Axis> loops(core_->dims.size()), order = block_loops_;
    for (size_t d = 0; d < root_loops_.size(); ++d) {
      const auto paired = std::ranges::find(group_->root_dims, static_cast<int>(d));
      (paired == group_->root_dims.end() ? order.emplace_back() : loops[paired - group_->root_dims.begin()]) =
          root_loops_[d];
    }
    View stored = *group_->epilogue;
    stored.is_reduction = false;
    Tile joined = *tile_;
    joined.is_joined = group_->root.chain > 0;
    const TiledLoops tiled = cut_into_tiles(root_, stored, loops, joined);
    for (const size_t d : kernel_->order) {
      if (tiled.outer[d].defined()) order.push_back(tiled.outer[d]);
    }
    tiled.finish(root_, order);

    Stage anchor = scope_->stage(core_->stage);
    if (!order.empty()) anchor.compute_at(root_, order.back());
    tile_anchor(anchor);
  }

  /// The anchor fills a block in memory, and the root makes a pass of its own over that.
  void fuse_blocks(const View& root) {
    const Tile pass = best_tile(root, root_box(*group_, plan_->block), scope_->target());
    if (const int axis = axis_to_transpose(root, pass); axis >= 0) {
      transpose_apart(root, axis);
    } else {
      tile_in_storage_order(root_, root, block_loops_, root_loops_, pass);
    }
    Stage anchor = scope_->stage(core_->stage);
    if (!block_loops_.empty()) anchor.compute_at(root_, block_loops_.back());
    tile_anchor(anchor);
  }

  /// A tile of cases has no room for the neighbours that would fill its stores. If its lanes lie far apart in the root,
  /// this is the axis that they run along; else -1.
  int axis_to_transpose(const View& root, const Tile& pass) const {
    if (cases_of(root) == 1 || pass.vector < 0 || root.write.strides[pass.vector] == 1) return -1;
    const int64_t run = pass.factors[root.write.order[0]];
    if (run * root.write.element_bytes % least_vector_bytes == 0) return -1;
    const std::vector<Axis>& axes = (*scope_)[root_.id()].formula.axes;
    const auto axis = std::ranges::find_if(axes, [&](const Axis& a) { return a.same_as(root.dims[pass.vector].loop); });
    return axis == axes.end() ? -1 : static_cast<int>(axis - axes.begin());
  }

  /// The root's formula fills a second block, with its lanes side by side, and the root only transposes that.
  void transpose_apart(const View& root, int axis) {
    Stage local = root_.cache_write();
    move_innermost(local, axis);
    split_digits(*scope_, local.id());
    if (!block_loops_.empty()) local.compute_at(root_, block_loops_.back());
    const View cases = scope_->view(local.id());
    tile_in_storage_order(local, cases, {}, loops_of(cases), best_tile(cases, cases.extents(), scope_->target()));
    scope_->close(local.id());

    // The copy needs no digits along its rows.
    const int64_t row = estimate(scope_->graph(), (*scope_)[root_.id()].shape.back());
    size_t first = root_loops_.size() - 1;
    while (first > 0 && root.write.moves(first - 1) && root.write.strides[first - 1] < row) --first;
    fuse_all(root_, {root_loops_.begin() + static_cast<ptrdiff_t>(first), root_loops_.end()});
    const View copy = scope_->view(root_.id());
    std::vector<Axis> loops = loops_of(copy);
    Extents box = copy.extents();
    std::fill_n(loops.begin(), block_loops_.size(), Axis());
    std::fill_n(box.begin(), block_loops_.size(), 1);
    tile_in_storage_order(root_, copy, block_loops_, loops, best_tile(copy, box, scope_->target()));
  }

  /// No hardware can guess the next row of a large table.
  void prefetch_looked_up_rows(Stage anchor, const Axis& loop) const {
    if (tile_->rows >= 0 || kernel_->unroll > 1) return;
    std::set<int> tables;
    for (const Expr& read : accesses_of((*scope_)[anchor.id()].formula)) {
      const int id = as<Access>(read)->stage;
      const bool is_large = scope_->size_of(id) * byte_size(read->type) > real(scope_->target().l2_bytes);
      const auto moves = [&](const Expr& index) { return depends_on(index, loop); };
      if (is_large && read->args.size() > 1 && read->args[0]->reads && moves(read->args[0]) &&
          std::none_of(read->args.begin() + 1, read->args.end(), moves))
        tables.insert(id);
    }
    for (const int id : tables) anchor.prefetch(scope_->stage(id), loop, looked_up_distance);
  }

  /// Unrolls the innermost of the loops over terms, and prefetches in it.
  void refine_inner_loop(Stage anchor, std::vector<Axis>& terms) const {
    Axis loop = terms.back();
    if (kernel_->unroll > 1) {
      const auto [outer, inner] = anchor.split(loop, kernel_->unroll);
      anchor.unroll(inner);
      terms.back() = loop = outer;
      terms.push_back(inner);
    }
    prefetch_looked_up_rows(anchor, loop);
    if (!kernel_->prefetches) return;
    const auto bound_size = [&](int id) { return scope_->is_bound(id) ? scope_->size_of(id) : 0; };
    const int largest = std::ranges::max((*scope_)[anchor.id()].producers, {}, bound_size);
    anchor.prefetch(scope_->stage(largest), loop, prefetch_distance / kernel_->unroll);
  }

  void tile_anchor(Stage anchor) const {
    const TermLoops& plan = kernel_->terms;
    std::vector<Axis> terms = term_loops(anchor, core_loops_, plan.dims, *tile_), chunks;
    if (plan.fuses_last) {
      anchor.reorder(terms);
      const Axis last = terms.back();
      terms.pop_back();
      terms.back() = anchor.fuse(terms.back(), last);
    }
    if (plan.cut >= 0) {
      chunks.assign(terms.begin(), terms.begin() + plan.cut + 1);
      terms.erase(terms.begin(), terms.begin() + plan.cut + 1);
    }
    if (plan.part > 1) {
      const auto [outer, inner] = anchor.split(chunks.back(), plan.part);
      chunks.back() = outer;
      terms.insert(terms.begin(), inner);
    }
    if (!terms.empty()) refine_inner_loop(anchor, terms);
    const TiledLoops tiled = cut_into_tiles(anchor, *core_, core_loops_, *tile_);
    std::vector<Axis> order;
    for (const size_t d : kernel_->order) {
      if (panel() != nullptr && !panel()->moves(d)) order.insert(order.end(), chunks.begin(), chunks.end());
      if (panel() != nullptr && !panel()->moves(d)) chunks.clear();
      order.push_back(tiled.outer[d]);
    }
    for (const auto* part : {&chunks, &terms}) order.insert(order.end(), part->begin(), part->end());
    tiled.finish(anchor, order);
  }

  void place_feeders(const Group& now) {
    if (!feeding_loop_.defined() || now.feeders.empty()) return;
    const Extents box = plan_->fed_box(*core_);
    Extents anchor_box;
    for (const size_t d : anchor_dims_) anchor_box.push_back(box[d]);
    const auto regions = feeder_regions(now, root_box(*group_, box), anchor_box, count_boxes(*core_, box).exact);
    for (size_t i = 0; i < regions.size(); ++i) {
      if (!regions[i]) continue;
      View view = now.feeders[i];
      // However many rows there are, a step has the same number.
      for (Dim& dim : view.dims) dim.guessed = dim.guessed && !step_loop_.defined();
      Stage feeder = scope_->stage(view.stage).compute_at(root_, step_loop_.defined() ? step_loop_ : feeding_loop_);
      if (step_loop_.defined()) feeder.store_at(root_, feeding_loop_);
      const Extents computed = step_loop_.defined() ? new_in_a_step(now, i) : *regions[i];
      tile_in_storage_order(feeder, view, {}, loops_of(view), best_tile(view, computed, scope_->target()));
      scope_->close(view.stage);
    }
    if (step_loop_.defined()) prefetch_sources(now);
  }

  /// The box that a sliding feeder computes in each step.
  Extents new_in_a_step(const Group& now, size_t feeder) const {
    const auto region = [&](int64_t steps) {
      const Extents box = plan_->steps_box(*core_, steps);
      return feeder_regions(now, box, box, 0)[feeder].value_or(Extents{});
    };
    Extents box = region(1);
    const Extents later = region(2);
    for (size_t d = 0; d < box.size(); ++d) box[d] = later[d] > box[d] ? later[d] - box[d] : box[d];
    return box;
  }

  /// The first feeders would wait for memory while the core idles, and the root would compute while memory idles. So
  /// the root fetches what the next step reads of the large tensors.
  void prefetch_sources(const Group& now) {
    const Target& target = scope_->target();
    const double operations = core_->elements * core_->operations * core_->element_bytes / target.vector_bytes;
    std::set<int> sources;
    for (const View& feeder : now.feeders) {
      for (const AccessPattern& pattern : feeder.reads) {
        const double bytes = scope_->size_of(pattern.stage) * pattern.element_bytes;
        if (bytes > real(target.l2_bytes * target.threads) && bytes / line_bytes * operations_of_a_line <= operations &&
            (*scope_)[feeder.stage].at && now.feeder(pattern.stage) == nullptr)
          sources.insert(pattern.stage);
      }
    }
    for (const int id : sources) root_.prefetch(scope_->stage(id), step_loop_, 1);
  }

  Scope* scope_;
  const Group* group_;
  const Plan* plan_;
  const Microkernel* kernel_;
  const Tile* tile_;
  const View* core_;
  Stage root_;
  std::vector<Axis> core_loops_;  ///< by dimension of the plan
  std::vector<Axis> root_loops_;
  std::vector<size_t> anchor_dims_;  ///< the plan's dimension for each of the anchor as laid out
  std::vector<Axis> block_loops_;
  Axis strip_loop_;
  Axis feeding_loop_;
  Axis step_loop_;
  bool has_feeders_ = false;
};

}  // namespace

Axis apply_plan(Scope& scope, const Group& group, const Plan& plan) { return PlanApplier(scope, group, plan).apply(); }

}  // namespace weft::rules
