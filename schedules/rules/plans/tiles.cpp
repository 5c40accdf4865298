#include <weft/schedules/rules/plans/tiles.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::rules {
namespace {

// Limits on the search.
/// Dimensions up to these extents may be unrolled whole: a few spatial ones, and the taps of a window.
constexpr int64_t small_extent = 8, most_taps = 16;
constexpr size_t most_small_dims = 3;
/// An elementwise formula with more than this fills the core without a second vector.
constexpr double few_operations = 4;
/// Unrolled operations in one tile. Compile time follows it.
constexpr double most_code = 150;
/// The same for the lanes that an elementwise tile loads one by one.
constexpr double most_gathered_lanes = 256;
/// More hide no further latency, and leave LLVM no room to move loads about, so that it spills.
constexpr double most_accumulators = 24;
/// Along a symbolic dimension, the last tile tests each of its rows, and in a window does so for each tap.
constexpr int64_t most_symbolic_rows = 8, most_symbolic_window_rows = 2;
/// A formula with this many cases is long enough without further copies.
constexpr double many_cases = 16;
/// The rows of a stencil's tile, and the registers that it needs beside those that pass from row to row.
constexpr int64_t most_stencil_rows = 8;
constexpr double working_registers = 5;

class TileList {
 public:
  TileList(const View& view, Extents box, bool may_fuse_rows, const Target& target,
           const std::function<void(const Tile&)>& visit)
      : view_(&view), box_(std::move(box)), may_fuse_rows_(may_fuse_rows), target_(&target), visit_(&visit) {
    for (size_t d = view.dims.size(); d-- > 0;) {
      const Dim& dim = view.dims[d];
      if (box_[d] == 1 || dim.structural) continue;
      // The loop over terms can step from one that exists to the next only if a whole tile has the same.
      if (!dim.reduction && !dim.is_phase) spatial_.push_back(static_cast<int>(d));
      if (dim.symbolic) continue;
      if (!dim.reduction && box_[d] <= small_extent && small_.size() < most_small_dims) small_.push_back(d);
      // A term that may be skipped belongs outside a long loop, unless it is a window's, whose rows share its loads.
      const auto slides = [&](const AccessPattern& pattern) {
        return pattern.moves(d) && std::ranges::count(pattern.strides, pattern.strides[d]) > 1;
      };
      const bool stays_outside =
          dim.skips && view.dims[longest_term(view)].extent >= most_taps && std::ranges::none_of(view.reads, slides);
      if (dim.reduction && dim.extent <= most_taps && !stays_outside) taps_.push_back(d);
    }
  }

