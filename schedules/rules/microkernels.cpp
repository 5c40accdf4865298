#include <weft/schedules/rules/microkernels.h>

#include <algorithm>
#include <cmath>

namespace weft::rules {
namespace {

constexpr double line_bytes = 64;

class MicrokernelSearch {
 public:
  MicrokernelSearch(const Scope& scope, const Group& group)
      : scope_(&scope), group_(&group), core_(&group.core()), extents_(core_->extents()) {
    for (size_t d = 0; d < core_->dims.size(); ++d) {
      if (core_->dims[d].reduction && (longest_term_ < 0 || extents_[d] > extents_[longest_term_]))
        longest_term_ = static_cast<int>(d);
    }
    for (const Walk& walk : core_->reads) {
      freedoms_.push_back(!can_copy(walk)              ? Freedom::none
                          : scope.is_bound(walk.stage) ? Freedom::free
                                                       : Freedom::costly);
    }
  }

  std::vector<Microkernel> run(size_t most_of_a_kind) {
    most_of_a_kind_ = most_of_a_kind;
    if (!group_->anchor) {
      add(*core_, {core_, extents_}, false, -1);
      return std::move(found_);
    }
    add_levels(*core_, -1);
    for (size_t i = 0; i < core_->reads.size(); ++i) {
      const int stage = core_->reads[i].stage;
      if (group_->feeder(stage) != nullptr && is_padding((*scope_)[stage]) && can_copy(core_->reads[i]))
        add_levels(with_tests(stage), static_cast<int>(i));
    }
    return std::move(found_);
  }

 private:
  /// Whether the operand is read in one way, which a copy can then be laid out for.
  bool can_copy(const Walk& walk) const {
    if (!group_->anchor || !scope_->is_contraction(core_->stage) || walk.copies > 1 ||
        (*scope_)[walk.stage].types.size() > 1)
      return false;
    const std::vector<Expr> reads = reads_of((*scope_)[core_->stage], walk.stage);
    return reads.size() == 1 && std::ranges::none_of(reads[0]->args, [](const Expr& index) { return index->reads; });
  }

  /// The anchor as it would be with its padded operand inlined.
  View with_tests(int padded) const {
    View view = *core_;
    const Reach& reach = *std::ranges::find(view.reaches, padded, &Reach::stage);
    for (size_t axis = 0; axis < reach.axes.size(); ++axis) {
      for (size_t d = 0; group_->feeder(padded)->dims[axis].tested && d < view.dims.size(); ++d) {
        view.dims[d].tested = view.dims[d].tested || reach.axes[axis].slopes[d] != 0;
      }
    }
    return view;
  }

  void add_levels(const View& view, int inlined) {
    std::vector<Freedom> freedoms = freedoms_;
    if (inlined >= 0) freedoms[inlined] = Freedom::none;
    if (group_->epilogue)
      add(view, {&view, extents_, freedoms, Freedom::none, &*group_->epilogue, false}, true, inlined);
    if (inlined < 0 || !group_->epilogue) add(view, {&view, extents_, freedoms, Freedom::free}, false, inlined);
  }

  void add(const View& view, const TileProblem& problem, bool in_registers, int inlined) {
    std::map<int, size_t> taken;  // by vector dimension
    const std::vector<Tile> tiles = rank_tiles(problem, scope_->target());
    const double best = tiles[0].cycles_for(view, extents_);
    for (const Tile& tile : tiles) {
      if (tile.cycles_for(view, extents_) > 2 * best) break;
      if (++taken[tile.vector] > most_of_a_kind_) continue;
      treat_operands({tile, in_registers, std::vector<Treatment>(view.reads.size()), -1}, 0, inlined);
    }
  }

  /// Whether packing in the order of the loops makes the operand no larger: it is no sliding window.
  bool packs_tightly(const Walk& walk) const {
    double iterations = 1;
    for (const size_t d : walk.order) iterations *= static_cast<double>(extents_[d]);
    const bool fixed = std::ranges::none_of(walk.order, [&](size_t d) { return core_->dims[d].symbolic; });
    return iterations <= (scope_->is_bound(walk.stage) ? 4 : 1.1) * size_of((*scope_)[walk.stage]) &&
           (fixed || !scope_->is_bound(walk.stage));
  }

  /// Whether just one of the operand's own axes runs along the dimension, an element a step.
  bool has_axis_for(const Walk& walk, int dim) const {
    // A feeder that is unrolled into cases has been given its best vector axis already.
    const View* feeder = group_->feeder(walk.stage);
    if (feeder != nullptr && std::ranges::any_of(feeder->dims, &Dim::structural)) return false;
    const Reach& reach = *std::ranges::find(core_->reaches, walk.stage, &Reach::stage);
    double slopes = 0;
    for (const Reach::Along& axis : reach.axes) slopes += axis.slopes[dim];
    return slopes == 1;
  }

