#include <weft/ir/linear.h>
#include <weft/schedules/rules/motion.h>
#include <weft/schedules/rules/usual_reads.h>

#include <algorithm>
#include <cmath>

namespace weft::rules {
namespace {

/// A limit on the search: what stays within this many elements adds little to a region.
constexpr double short_distance = 64;
/// A region that is longer follows a size variable.
constexpr double longest_part = 1 << 24;

void widen(Motions::Motion& motion, double weight, double low, double high) {
  motion.low += weight * (weight > 0 ? low : high);
  motion.high += weight * (weight > 0 ? high : low);
}

Motions::Motion whole(const Expr& extent) { return {.slopes = {}, .high = real(extent->range.high), .is_whole = true}; }

}  // namespace

Motions::Motions(const Graph& graph, int root, int64_t short_axis)
    : graph_(&graph), root_(root), short_axis_(short_axis) {
  std::vector<Motion>& own = stages_[root];
  for (const Axis& axis : graph[root].formula.axes)
    own.push_back(axis->range.high >= short_axis ? Motion{{{axis.operator->(), 1}}} : whole(axis.extent()));
}

void Motions::add_motion(const Expr& index, double scale, int reader, Motion& motion) const {
  const std::vector<Axis>& axes = (*graph_)[reader].formula.axes;
  const Linear sum = Linear::of(index);
  widen(motion, scale, real(sum.constant), real(sum.constant));
  for (const auto& [atom, coefficient] : sum.terms) {
    const double weight = scale * real(coefficient);
    const auto* variable = as<Variable>(atom);
    const int64_t divisor = constant_divisor(atom, Op::div);
    const auto axis = std::ranges::find_if(axes, [&, &wanted = atom](const Axis& own) { return own.same_as(wanted); });
    if (axis != axes.end()) {
      const Motion& known = stages_.at(reader)[axis - axes.begin()];
      for (const auto& [along, slope] : known.slopes) motion.slopes[along] += weight * slope;
      widen(motion, weight, known.low, known.high);
    } else if (divisor != 0 && !atom->reads) {
      add_motion(atom->args[0], weight / real(divisor), reader, motion);
    } else if (variable != nullptr && variable->role == Variable::Role::size) {
      motion.slopes[atom.operator->()] += weight;
    } else {
      const double low = real(atom->range.low), high = real(atom->range.high);
      widen(motion, weight, low, high);
      motion.jumps = motion.jumps || (variable == nullptr && high - low > short_distance);
    }
  }
}

std::optional<Motions::Motion> Motions::along(int id, size_t axis,
                                              const std::vector<std::pair<int, Expr>>& reads) const {
  const Expr& extent = (*graph_)[id].shape[axis];
  std::optional<Motion> all;
  bool is_whole = extent->range.high <= short_axis_, agree = true;
  for (const auto& [reader, read] : reads) {
    Motion motion;
    add_motion(unclamped(read->args[axis]), 1, reader, motion);
    // A plan's counts know the price of reading an axis whole, but only if they know its length, and no other
    // stage reads another part of it.
    if (motion.jumps && (!is_constant(extent) || reads.front().first != reads.back().first)) return {};
    is_whole = is_whole || 2 * (motion.high - motion.low) >= real(extent->range.high);
    if (!all) all = motion;
    // They also know how far apart the reads of one stage lie.
    const bool is_near = reader == reads[0].first || std::abs(motion.low - all->low) <= short_distance;
    agree = agree && motion.slopes == all->slopes && is_near;
    all->low = std::min(all->low, motion.low);
    all->high = std::max(all->high, motion.high);
  }
  if (is_whole) return whole(extent);
  return agree ? all.value_or(Motion{}) : std::optional<Motion>();
}

bool Motions::add(int id) {
  std::vector<std::pair<int, Expr>> reads;
  for (const int reader : (*graph_)[id].consumers) {
    if (!stages_.contains(reader)) continue;
    for (const Expr& read : reads_of((*graph_)[reader], id)) reads.emplace_back(reader, read);
  }
  std::vector<Motion> motions;
  bool is_boxed = true;
  for (size_t axis = 0; axis < (*graph_)[id].shape.size(); ++axis) {
    const std::optional<Motion> motion = along(id, axis, reads);
    is_boxed = is_boxed && motion;
    motions.push_back(motion.value_or(whole((*graph_)[id].shape[axis])));
  }
  stages_[id] = std::move(motions);
  return is_boxed;
}

bool Motions::moves(int id, const Axis& along) const {
  return std::ranges::any_of(stages_.at(id),
                             [&](const Motion& motion) { return motion.slopes.contains(along.operator->()); });
}

Extents Motions::region(int id, const Extents& box) const { return region_of(id, stages_.at(id), box); }

Extents Motions::region_for(int reader, int id, const Extents& box) const {
  std::vector<std::pair<int, Expr>> reads;
  for (const Expr& read : reads_of((*graph_)[reader], id)) reads.emplace_back(reader, read);
  std::vector<Motion> motions;
  for (size_t axis = 0; axis < (*graph_)[id].shape.size(); ++axis)
    motions.push_back(along(id, axis, reads).value_or(whole((*graph_)[id].shape[axis])));
  return region_of(id, motions, box);
}

Extents Motions::region_of(int id, const std::vector<Motion>& motions, const Extents& box) const {
  const std::vector<Axis>& axes = (*graph_)[root_].formula.axes;
  Extents region;
  for (const Motion& motion : motions) {
    double span = motion.high - motion.low + 1, of_whole_axes = 0;
    bool is_cut = false;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const auto slope = motion.slopes.find(axes[axis].operator->());
      if (slope == motion.slopes.end()) continue;
      const auto extent = box[axis] > 0 ? box[axis] : axes[axis].extent().as_integer();
      (box[axis] > 0 ? span : of_whole_axes) += extent ? std::abs(slope->second) * real(*extent - 1) : INFINITY;
      is_cut = is_cut || box[axis] > 0;
    }
    // An index may join an axis that the box cuts with one that it doesn't, as a head with its channels.
    if (of_whole_axes > 0) span += is_cut ? of_whole_axes : INFINITY;
    const Interval extent = (*graph_)[id].shape[region.size()]->range;
    const bool is_part = !motion.is_whole && span < std::min(real(extent.high), longest_part);
    region.push_back(is_part ? static_cast<int64_t>(span) : 0);
  }
  return region;
}

}  // namespace weft::rules
