#include <weft/runtime/gpu/device.h>
#include <weft/schedules/rules/gpu/schedule_kernels.h>
#include <weft/schedules/rules/gpu/threads.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

namespace weft::rules::gpu {
namespace {

// Limits on the search.
constexpr double most_bytes = 40 << 10, least_results = 64, enough_results = 1024, most_results = 8192;
constexpr size_t most_operands = 4;

/// What a run of neighbouring bytes wastes of the sectors at its ends.
constexpr double waste_of_a_run = 32;

Extents results_of(const View& core, const Extents& box) {
  return {box.begin(), box.end() - std::ranges::count_if(core.dims, &Dim::reduction)};
}

/// Finds the boxes of the core's results that need the least traffic for each. Shared memory holds the parts of
/// `operands`, or if there are none, the results.
class BoxSearch {
 public:
  struct Plan {
    Extents box;
    double seconds;
  };

  BoxSearch(const Scope& scope, const Group& group, std::vector<const Reach*> operands, int64_t lanes)
      : scope_(&scope), group_(&group), core_(&group.core()), operands_(std::move(operands)), lanes_(lanes) {}

  /// Grows a box step by step. Each step that is large enough is a plan, and the last comes first.
  std::vector<Plan> plans() const {
    Extents box;
    for (const Dim& dim : core_->dims) box.push_back(dim.reduction || dim.is_phase ? dim.extent : 1);
    if (lanes_ > 1) box[inner_dim(*group_)] = lanes_;
    std::vector<Plan> plans;
    while (!box.empty() && shared_bytes(box) <= most_bytes) {
      if (results(box) >= least_results) plans.insert(plans.begin(), {box, traffic(box) / bytes_per_second});
      if (results(box) >= enough_results && blocks(box) < 4 * multiprocessors) break;
      box = grown(box);
    }
    std::ranges::stable_sort(plans, {}, &Plan::seconds);
    return plans;
  }

  /// The core's dimension that the root is stored along.
  static size_t inner_dim(const Group& group) {
    const size_t inner = group.root.write.order.at(0);
    return group.anchor ? std::ranges::find(group.root_dims, static_cast<int>(inner)) - group.root_dims.begin() : inner;
  }

  static Extents region_of(const Reach& reach, const Extents& box) {
    Extents region;
    reach.cover(box, region);
    return region;
  }

 private:
  double results(const Extents& box) const { return volume(box) / core_->terms; }

  double blocks(const Extents& box) const {
    double count = 1;
    for (size_t d = 0; d < box.size(); ++d) count *= std::ceil(real(core_->dims[d].extent) / real(box[d]));
    return count;
  }

  double element_bytes(const Reach& reach) const { return byte_size((*scope_)[reach.stage].types[0]); }

  double shared_bytes(const Extents& box) const {
    const auto bytes_of = [](const Extents& region, double bytes) {
      for (const int64_t extent : std::views::reverse(region)) {
        if (extent != 1 && bytes <= most_bytes) bytes = real(weft::gpu::shared_stride(static_cast<int64_t>(bytes)));
        bytes *= real(extent);
      }
      return bytes;
    };
    if (operands_.empty()) return bytes_of(results_of(*core_, box), core_->accumulator_bytes);
    double bytes = 0;
    for (const Reach* reach : operands_) bytes += bytes_of(region_of(*reach, box), element_bytes(*reach));
    return bytes;
  }

  double traffic(const Extents& box) const {
    Extents root_box(group_->root.dims.size(), 1);
    for (size_t d = 0; d < box.size(); ++d) {
      if (!core_->dims[d].reduction && group_->root_dim(d) >= 0) root_box[group_->root_dim(d)] = box[d];
    }
    const Touched written = group_->root.write.touched(root_box);
    double bytes = written.bytes + waste_of_a_run * written.runs;
    if (operands_.empty()) {
      // Each term is a request of its own.
      Extents one_term = results_of(*core_, box);
      one_term.resize(box.size(), 1);
      const Touched read = largest_read(*core_)->touched(one_term);
      bytes += core_->terms * (read.bytes + waste_of_a_run * read.runs);
    }
    for (const Reach* reach : operands_) {
      const Extents region = region_of(*reach, box);
      double run = 1;
      for (size_t axis = region.size(); axis-- > 0;) {
        run *= real(region[axis]);
        if (region[axis] < reach->axes[axis].extent) break;
      }
      bytes += volume(region) * (element_bytes(*reach) + waste_of_a_run / run);
    }
    return bytes * blocks(box);
  }

