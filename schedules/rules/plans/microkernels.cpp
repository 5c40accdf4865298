#include <weft/schedules/rules/plans/microkernels.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>
#include <cmath>

namespace weft::rules {
namespace {

// Limits on the search.
/// How many times its own size a packed copy may take: one made at bind, and one made in every call.
constexpr double most_bound_growth = 4, most_growth = 1.1;
/// A loop over terms that is shorter is not worth a copy for its sake, and one that is longer is left unfused.
constexpr int64_t short_loop = 8, long_loop = 16;
/// Strides up to this are read with shuffles, not from a permuted copy.
constexpr int64_t short_stride = 4;
/// An operand that padding enlarges by the first is worth testing for in a long contraction, and by the second
/// anywhere.
constexpr double much_padding = 1.05, mostly_padding = 2;
/// The share of the first cache level that a held panel may fill.
constexpr double panel_share = 0.75;
/// Up to these, a term takes so few cycles that counting it would show.
constexpr double few_operations = 2, few_vectors = 8;

const Reach& reach_of(const View& view, int stage) { return *std::ranges::find(view.reaches, stage, &Reach::stage); }

/// The anchor as it would be with a padded operand inlined.
View with_tests(View view, const View& padded) {
  const Reach& reach = reach_of(view, padded.stage);
  for (size_t axis = 0; axis < reach.axes.size(); ++axis) {
    for (size_t d = 0; padded.dims[axis].tested && d < view.dims.size(); ++d)
      view.dims[d].tested = view.dims[d].tested || reach.axes[axis].slopes[d] != 0;
  }
  return view;
}

/// How many times larger a padded operand is than what it pads.
double growth_by_padding(const Scope& scope, int padded) {
  return scope.size_of(padded) / scope.size_of(scope[padded].producers[0]);
}

/// The pattern once the operand's axis that runs along `dim` is stored innermost.
AccessPattern permuted(const View& view, AccessPattern pattern, int dim) {
  std::vector<const Reach::Along*> axes;
  for (const Reach::Along& axis : reach_of(view, pattern.stage).axes) axes.push_back(&axis);
  const auto moved = std::ranges::find_if(axes, [&](const Reach::Along* axis) { return axis->slopes[dim] != 0; });
  if (moved != axes.end()) std::rotate(moved, moved + 1, axes.end());
  for (const size_t d : pattern.order) {
    double stride = 0;
    for (const Reach::Along* axis : axes) stride = stride * real(axis->extent) + axis->slopes[d];
    pattern.strides[d] = static_cast<int64_t>(std::clamp(stride, 1.0, 0x1p48));
  }
  pattern.sort_dims();
  return pattern;
}

/// Whether the innermost loop over terms is a long one, with no unrolled taps inside.
bool has_long_inner_loop(const Microkernel& kernel) {
  return kernel.terms.trips >= long_loop && kernel.tile.factors[kernel.terms.dims.back()] == 1;
}

}  // namespace

Touched touched_by_tile(const View& view, const AccessPattern& pattern, const Tile& tile) {
  Extents box = tile.factors;
  for (const size_t d : pattern.order) box[d] = view.dims[d].reduction ? view.dims[d].extent : box[d];
  return pattern.touched(box);
}

Microkernels::Microkernels(const Scope& scope, const Group& group)
    : scope_(&scope),
      group_(&group),
      core_(&group.core()),
      extents_(core_->extents()),
      is_contraction_(group.anchor && scope.is_contraction(core_->stage)),
      streamed_(streamed_operand(scope, *core_)) {
  const auto add_settings = [&](const View& view, int inlined) {
    const double growth = inlined < 0 ? 1 : growth_by_padding(scope, view.reads[inlined].stage);
    const bool most = growth > mostly_padding;
    // The settings must be the same under every guess.
    const auto is_long = [](const Dim& dim) { return dim.reduction && (dim.symbolic || dim.extent >= 2 * long_loop); };
    const bool much = growth > much_padding && std::ranges::any_of(view.dims, is_long);
    if (group.epilogue) settings_.push_back({view, true, inlined, most, much});
    if (inlined < 0 || most || much || !group.epilogue) settings_.push_back({view, false, inlined, most, much});
  };
  add_settings(*core_, -1);
  double most_bound = 0;
  for (int i = 0; i < std::ssize(core_->reads); ++i) {
    const AccessPattern& pattern = core_->reads[i];
    const Operand& operand =
        operands_.emplace_back(Operand{scope.is_bound(pattern.stage), can_copy(pattern), packs_tightly(pattern)});
    const View* feeder = group.feeder(pattern.stage);
    // Its source would then be read in a second way, for which no copy could be laid out.
    const auto is_operand = [&](int source) { return std::ranges::count(scope[core_->stage].producers, source) > 0; };
    if (feeder != nullptr && operand.can_copy && is_padding(scope[pattern.stage]) &&
        std::ranges::none_of(scope[pattern.stage].producers, is_operand))
      add_settings(with_tests(*core_, *feeder), i);
    if (is_contraction_ && operand.is_bound && pattern.footprint(extents_) > most_bound) {
      most_bound = pattern.footprint(extents_);
      prefetchable_ = i;
    }
  }
}

const TileSetting& Microkernels::setting_of(const Microkernel& kernel) const {
  const auto inlined = std::ranges::find_if(kernel.operands, is_inlined);
  return *std::ranges::find_if(settings_, [&](const TileSetting& setting) {
    return setting.in_registers == kernel.in_registers &&
           setting.inlined == (inlined == kernel.operands.end() ? -1 : inlined - kernel.operands.begin());
  });
}

/// Whether the operand is read in one way, which a copy can then be laid out for.
bool Microkernels::can_copy(const AccessPattern& pattern) const {
  if (!is_contraction_ || pattern.copies > 1 || (*scope_)[pattern.stage].types.size() > 1) return false;
  const std::vector<Expr> reads = reads_of((*scope_)[core_->stage], pattern.stage);
  return reads.size() == 1 && std::ranges::none_of(reads[0]->args, [](const Expr& index) { return index->reads; });
}

/// Whether packing in the order of the loops makes the operand no larger: it is no sliding window.
bool Microkernels::packs_tightly(const AccessPattern& pattern) const {
  double iterations = 1;
  for (const size_t d : pattern.order) iterations *= real(extents_[d]);
  const bool is_bound = scope_->is_bound(pattern.stage);
  const bool fixed = std::ranges::none_of(pattern.order, [&](size_t d) { return core_->dims[d].symbolic; });
  return iterations <= (is_bound ? most_bound_growth : most_growth) * scope_->size_of(pattern.stage) &&
         (fixed || !is_bound);
}

/// Whether just one of the operand's own axes runs along the dimension, an element a step.
bool Microkernels::has_axis_for(const AccessPattern& pattern, int dim) const {
  // A feeder that is unrolled into cases has been given its best vector axis already.
  const View* feeder = group_->feeder(pattern.stage);
  if (feeder != nullptr && std::ranges::any_of(feeder->dims, &Dim::structural)) return false;
  double slopes = 0;
  for (const Reach::Along& axis : reach_of(*core_, pattern.stage).axes) slopes += axis.slopes[dim];
  return slopes == 1;
}

/// The copy that would bring together what the innermost loop reads of an operand, or `as_is` if there is none.
Treatment Microkernels::copy_for(const Tile& tile, size_t operand) const {
  const AccessPattern& pattern = core_->reads[operand];
  const Operand& facts = operands_[operand];
  if (!facts.can_copy) return Treatment::as_is;
  // A strip may start anywhere along a dimension that it cuts, and packed tiles would not start there too.
  const auto is_misaligned = [&](size_t d) {
    return core_->dims[d].cut && tile.factors[d] > 1 && (facts.is_bound || static_cast<int>(d) == tile.vector);
  };
  if (facts.packs_tightly && group_->feeder(pattern.stage) == nullptr &&
      std::ranges::none_of(pattern.order, is_misaligned))
    return Treatment::packed;
  const int along = tile.is_along_lanes(pattern) ? tile.vector : longest_term(*core_);
  return !facts.is_bound && along >= 0 && pattern.strides[along] > short_stride && has_axis_for(pattern, along)
             ? Treatment::permuted
             : Treatment::as_is;
}

bool Microkernels::can_make_dense(const TileSetting& setting, const Tile& tile, size_t operand) const {
  return static_cast<int>(operand) != setting.inlined && copy_for(tile, operand) != Treatment::as_is;
}

std::vector<Treatment> Microkernels::treatments(const TileSetting& setting, const Tile& tile, size_t operand) const {
  const AccessPattern& pattern = core_->reads[operand];
  const Treatment copy = copy_for(tile, operand);
  const bool is_vector = tile.is_along_lanes(pattern);
  if (static_cast<int>(operand) == setting.inlined) {
    if (setting.skips_much && copy == Treatment::permuted && !is_vector)
      return {Treatment::inlined, Treatment::skipped};
    return {Treatment::inlined};
  }
  if (copy == Treatment::as_is) return {copy};
  if (operands_[operand].is_bound) {
    const bool in_tile = is_vector || (tile.rows >= 0 && pattern.moves(tile.rows));
    return {in_tile || (*scope_)[pattern.stage].is_computed() ? copy : Treatment::as_is};
  }
  const int term = longest_term(*core_);
  const bool is_scattered = is_vector ? lane_access(pattern, tile.vector, tile.lanes) != LaneAccess::dense ||
                                            touched_by_tile(*core_, pattern, tile).runs >= many_rows
                                      : term >= 0 && extents_[term] >= short_loop && pattern.strides[term] > 1;
  if (is_scattered) return {copy, Treatment::as_is};
  return {Treatment::as_is};
}

/// The terms follow the streamed operand, though that may make the innermost loop a short one.
TermLoops Microkernels::term_loops_of(const Microkernel& kernel) const {
  const Tile& tile = kernel.tile;
  TermLoops loops{term_order(*core_, streamed_ < 0 ? core_->write : kernel.patterns[streamed_], tile)};
  // A test that skips most terms stands outside the loops that it does not depend on.
  if (const TileSetting& setting = setting_of(kernel); setting.skips_most)
    std::ranges::stable_partition(loops.dims,
                                  [&](size_t d) { return setting.view.dims[d].tested && tile.factors[d] == 1; });
  Extents extents;
  for (const size_t d : loops.dims) extents.push_back(extents_[d]);
  if (extents.size() >= 2 && extents.back() < long_loop && tile.factors[loops.dims.back()] == 1) {
    const size_t inner = loops.dims.back(), outer = loops.dims[extents.size() - 2];
    const auto is_plain = [&](size_t d) {
      return !core_->dims[d].symbolic && !core_->dims[d].tested && !core_->dims[d].bounded;
    };
    loops.fuses_last = is_plain(inner) && is_plain(outer);
    for (size_t i = 0; i < kernel.operands.size(); ++i) {
      const AccessPattern& pattern = core_->reads[i];
      const bool runs_on = !pattern.irregular[outer] && !pattern.irregular[inner] &&
                           real(pattern.strides[outer]) == real(pattern.strides[inner]) * real(extents.back());
      loops.fuses_last = loops.fuses_last && (kernel.operands[i] == Treatment::packed ||
                                              (kernel.operands[i] == Treatment::as_is && runs_on));
    }
    if (loops.fuses_last) {
      extents.pop_back();
      extents.back() *= extents_[inner];
    }
  }

  double most_terms = INFINITY, inside = 1;
  if (kernel.panel >= 0 && !kernel.in_registers) {
    const int64_t term_bytes = tile.factors[tile.vector] * core_->reads[kernel.panel].element_bytes;
    most_terms = std::max(panel_share * real(scope_->target().l1_bytes) / real(term_bytes), 1.0);
  }
  for (auto i = std::ssize(extents) - 1; i >= 0 && loops.cut < 0; --i) {
    const bool is_unrolled = tile.factors[loops.dims[i]] > 1;
    int64_t steps = extents[i];
    if (!is_unrolled && inside * real(steps) > most_terms) {
      steps = ceil_div(steps, ceil_div(steps, static_cast<int64_t>(std::max(most_terms / inside, 1.0))));
      loops.cut = static_cast<int>(i);
      loops.part = steps;
      loops.parts = std::ceil(core_->terms / (inside * real(steps)));
    }
    inside *= real(steps);
    if (!is_unrolled && loops.trips == 1) loops.trips = steps;
  }
  return loops;
}

/// Fills in what follows from the microkernel's choices.
void Microkernels::complete(Microkernel& kernel) const {
  const Tile& tile = kernel.tile;
  kernel.patterns = core_->reads;
  for (size_t i = 0; i < kernel.operands.size(); ++i) {
    const bool is_vector = tile.is_along_lanes(core_->reads[i]);
    const bool follows_terms = kernel.operands[i] == Treatment::packed && !is_vector && !operands_[i].is_bound;
    const int along = is_vector ? tile.vector : longest_term(*core_);
    if (along >= 0 &&
        (kernel.operands[i] == Treatment::permuted || kernel.operands[i] == Treatment::skipped || follows_terms))
      kernel.patterns[i] = permuted(*core_, core_->reads[i], along);
  }
  kernel.terms = term_loops_of(kernel);
  kernel.order = storage_order(*core_, kernel.in_registers ? group_->epilogue->write : core_->write);
  if (kernel.panel < 0) return;
  std::ranges::stable_sort(kernel.order, {}, [&](size_t d) {
    return core_->reads[kernel.panel].moves(d) ? (static_cast<int>(d) == tile.vector ? 1 : 0) : 2;
  });
}

bool Microkernels::can_unroll(const Microkernel& kernel, int64_t factor) const {
  if (!has_long_inner_loop(kernel) || kernel.terms.trips % factor != 0 || core_->own_operations() > few_operations)
    return false;
  const size_t dim = kernel.terms.dims.back();
  const int rows = kernel.tile.rows;
  // The last tile along symbolic rows is a second copy of the loop, and a large tile has no registers to spare for it.
  if (rows >= 0 && core_->dims[rows].symbolic && kernel.tile.vectors(*core_) > few_vectors) return false;
  // Loads that rows share would be kept, and there are no registers for them.
  const auto is_shared = [&](const AccessPattern& pattern) {
    return rows >= 0 && pattern.moves(dim) && pattern.strides[rows] >= pattern.strides[dim] &&
           pattern.strides[rows] < factor * pattern.strides[dim];
  };
  return !core_->dims[dim].tested && !core_->dims[dim].bounded && !core_->dims[dim].symbolic &&
         std::ranges::none_of(core_->reads, is_shared);
}

bool Microkernels::can_prefetch(const Microkernel& kernel) const {
  return prefetchable_ >= 0 && kernel.operands[prefetchable_] == Treatment::packed && has_long_inner_loop(kernel) &&
         core_->reads[prefetchable_].moves(kernel.terms.dims.back());
}

std::vector<Microkernel> Microkernels::around(const TileSetting& setting, const Tile& tile) const {
  std::vector<Microkernel> kernels = {{tile, setting.in_registers, {}}};
  for (size_t i = 0; i < operands_.size(); ++i) {
    const std::vector<Treatment> choices = treatments(setting, tile, i);
    std::vector<Microkernel> longer;
    for (const Microkernel& kernel : kernels) {
      for (const Treatment treatment : choices) longer.emplace_back(kernel).operands.push_back(treatment);
    }
    kernels = std::move(longer);
  }
  const auto held =
      std::ranges::find_if(core_->reads, [&](const AccessPattern& pattern) { return tile.is_along_lanes(pattern); });
  for (size_t i = kernels.size(); is_contraction_ && held != core_->reads.end() && i-- > 0;) {
    kernels.push_back(kernels[i]);
    kernels.back().panel = static_cast<int>(held - core_->reads.begin());
  }
  for (Microkernel& kernel : kernels) {
    complete(kernel);
    kernel.unroll = can_unroll(kernel, 4) && tile.vectors(*core_) <= few_vectors ? 4 : can_unroll(kernel, 2) ? 2 : 1;
  }
  return kernels;
}

std::vector<Microkernel> Microkernels::variations(const Microkernel& kernel) const {
  std::vector<Microkernel> others;
  for (const int64_t unroll : {1, 2, 4}) {
    for (const bool prefetches : {false, true}) {
      if ((unroll == kernel.unroll && prefetches == kernel.prefetches) || (unroll > 1 && !can_unroll(kernel, unroll)) ||
          (prefetches && !can_prefetch(kernel)))
        continue;
      others.push_back(kernel);
      others.back().unroll = unroll;
      others.back().prefetches = prefetches;
    }
  }
  return others;
}

}  // namespace weft::rules