  void run() {
    Tile base{Extents(view_->dims.size(), 1)};
    for (size_t d = 0; d < view_->dims.size(); ++d) {
      if (view_->dims[d].structural) base.factors[d] = box_[d];
    }
    with_taps(base, true);
    const int64_t native = target_->vector_bytes / view_->element_bytes;
    for (const int v : spatial_) {
      base.vector = v;
      const int64_t widest =
          std::min<int64_t>(native, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(box_[v]))));
      for (base.lanes = widest; base.lanes >= std::max<int64_t>(widest / 2, 2); base.lanes /= 2) {
        // Half a vector pays only where whole ones would be largely empty.
        if (base.lanes == widest || 4 * round_up(box_[v], base.lanes) <= 3 * round_up(box_[v], widest))
          with_small_dims(base);
      }
    }
  }

 private:
  void with_small_dims(const Tile& base) {
    for (unsigned subset = 0; subset < 1U << small_.size(); ++subset) {
      Tile tile = base;
      for (size_t i = 0; i < small_.size(); ++i) {
        if ((subset >> i & 1) != 0) tile.factors[small_[i]] = box_[small_[i]];
      }
      if (tile.factors[tile.vector] != 1) continue;
      // Further vectors gain little without a loop over terms, and are wasted if the rows turn out to be short.
      const bool keeps_to_one = view_->dims[tile.vector].guessed && view_->terms <= most_taps;
      const int64_t available = keeps_to_one ? 1 : ceil_div(box_[tile.vector], tile.lanes);
      for (const int64_t count : {1, 2, 3, 4, 6, 8}) {
        if (count > available || (count > 1 && !view_->is_reduction && view_->operations > few_operations) ||
            (count > 4 && subset != 0))
          break;
        tile.factors[tile.vector] = count * tile.lanes;
        with_taps(tile);
        if (count <= 4) with_rows(tile);
      }
      tile.is_joined = true;
      for (int64_t count = 2; count <= most_joined(tile) && count * tile.lanes <= box_[tile.vector]; count *= 2) {
        tile.factors[tile.vector] = count * tile.lanes;
        offer(tile, false);
      }
    }
  }

  /// Joined vectors overlap their long chains of operations, and fill a register with their narrow operands.
  int64_t most_joined(const Tile& tile) const {
    if (view_->is_reduction || cases_of(*view_) > 1) return 1;
    if (view_->chain > 0) return view_->dims[tile.vector].guessed ? 2 : 4;
    int narrowest = view_->write.element_bytes;
    for (const AccessPattern& pattern : view_->reads) {
      if (tile.is_along_lanes(pattern)) narrowest = std::min(narrowest, pattern.element_bytes);
    }
    return std::min<int64_t>(least_vector_bytes / (narrowest * tile.lanes), 4);
  }

  void with_stencil_rows(Tile tile, int rows) {
    const double carried = view_->dims[rows].overlap.carried * tile.vectors(*view_);
    if (carried == 0 || carried + working_registers > target_->vector_registers) return;
    tile.rows = rows;
    for (tile.factors[rows] = 2; tile.factors[rows] <= std::min(most_stencil_rows, box_[rows]); tile.factors[rows] *= 2)
      offer(tile, false);
  }

  void with_rows(Tile tile) {
    for (size_t i = 0; i < spatial_.size(); ++i) {
      const int u = spatial_[i];
      if (u == tile.vector || tile.factors[u] != 1) continue;
      if (!view_->is_reduction && view_->write.strides[tile.vector] == 1) {
        with_stencil_rows(tile, u);
        continue;
      }
      const int outer = fusable_outer(tile, i);
      tile.rows = u;
      for (const int64_t factor : {2, 3, 4, 5, 6, 7, 8, 12, 14, 16}) {
        tile.factors[u] = factor;
        const Dim& dim = view_->dims[u];
        const bool is_window = dim.tested || view_->terms <= most_taps;
        if (view_->is_reduction && dim.symbolic &&
            factor > (is_window ? most_symbolic_window_rows : most_symbolic_rows))
          break;
        if (tile.vectors(*view_) > target_->vector_registers ||
            (!view_->is_reduction && !std::has_single_bit(static_cast<uint64_t>(factor))))
          continue;
        tile.rows_outer = -1;
        if (factor <= box_[u]) with_taps(tile);
        tile.rows_outer = outer;
        if (outer >= 0 && box_[u] % factor != 0 && factor >= 4) with_taps(tile);
      }
      tile.factors[u] = 1;
    }
  }

  /// The next dimension out, if the same accesses move along both, so that a tile may straddle them.
  int fusable_outer(const Tile& tile, size_t position) const {
    if (!may_fuse_rows_ || position + 1 == spatial_.size()) return -1;
    const int u = spatial_[position], outer = spatial_[position + 1];
    const auto is_plain = [&](int d) {
      return !view_->dims[d].tested && !view_->dims[d].bounded && !view_->dims[d].symbolic;
    };
    const auto alike = [&](const AccessPattern& pattern) { return pattern.moves(u) == pattern.moves(outer); };
    const bool dense_store = view_->is_reduction || view_->write.strides[outer] == view_->write.strides[u] * box_[u];
    const bool possible = outer != tile.vector && tile.factors[outer] == 1 && box_[u] == view_->dims[u].extent;
    return possible && dense_store && is_plain(u) && is_plain(outer) && std::ranges::all_of(view_->reads, alike) ? outer
                                                                                                                 : -1;
  }

  /// With no term unrolled, with all small reduction dimensions, and with the one whose loads neighbouring rows share.
  void with_taps(const Tile& tile, bool always = false) {
    offer(tile, always);
    if (taps_.empty() || tile.rows_outer >= 0) return;
    Tile all = tile;
    for (const size_t tap : taps_) {
      all.factors[tap] = view_->dims[tap].extent;
      const auto shares = [&](const AccessPattern& pattern) {
        return tile.rows >= 0 && pattern.moves(tap) && pattern.strides[tile.rows] == pattern.strides[tap];
      };
      if (taps_.size() == 1 || std::ranges::none_of(view_->reads, shares)) continue;
      Tile one = tile;
      one.factors[tap] = all.factors[tap];
      offer(one, false);
    }
    offer(all, false);
  }

  /// Those at the borders too: under a test against a run-time extent, a clamped read is a gather.
  double gathered_lanes(const Tile& tile) const {
    const bool has_borders = tile.vector >= 0 && view_->dims[tile.vector].tested && view_->dims[tile.vector].symbolic;
    double lanes = 0;
    for (const AccessPattern& pattern : view_->reads) {
      const LaneAccess access = lane_access(pattern, tile.vector, tile.lanes);
      if (access == LaneAccess::gathered || (has_borders && access != LaneAccess::broadcast))
        lanes += tile.loads(pattern) * pattern.copies * real(tile.lanes);
    }
    return lanes;
  }

  bool fits(const Tile& tile) const {
    const double count = tile.vectors(*view_), cases = cases_of(*view_);
    // A tile that widens its operands still needs enough results to hide the latency of their additions.
    const bool widens = !view_->factor_work.empty() && count <= target_->core.latency;
    if (count > cases && tile.operations(*view_) > (widens ? 2 : 1) * most_code) return false;
    if (view_->is_reduction)
      return count <= most_accumulators && tile.registers(*view_, *target_) <= target_->vector_registers;
    if (interleaved_dim(*view_, tile) >= 0) return tile.is_joined || tile.factors[tile.vector] == tile.lanes;
    if (count > cases && gathered_lanes(tile) > most_gathered_lanes) return false;
    // A tile with rows transposes, which takes a square.
    const double most_copies = cases >= many_cases ? 1 : tile.rows < 0 ? 4 : real(std::max<int64_t>(tile.lanes, 8));
    return count <= most_copies * cases;
  }

  void offer(const Tile& tile, bool always) const {
    if (always || fits(tile)) (*visit_)(tile);
  }

  const View* view_;
  Extents box_;
  bool may_fuse_rows_;
  const Target* target_;
  const std::function<void(const Tile&)>* visit_;
  std::vector<int> spatial_;  ///< innermost first, as are the others
  std::vector<size_t> small_;
  std::vector<size_t> taps_;
};

}  // namespace