  /// What reading an operand where it lies adds to a tile's time, as a share of it.
  double scatter_penalty(const Walk& walk, const Tile& tile) const {
    Extents box = tile.factors;
    double run = 1;  // of neighbouring elements
    bool aliases = false;
    for (const size_t d : walk.order) {
      if (core_->dims[d].reduction) box[d] = extents_[d];
      const auto stride = static_cast<double>(walk.strides[d]);
      if (stride <= std::max(run, 4.0)) run += stride * static_cast<double>(box[d] - 1);
      // Strides of a large power of two fall into few cache sets. Memory of our own avoids them.
      aliases = aliases || (box[d] >= 16 && walk.strides[d] * walk.element_bytes % 1024 == 0);
    }
    const double runs = walk.footprint(box) / run, lines = runs * (run * walk.element_bytes / line_bytes + 1);
    // Where it lies, the operand also decides the innermost loop, which may be short.
    const auto inner =
        std::ranges::find_if(walk.order, [&](size_t d) { return core_->dims[d].reduction && tile.factors[d] == 1; });
    const double short_loop =
        inner == walk.order.end() || extents_[*inner] >= 8 ? 0 : 0.4 / static_cast<double>(extents_[*inner]);
    const double fixed = short_loop + (aliases && !(*scope_)[walk.stage].is_computed() ? 0.4 : 0);
    if (lines * line_bytes <= static_cast<double>(scope_->target().l1_bytes) / 4) return fixed;
    // Each run starts with a miss that nothing has fetched ahead. Vectors are mostly reused from the first cache level.
    return fixed + runs * (tile.vector >= 0 && walk.moves(tile.vector) ? 0.6 : 4) / tile.cycles;
  }

  /// Adds the microkernel with each sensible treatment of the operands from `index` on.
  void treat_operands(Microkernel kernel, size_t index, int inlined) {
    if (index == kernel.operands.size()) {
      found_.push_back(std::move(kernel));
      return;
    }
    const Walk& walk = core_->reads[index];
    const Tile& tile = kernel.tile;
    const auto next = [&](Treatment treatment, double penalty, int inner_term) {
      Microkernel treated = kernel;
      treated.operands[index] = treatment;
      // A plan counts its copies itself.
      if (treatment >= Treatment::permuted && freedoms_[index] == Freedom::costly)
        treated.tile.cycles -= std::exchange(treated.tile.copy_cycles, 0);
      treated.tile.cycles *= 1 + penalty;
      treated.inner_term = std::max(treated.inner_term, inner_term);
      treat_operands(std::move(treated), index + 1, inlined);
    };
    const bool is_vector = tile.vector >= 0 && walk.moves(tile.vector);
    if (static_cast<int>(index) == inlined) return next(Treatment::inlined, scatter_penalty(walk, tile), -1);
    if (freedoms_[index] == Freedom::none) return next(Treatment::as_is, 0, -1);
    if (freedoms_[index] == Freedom::free) {
      const bool in_tile = is_vector || (tile.rows >= 0 && walk.moves(tile.rows));
      const bool is_computed = (*scope_)[walk.stage].is_computed();
      return next(packs_tightly(walk) && (in_tile || is_computed) ? Treatment::packed : Treatment::as_is, 0, -1);
    }
    const double where_it_lies = load_cycles(walk, tile.vector, tile.lanes);
    const int along = is_vector ? tile.vector : longest_term_;
    const bool is_scattered =
        is_vector ? where_it_lies > 1 : along >= 0 && extents_[along] >= 8 && walk.strides[along] > 1;
    const Treatment copy =
        packs_tightly(walk) && group_->feeder(walk.stage) == nullptr ? Treatment::packed : Treatment::permuted;
    const bool can_help = copy == Treatment::packed
                              ? is_scattered || (is_vector && scatter_penalty(walk, tile) > 0.02)
                              : is_scattered && has_axis_for(walk, along) && walk.strides[along] > 4;
    if (can_help) next(copy, 0, is_vector ? -1 : along);
    // Tiles were ranked as if a cheaper copy were made.
    const double unpaid = is_vector && is_scattered ? (where_it_lies - 0.5) * tile.loads(walk) /
                                                          (volume(tile.factors) / static_cast<double>(tile.lanes)) * 2
                                                    : 0;
    if (!can_help || unpaid < 1) next(Treatment::as_is, scatter_penalty(walk, tile) + unpaid, -1);
  }

  const Scope* scope_;
  const Group* group_;
  const View* core_;
  Extents extents_;
  std::vector<Freedom> freedoms_;
  int longest_term_ = -1;
  size_t most_of_a_kind_ = 1;
  std::vector<Microkernel> found_;
};

}  // namespace

std::vector<Microkernel> best_microkernels(const Scope& scope, const Group& group, size_t most_of_a_kind) {
  return MicrokernelSearch(scope, group).run(most_of_a_kind);
}

double vector_cycles(const View& view, bool transposes) {
  double cases = 1, loads = 0;
  for (const Dim& dim : view.dims) cases *= dim.structural && !dim.reduction ? static_cast<double>(dim.extent) : 1;
  for (const Walk& walk : view.reads) loads += walk.copies / cases;
  return view.terms * std::max(view.operations / std::sqrt(cases) / 2, 0.6 * loads) +
         (transposes ? transposing_cycles : 1);
}

}  // namespace weft::rules
