#include <weft/schedules/rules/microkernels.h>
#include <weft/schedules/rules/tile_loops.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace weft::rules {
namespace {

// Bytes a cycle that one core gets from the shared cache and from memory, and cycles to start a parallel loop.
constexpr double shared_cache_rate = 20, memory_rate = 6, launch_cycles = 4000;
/// The share of the shorter of computing and waiting for data that the longer does not hide.
constexpr double exposed = 0.3;
constexpr double most_recomputed = 2.5;

/// How many boxes cover the spatial extents: whole ones, and with the last ones counted as the parts that they are.
std::pair<double, double> count_boxes(const View& view, const Extents& box) {
  double whole = 1, exact = 1;
  for (size_t d = 0; d < box.size(); ++d) {
    whole *= real(ceil_div(view.dims[d].extent, box[d]));
    exact *= std::max(1.0, real(view.dims[d].extent) / real(box[d]));
  }
  return {whole, exact};
}

/// How much longer a copy takes if the box cuts the rows of its source short, which wastes lanes and cache lines.
double short_row_factor(const View& view, const Walk& source, const Extents& box) {
  if (source.order.empty()) return 1;
  const size_t along = source.order[0];
  return box[along] < view.dims[along].extent ? 1 + 12 / real(box[along]) : 1;
}

class PlanSearch {
 public:
  PlanSearch(const Scope& scope, const Group& group, size_t most)
      : scope_(&scope),
        group_(&group),
        core_(&group.core()),
        target_(&scope.target()),
        most_(most),
        extents_(core_->extents()),
        reusing_(extents_.size()),
        lanes_(real(target_->vector_bytes) / core_->element_bytes) {
    const int streamed = group.anchor ? streamed_operand(scope, *core_) : -1;
    for (size_t d = 0; d < extents_.size(); ++d) {
      const int tie = core_->dims[d].reduction ? -1 : group.root_dim(d);
      if (tie < 0 || extents_[d] == 1 || core_->dims[d].structural) continue;
      // The phases of an index lie side by side in the root's output, so a block has them all.
      const auto is_phase = [&](const auto& relation) {
        const auto* split = std::get_if<Split>(&relation);
        return split != nullptr && split->inner.same_as(group.root.dims[tie].loop) && split->factor <= 16;
      };
      if (std::ranges::any_of(scope[group.root.stage].nest.relations, is_phase)) continue;
      reusing_[d] = streamed >= 0 && core_->reads.size() > 1 && !core_->reads[streamed].moves(d);
      classes_[reusing_[d] ? 1 : 0].push_back(d);
    }
    for (auto& dims : classes_) std::ranges::sort(dims, {}, [&](size_t d) { return group.root_dim(d); });
    for (const Walk& walk : core_->reads) {
      const double bytes = group.feeder(walk.stage) != nullptr ? 0 : walk.footprint(extents_) * walk.element_bytes;
      all_bytes_ += bytes;
      if (scope.is_bound(walk.stage) && scope.weights_are_cold()) cold_bytes_ += bytes;
    }
    for (const View& feeder : group.feeders) {
      for (const Walk& walk : feeder.reads) {
        if (group.feeder(walk.stage) == nullptr)
          source_bytes_ += std::min(walk.footprint(feeder.extents()), size_of(scope[walk.stage])) * walk.element_bytes;
      }
    }
    for (const Walk& walk : group.root.reads) {
      if (group.anchor && walk.stage != core_->stage)
        root_bytes_ += walk.footprint(group.root.extents()) * walk.element_bytes;
    }
    root_bytes_ += group.root.elements * group.root.accumulator_bytes;
    all_bytes_ += root_bytes_ + source_bytes_;
  }