double Tile::vectors(const View& view) const { return volume(factors) / terms(view) / real(lanes); }

double Tile::terms(const View& view) const {
  double count = 1;
  for (size_t d = 0; d < factors.size(); ++d) count *= view.dims[d].reduction ? real(factors[d]) : 1;
  return count;
}

// Cases that are unrolled together share subexpressions, as the rows and columns of a separable transform do.
double Tile::operations(const View& view) const {
  double total = volume(factors) / real(lanes) * view.own_operations() / std::sqrt(cases_of(view)) *
                 distinct(view, &Overlap::operations);
  for (const FactorWork& work : view.factor_work) {
    double count = 1;
    for (const size_t d : work.dims) count *= real(factors[d]);
    // A scalar that is computed must then be spread over the lanes.
    const bool is_vector = vector < 0 || std::ranges::count(work.dims, static_cast<size_t>(vector)) > 0;
    total += is_vector ? count / real(lanes) * work.operations : count * (work.operations + 1);
  }
  return total;
}

double Tile::distinct(const View& view, double Overlap::* kind) const {
  return rows < 0 ? 1 : 1 - view.dims[rows].overlap.*kind * (1 - 1 / real(factors[rows]));
}

double Tile::loads(const AccessPattern& pattern) const {
  if (!is_along_lanes(pattern)) return pattern.footprint(factors);
  // Vectors that overlap in part are still separate loads. Far smaller strides belong to another axis.
  double count = real(factors[vector]) / real(lanes);
  Spread others;
  for (const size_t d : pattern.order) {
    if (static_cast<int>(d) == vector) continue;
    if (pattern.strides[d] <= pattern.strides[vector] && pattern.strides[vector] <= 4 * pattern.strides[d]) {
      count *= real(factors[d]);
    } else {
      others.add(real(pattern.strides[d]), real(factors[d] - 1));
    }
  }
  return count * others.count;
}