  /// About twice as long along the dimension where that saves most, or nothing if there is no room.
  Extents grown(const Extents& box) const {
    Extents best;
    for (size_t d = box.size(); d-- > 0;) {
      const int64_t extent = core_->dims[d].extent, unit = d == inner_dim(*group_) ? lanes_ : 1;
      if (box[d] >= extent || group_->root_dim(d) < 0) continue;
      Extents next = box;
      next[d] = round_up(ceil_div(extent, std::max<int64_t>(ceil_div(extent, box[d]) / 2, 1)), unit);
      if (next[d] <= box[d] || shared_bytes(next) > most_bytes || results(next) > most_results) continue;
      if (best.empty() || traffic(next) < traffic(best)) best = std::move(next);
    }
    return best;
  }

  const Scope* scope_;
  const Group* group_;
  const View* core_;
  std::vector<const Reach*> operands_;
  int64_t lanes_;
};

bool is_large(const View& core, const AccessPattern& pattern) {
  return 4 * pattern.footprint(core.extents()) >= core.elements;
}

bool is_reused(const View& core, const AccessPattern& pattern) {
  return core.is_reduction && core.elements * core.terms >= 2 * pattern.footprint(core.extents());
}

/// Whether neighbouring threads would read a large operand far apart, or a reduction would read it many times.
bool needs_staging(const Group& group, const AccessPattern& pattern) {
  const View& core = group.core();
  const size_t inner = BoxSearch::inner_dim(group);
  return is_large(core, pattern) && (pattern.strides[inner] > 1 || pattern.irregular[inner] ||
                                     core.dims[inner].is_phase || is_reused(core, pattern));
}

/// The read whose layout the anchor's threads should follow, if it is the results that go through shared memory: one
/// of an operand that is read once, and stored along other results than the root is.
const AccessPattern* read_to_follow(const Group& group) {
  const View& core = group.core();
  const AccessPattern* read = largest_read(core);
  if (!group.anchor || read == nullptr || read->order.empty() || !is_large(core, *read)) return nullptr;
  const auto is_along = [&](size_t d) {
    return !core.dims[d].reduction && read->strides[d] == 1 && !read->irregular[d];
  };
  return !is_reused(core, *read) && !is_along(BoxSearch::inner_dim(group)) && std::ranges::any_of(read->order, is_along)
             ? read
             : nullptr;
}

/// None if the group does as well without shared memory.
std::vector<const Reach*> operands_to_stage(const Scope& scope, const Group& group) {
  const View& core = group.core();
  std::vector<const Reach*> operands;
  bool is_needed = false;
  for (const Reach& reach : core.reaches) {
    const auto has_data = [](const Expr& read) {
      return std::ranges::any_of(read->args, [](const Expr& i) { return i->reads; });
    };
    if (scope[reach.stage].types.size() > 1 || reach.axes.empty() ||
        std::ranges::any_of(reads_of(scope[core.stage], reach.stage), has_data))
      continue;
    const bool needs_it = std::ranges::any_of(core.reads, [&](const AccessPattern& pattern) {
      return pattern.stage == reach.stage && needs_staging(group, pattern);
    });
    is_needed = is_needed || needs_it;
    if (needs_it || group.anchor) operands.push_back(&reach);
  }
  return is_needed && operands.size() <= most_operands ? operands : std::vector<const Reach*>{};
}

/// The operand itself if it is cheap, and otherwise a copy. Padding would shift its rows off their alignment, so the
/// tensor behind it is copied. Weights get the axis that the threads run along as their last, at `bind`.
Stage stage_to_share(Scope& scope, const Group& group, const Reach& reach) {
  const int id = reach.stage, reader = group.core().stage;
  Stage operand = scope.stage(id);
  if (auto packed = packed_along(scope, group.core(), reach, BoxSearch::inner_dim(group))) return packed->cache_read();
  if (!is_cheap_feeder(scope, id)) return operand.cache_read({scope.stage(reader)});
  if (!is_padding(scope[id])) return operand;
  const Stage copy = scope.stage(scope[id].producers[0]).cache_read({operand});
  operand.compute_inline();
  return copy;
}

/// A thread's run of results, with the window unrolled around it.
void tile_anchor(Scope& scope, const Group& group, int64_t lanes) {
  const View& view = *group.anchor;
  Stage anchor = scope.stage(view.stage);
  std::vector<Axis> order = anchor.reduce_axes();
  unroll_window(scope, view);
  if (lanes > 1) {
    order.push_back(anchor.split(view.dims[BoxSearch::inner_dim(group)].loop, lanes)[1]);
    std::vector<Axis> loops = anchor.loops();
    std::erase_if(loops, [&](const Axis& loop) { return Loop{loop}.is_reduction() || loop.same_as(order.back()); });
    loops.insert(loops.end(), order.begin(), order.end());
    anchor.reorder(loops).unroll(order.back());
  }
  scope.close(view.stage);
}

/// The block's threads compute its results in the order in which `read` has their terms.
void follow_read(Scope& scope, const View& view, const AccessPattern& read) {
  Stage anchor = scope.stage(view.stage);
  std::vector<size_t> dims(anchor.axes().size());
  std::iota(dims.begin(), dims.end(), 0);
  std::ranges::stable_sort(dims, std::greater(), [&](size_t d) { return read.moves(d) ? read.strides[d] : INT64_MAX; });
  std::vector<Axis> loops;
  for (const size_t d : dims) loops.push_back(view.dims[d].loop);
  const auto [turn, thread] = anchor.reorder(loops).split(fuse_all(anchor, loops), usual_threads);
  anchor.reorder({thread, turn}).bind(thread, GpuUnit::threads);
  unroll_window(scope, view);
  scope.close(view.stage);
}

}  // namespace

bool schedule_boxes(Scope& scope, const Group& group, const PlanChooser& choose) {
  const View& core = group.core();
  const auto is_open_ended = [](const Dim& dim) { return dim.reduction && dim.symbolic; };
  if (group.root.write.order.empty() || core.terms < 1 || std::ranges::any_of(core.dims, is_open_ended) ||
      BoxSearch::inner_dim(group) >= core.dims.size())
    return false;
  const AccessPattern* followed = read_to_follow(group);
  const auto operands = followed != nullptr ? std::vector<const Reach*>() : operands_to_stage(scope, group);
  if (operands.empty() && followed == nullptr) return false;
  const Dim& inner = core.dims[BoxSearch::inner_dim(group)];
  int64_t lanes = group.anchor && !inner.symbolic && !inner.is_phase ? wide_lanes(scope, group.root.stage) : 1;
  while (inner.extent % lanes != 0) lanes /= 2;
  const std::vector<BoxSearch::Plan> plans = BoxSearch(scope, group, operands, lanes).plans();
  if (plans.empty()) return false;
  std::vector<Option> options;
  for (const auto& [box, seconds] : plans) {
    const Extents results = results_of(core, box);
    options.push_back({fmt::format("{} a block", fmt::join(results, "x")), seconds, {results.begin(), results.end()}});
  }
  const Extents& box = plans.at(choose(group.root.stage, options)).box;

  Stage root = scope.stage(group.root.stage);
  std::vector<Axis> blocks, within;
  for (size_t r = 0; r < group.root.dims.size(); ++r) {
    size_t d = 0;
    while (d < box.size() && (core.dims[d].reduction || group.root_dim(d) != static_cast<int>(r))) ++d;
    const auto [outer, part] = root.split(group.root.dims[r].loop, d < box.size() ? box[d] : 1);
    blocks.push_back(outer);
    within.insert(r == group.root.write.order[0] || within.empty()
                      ? within.end()
                      : within.end() - (r > group.root.write.order[0] ? 1 : 0),
                  part);
  }
  const auto [block, turn] = share_block(root, blocks, within, lanes, usual_threads);
  if (followed != nullptr) {
    inline_cheap_feeders(scope, core.stage);
    scope.stage(core.stage).compute_at(root, block);
    follow_read(scope, core, *followed);
  } else if (group.anchor) {
    scope.stage(core.stage).compute_at(root, turn);
    tile_anchor(scope, group, lanes);
  }
  for (const Reach* reach : operands) {
    const Stage operand = stage_to_share(scope, group, *reach).compute_at(root, block);
    const auto cuts_rows = [&](size_t d) { return reach->axes.back().slopes[d] != 0 && box[d] < core.dims[d].extent; };
    const size_t inner_dim = BoxSearch::inner_dim(group);
    const bool is_in_runs =
        reach->axes.back().same_dim == static_cast<int>(inner_dim) && lanes == wide_lanes(scope, operand.id());
    fill_together(scope, operand.id(),
                  is_in_runs || std::ranges::none_of(std::views::iota(size_t{0}, box.size()), cuts_rows));
  }
  scope.close(root.id());
  return true;
}

}  // namespace weft::rules::gpu