  std::vector<Plan> run() {
    for (Microkernel& kernel : best_microkernels(*scope_, *group_, 3)) {
      Plan plan{std::make_shared<const Microkernel>(std::move(kernel)), {}, reusing_};
      const Tile& tile = plan.microkernel->tile;
      least_cycles_ = tile.cycles_for(*core_, extents_);
      if (least_cycles_ > target_->threads * worst_) continue;
      const bool has_panel =
          group_->anchor && tile.vector >= 0 && scope_->is_contraction(core_->stage) && !classes_[1].empty();
      const bool has_feeders =
          !group_->feeders.empty() || std::ranges::any_of(copies(plan), [](double elements) { return elements > 0; });
      for (const Extents& partly : blocks(extents_, classes_[0], tile)) {
        for (const Extents& block : blocks(partly, classes_[1], tile)) {
          plan.block = block;
          for (int mode = has_feeders ? 0 : 1; mode < (block != partly ? 3 : 2); ++mode) {
            plan.feed_locally = mode == 0;
            plan.reusing_first = mode == 2;
            plan.hold_panel = has_panel;
            consider(plan);
            plan.hold_panel = false;
            if (has_panel) consider(plan);
          }
        }
      }
    }
    prune();
    return std::move(plans_);
  }

 private:
  /// `whole`, cut along `dims`: those before one of them down to the tile, and that one into a few or many parts.
  std::vector<Extents> blocks(Extents whole, const std::vector<size_t>& dims, const Tile& tile) const {
    std::vector<Extents> all = {whole};
    for (const size_t d : dims) {
      if (static_cast<int>(d) == tile.rows && tile.rows_outer >= 0) break;
      const int64_t unit = tile.factors[d], units = ceil_div(extents_[d], unit), threads = target_->threads;
      std::vector<int64_t> sizes = {
          1, 2, 4, 8, 16, 64, ceil_div(units, threads), ceil_div(units, 2 * threads), ceil_div(units, 4 * threads)};
      for (const int64_t odd : {3, 5, 7})
        sizes.insert(sizes.end(), {units % odd == 0 ? odd : 1, units % odd == 0 ? units / odd : 1});
      std::ranges::sort(sizes, std::greater());
      sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
      for (const int64_t size : sizes) {
        if (size >= units) continue;
        whole[d] = size * unit;
        all.push_back(whole);
      }
      if (all.size() > 60) break;
    }
    return all;
  }

  /// For each operand, the elements of the copy that the plan adds at run time.
  std::vector<double> copies(const Plan& plan) const {
    std::vector<double> elements(core_->reads.size());
    for (size_t i = 0; i < elements.size(); ++i) {
      const Walk& walk = core_->reads[i];
      const bool copied = plan.microkernel->operands[i] >= Treatment::permuted;
      if (copied && !scope_->is_bound(walk.stage) && group_->feeder(walk.stage) == nullptr)
        elements[i] = walk.footprint(extents_);
    }
    return elements;
  }

  /// The bytes a cycle that a core can stream through data of this size. Others use the shared cache too.
  double rate_for(double bytes) const {
    if (bytes < real(target_->threads * target_->l2_bytes)) return 2 * shared_cache_rate;
    const double missing = std::clamp(2 * bytes / real(target_->l3_bytes) - 1, 0.0, 1.0);
    return 1 / (missing / memory_rate + (1 - missing) / shared_cache_rate);
  }

  double bytes_of(const Extents& box, bool with_result) const {
    double bytes = with_result ? core_->write.footprint(box) * core_->accumulator_bytes : 0;
    for (const Walk& walk : core_->reads) bytes += walk.footprint(box) * walk.element_bytes;
    return bytes;
  }

  /// What the core's operands bring into a thread's own cache, given boxes that nest from the whole inwards.
  double operand_traffic(std::span<const Extents* const> boxes, bool parallel, bool are_fed) const {
    size_t level = 0;
    while (level + 1 < boxes.size() && bytes_of(*boxes[level], true) > 0.8 * real(target_->l2_bytes)) ++level;
    double traffic = 0;
    for (const Walk& walk : core_->reads) {
      if (are_fed && group_->feeder(walk.stage) != nullptr) continue;
      // An operand that is the same for the next box is still there.
      size_t own = level;
      const double elements = walk.footprint(*boxes[level]);
      while (own > 0 && walk.footprint(*boxes[own - 1]) == elements) --own;
      const bool is_shared = parallel && own == 0 && walk.footprint(*boxes[1]) == elements;
      traffic +=
          elements * walk.element_bytes * count_boxes(*core_, *boxes[own]).second * (is_shared ? target_->threads : 1);
    }
    return traffic;
  }