double Tile::registers(const View& view, const Target& target) const {
  const double results = vectors(view), unrolled = terms(view);
  const double accumulators = results * std::max(1.0, real(lanes * view.accumulator_bytes) / target.vector_bytes);
  Tile one_term;
  if (unrolled > 1) one_term = *this;
  for (size_t d = 0; d < one_term.factors.size(); ++d) {
    if (view.dims[d].reduction) one_term.factors[d] = 1;
  }
  // The operand with the fewest loads is held while the others pass by. So are loads that later terms use again.
  double held = view.reads.size() > 1 ? INFINITY : 0, shared = 0;
  for (const AccessPattern& pattern : view.reads) {
    const double all = loads(pattern), each = unrolled > 1 ? one_term.loads(pattern) : all;
    held = std::min(held, each < results ? each : 1);
    if (all + 1 <= each * unrolled) shared += each - 1;
  }
  // Values pass from the loop over terms to the one over its ragged end, which LLVM cannot do with no register spare.
  const bool is_ragged = std::ranges::any_of(view.dims, [](const Dim& dim) { return dim.reduction && dim.bounded; });
  return accumulators + held + shared + (view.operations > 1 || is_ragged ? 2 : 1);
}

std::string Tile::describe(const View& view) const {
  std::string text;
  for (int d = 0; d < std::ssize(factors); ++d) {
    if (factors[d] == 1) continue;
    const std::string name =
        (d == rows && rows_outer >= 0 ? view.dims[rows_outer].loop.name() + "*" : "") + view.dims[d].loop.name();
    text += d == vector ? fmt::format(" {}={}x{}", name, factors[d] / lanes, lanes)
                        : fmt::format(" {}={}", name, factors[d]);
  }
  return text.empty() ? " scalar" : text + (is_joined ? " joined" : "");
}

LaneAccess lane_access(const AccessPattern& pattern, int vector, int64_t lanes) {
  if (vector < 0 || !pattern.moves(vector)) return LaneAccess::broadcast;
  if (pattern.irregular[vector] || 2 * pattern.strides[vector] > lanes) return LaneAccess::gathered;
  return pattern.strides[vector] > 1 ? LaneAccess::strided : LaneAccess::dense;
}

int interleaved_dim(const View& view, const Tile& tile) {
  if (view.is_reduction || tile.vector < 0 || view.write.order.empty() || tile.rows >= 0) return -1;
  const size_t d = view.write.order[0];
  const Dim& dim = view.dims[d];
  const auto is_dense = [&](const AccessPattern& pattern) {
    return !pattern.moves(d) || (pattern.strides[d] == 1 && pattern.strides[tile.vector] == dim.extent &&
                                 !pattern.irregular[d] && !pattern.irregular[tile.vector]);
  };
  const auto is_interleaved = [&](const AccessPattern& pattern) { return pattern.moves(d); };
  const bool is_plain = tile.factors[d] == dim.extent && !dim.symbolic && !dim.structural && !dim.tested;
  return is_plain && static_cast<int>(d) != tile.vector && is_dense(view.write) &&
                 std::ranges::all_of(view.reads, is_dense) && std::ranges::any_of(view.reads, is_interleaved)
             ? static_cast<int>(d)
             : -1;
}

double cases_of(const View& view) {
  double cases = 1;
  for (const Dim& dim : view.dims) cases *= dim.structural && !dim.reduction ? real(dim.extent) : 1;
  return cases;
}

void for_each_tile(const View& view, const Extents& box, bool may_fuse_rows, const Target& target,
                   const std::function<void(const Tile&)>& visit) {
  TileList(view, box, may_fuse_rows, target, visit).run();
}

}  // namespace weft::rules