  /// The cycles of the feeders and copies, and the launches of those that are stages of their own.
  struct Feeding {
    double cycles = 0;
    double launches = 0;
    double deferred_cycles = 0;
    double local_bytes = 0;
  };

  Feeding feeding(const Plan& plan, const Extents& box) const {
    Feeding total;
    const double boxes = count_boxes(*core_, box).second;
    const auto add = [&](double cycles, double size, double local, int element_bytes) {
      total.cycles += cycles * (local > 0 ? local * boxes : size) / lanes_;
      total.local_bytes += local * element_bytes;
      // A stage of its own has no arithmetic to hide its reads and writes behind.
      const double moving = local > 0 ? 0 : 3 * size * element_bytes / rate_for(all_bytes_ + size * element_bytes);
      total.cycles += moving;
      total.deferred_cycles += local > 0 ? 0 : cycles * size / lanes_ + moving / 3;
      total.launches += local > 0 ? 0 : 1;
    };
    std::vector<std::optional<Extents>> regions(group_->feeders.size());
    if (plan.feed_locally) regions = feeder_regions(*group_, root_box(*group_, box), box, boxes);
    for (size_t i = 0; i < regions.size(); ++i) {
      const View& feeder = group_->feeders[i];
      const auto operand = std::ranges::find(core_->reads, feeder.stage, &Walk::stage);
      const Treatment treatment =
          operand == core_->reads.end() ? Treatment::as_is : plan.microkernel->operands[operand - core_->reads.begin()];
      if (treatment == Treatment::inlined) continue;
      const double waste =
          regions[i] && !feeder.reads.empty() ? short_row_factor(feeder, feeder.reads[0], *regions[i]) : 1;
      add(waste * vector_cycles(feeder, treatment != Treatment::as_is), feeder.elements,
          regions[i] ? volume(*regions[i]) / feeder.terms : 0, feeder.accumulator_bytes);
    }
    const std::vector<double> sizes = copies(plan);
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Walk& walk = core_->reads[i];
      const bool transposes = plan.microkernel->tile.vector < 0 || walk.strides[plan.microkernel->tile.vector] != 1;
      const bool local = plan.feed_locally && walk.footprint(box) * boxes <= most_recomputed * sizes[i];
      if (sizes[i] > 0)
        add((transposes ? transposing_cycles + 0.6 : 1.5) * (local ? short_row_factor(*core_, walk, box) : 1), sizes[i],
            local ? walk.footprint(box) : 0, walk.element_bytes);
    }
    return total;
  }

  /// The root's pass over blocks that the anchor has left in memory.
  double finishing(const Plan& plan) const {
    if (!group_->anchor || plan.microkernel->in_registers) return 0;
    const int vector = plan.microkernel->tile.vector;
    const bool transposes =
        vector >= 0 && (group_->ties[vector] < 0 || group_->root.write.strides[group_->ties[vector]] != 1);
    return group_->root.elements * vector_cycles(group_->root, transposes) / lanes_;
  }

  /// What passing through a block's temporaries costs, which grows as they crowd the caches.
  double crowding(const Plan& plan, double fed_bytes, double feedings) const {
    const bool has_block = group_->anchor && !plan.microkernel->in_registers;
    const double bytes = fed_bytes + (has_block ? core_->write.footprint(plan.block) * core_->accumulator_bytes : 0);
    const double passed = fed_bytes * feedings + (has_block ? core_->elements * core_->accumulator_bytes : 0);
    return passed / target_->vector_bytes * std::min(8 * bytes / real(target_->l2_bytes), 6.0);
  }

  /// The bytes that a tile draws from the second cache level, as cycles.
  double panel_cycles(const Plan& plan) const {
    const Tile& tile = plan.microkernel->tile;
    if (classes_[1].empty() || tile.vector < 0) return 0;
    Extents box = tile.factors;
    for (size_t d = 0; d < box.size(); ++d) box[d] = core_->dims[d].reduction ? extents_[d] : box[d];
    double cycles = 0;
    for (const Walk& walk : core_->reads) {
      const double bytes = walk.footprint(box) * walk.element_bytes;
      const bool stays = plan.hold_panel == walk.moves(tile.vector);
      const bool fits = bytes <= 0.75 * real(target_->l1_bytes) || (plan.hold_panel && !plan.microkernel->in_registers);
      cycles += stays && fits ? 0 : bytes / 200;
    }
    // Tiles that follow each other in the output let the hardware fetch its lines ahead.
    const bool scattered_stores = plan.hold_panel && plan.microkernel->in_registers;
    return (cycles + (scattered_stores ? volume(tile.factors) / real(tile.lanes) : 0)) * core_->elements /
           core_->write.footprint(tile.factors);
  }

  void consider(Plan& plan) {
    const Tile& tile = plan.microkernel->tile;
    Extents outer = plan.block, run = plan.block;  // one iteration of the outer class of loops, and of the innermost
    for (const size_t d : classes_[plan.reusing_first ? 0 : 1]) outer[d] = extents_[d];
    const auto panel = std::ranges::find_if(
        core_->reads, [&](const Walk& walk) { return plan.hold_panel && walk.moves(tile.vector); });
    for (size_t d = 0; panel != core_->reads.end() && d < run.size(); ++d) {
      if (panel->moves(d) && !core_->dims[d].reduction) run[d] = std::min(run[d], tile.factors[d]);
    }
    const auto [blocks, exact_blocks] = count_boxes(*core_, plan.block);
    const Feeding fed = feeding(plan, outer);
    double compute = std::max(tile.cycles_for(*core_, plan.block) * exact_blocks, least_cycles_) *
                         (blocks > exact_blocks ? 1.02 : 1) +
                     40 * blocks;
    compute += finishing(plan) + panel_cycles(plan) + fed.cycles +
               crowding(plan, fed.local_bytes, count_boxes(*core_, outer).second);

    const double threads = target_->threads,
                 tasks = plan.feed_locally ? count_boxes(*core_, outer).second : exact_blocks;
    const std::array boxes = {&std::as_const(extents_), &std::as_const(outer), &std::as_const(plan.block),
                              &std::as_const(run)};
    const bool fed_in_cache = plan.feed_locally && fed.local_bytes <= 0.6 * real(target_->l2_bytes);
    double traffic =
        operand_traffic(boxes, tasks > 1, fed_in_cache) + root_bytes_ + (plan.feed_locally ? source_bytes_ : 0);
    if (plan.feed_locally && !fed_in_cache) traffic += fed.local_bytes * count_boxes(*core_, outer).second;
    const double waiting = traffic / rate_for(all_bytes_) + cold_bytes_ / memory_rate;
    const double serial = std::max(compute, waiting) + exposed * std::min(compute, waiting);

    // With few tasks, a thread that is held up holds up all.
    const double shared = serial * std::ceil(tasks / threads - 0.01) / tasks * (1 + 0.04 * threads / tasks) +
                          launch_cycles * (1 + fed.launches);
    plan.parallel = tasks > 1 && threads > 1 && shared < serial;
    plan.cycles = plan.parallel ? shared : serial + 50 * fed.launches;
    if (!(plan.cycles < worst_)) return;
    plan.deferred_cycles =
        plan.parallel ? fed.deferred_cycles / threads + launch_cycles * fed.launches : fed.deferred_cycles;
    plans_.push_back(plan);
    if (plans_.size() >= 2 * most_) prune();
  }

  void prune() {
    std::ranges::stable_sort(plans_, {}, &Plan::cycles);
    if (plans_.size() < most_) return;
    plans_.resize(most_);
    worst_ = plans_.back().cycles;
  }

  const Scope* scope_;
  const Group* group_;
  const View* core_;
  const Target* target_;
  size_t most_;
  Extents extents_;
  std::vector<bool> reusing_;
  std::array<std::vector<size_t>, 2> classes_;  ///< the dimensions that blocks cut: the others, and the reusing ones
  double lanes_;
  double all_bytes_ = 0;
  double root_bytes_ = 0;    ///< that the root reads and writes
  double source_bytes_ = 0;  ///< that the feeders read from outside the group
  double cold_bytes_ = 0;    ///< that come from memory on every call
  std::vector<Plan> plans_;
  double least_cycles_ = 0;  ///< of the microkernel at hand, under any blocks
  double worst_ = INFINITY;
};

}  // namespace

int streamed_operand(const Scope& scope, const View& core) {
  const auto bytes = [&](const Walk& walk) { return scope.is_bound(walk.stage) ? 0 : walk.footprint(core.extents()); };
  const auto largest = std::ranges::max_element(core.reads, {}, bytes);
  return largest == core.reads.end() ? -1 : static_cast<int>(largest - core.reads.begin());
}

Extents root_box(const Group& group, const Extents& core_box) {
  Extents box = group.root.extents();
  for (size_t d = 0; d < core_box.size(); ++d) {
    if (const int tie = group.root_dim(d); tie >= 0) box[tie] = std::min(box[tie], core_box[d]);
  }
  return box;
}

std::vector<std::optional<Extents>> feeder_regions(const Group& group, const Extents& root_box,
                                                   const Extents& anchor_box, double blocks) {
  std::vector<std::optional<Extents>> regions(group.feeders.size(), Extents{});
  const auto spread = [&](const View& reader, const Extents* box) {
    for (const Reach& reach : reader.reaches) {
      const View* feeder = group.feeder(reach.stage);
      if (feeder == nullptr) continue;
      auto& region = regions[feeder - group.feeders.data()];
      if (box == nullptr) region.reset();
      if (region) reach.cover(*box, *region);
    }
  };
  spread(group.root, &root_box);
  if (group.anchor) spread(*group.anchor, &anchor_box);
  for (size_t i = 0; i < regions.size(); ++i) {
    const View& feeder = group.feeders[i];
    for (size_t d = regions[i] ? regions[i]->size() : feeder.dims.size(); d < feeder.dims.size(); ++d)
      regions[i]->push_back(feeder.dims[d].extent);
    if (regions[i] && volume(*regions[i]) * blocks > most_recomputed * volume(feeder.extents())) regions[i].reset();
    spread(feeder, regions[i] ? &*regions[i] : nullptr);
  }
  return regions;
}

std::vector<Plan> rank_plans(const Scope& scope, const Group& group, size_t most) {
  return PlanSearch(scope, group, most).run();
}

std::string Plan::describe(const Group& group) const {
  const View& core = group.core();
  std::string text =
      "tile" + microkernel->tile.describe(core) + (microkernel->in_registers ? ", fused" : "") + "; block";
  for (size_t d = 0; d < block.size(); ++d) {
    if (block[d] < core.dims[d].extent) text += fmt::format(" {}={}", core.dims[d].loop.name(), block[d]);
  }
  constexpr std::array treatments = {"as is", "inlined", "permuted", "packed"};
  for (size_t i = 0; group.anchor && i < microkernel->operands.size(); ++i) {
    text +=
        fmt::format("{}{}", i == 0 ? "; operands " : ", ", treatments[static_cast<size_t>(microkernel->operands[i])]);
  }
  return text + (feed_locally ? "; fed locally" : "") + (reusing_first ? "; reuse outermost" : "") +
         (hold_panel ? "; panel held" : "") + (parallel ? "" : "; serial");
}

std::vector<double> Plan::features() const {
  std::vector<double> numbers;
  for (const bool flag : {microkernel->in_registers, microkernel->tile.rows_outer >= 0, feed_locally, reusing_first,
                          hold_panel, parallel})
    numbers.push_back(flag ? 1 : 0);
  for (const Treatment treatment : microkernel->operands) numbers.push_back(static_cast<double>(treatment));
  for (size_t d = 0; d < block.size(); ++d) {
    numbers.insert(numbers.end(), {std::log2(real(microkernel->tile.factors[d])), std::log2(real(block[d])),
                                   microkernel->tile.vector == static_cast<int>(d) ? 1.0 : 0.0});
  }
  return numbers;
}

}  // namespace weft::rules
