#include <weft/schedules/rules/choose_strip.h>
#include <weft/schedules/rules/counts/strip_counts.h>
#include <weft/schedules/rules/group.h>
#include <weft/schedules/rules/model/machine_model.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft::rules {
namespace {

// Limits on the search.
constexpr size_t most_stages = 64, most_contractions = 6;
/// A result that takes less of the second cache level than this stays there without a strip.
constexpr double least_stored = 0.25;
/// Each a multiple of the usual tiles' sides.
constexpr std::array<int64_t, 10> strip_rows = {1, 2, 4, 6, 8, 12, 24, 48, 96, 192};
constexpr std::array<int64_t, 2> strip_columns = {256, 1024};
constexpr size_t most_boxes = 256;
/// A strip's counts are rough, so it must promise this share of its groups' time.
constexpr double least_gain = 0.03;
/// Scratch memory has a price too: this share of the time for each doubling beyond the size of the operands.
constexpr double price_of_scratch = 0.1;

using Groups = std::vector<std::vector<int>>;

/// The groups that lead to a root and nowhere else, the root's own first.
Groups groups_behind(const Scope& scope, int root) {
  Groups groups;
  std::set<int> taken;
  size_t contractions = 0;
  std::vector<int> roots = {root};
  for (size_t next = 0; next < roots.size() && taken.size() < most_stages && contractions < most_contractions; ++next) {
    if (taken.contains(roots[next])) continue;
    std::vector<int> group = {roots[next]};
    if (const int anchor = scope.reduction_behind(group[0]); anchor >= 0) group.push_back(anchor);
    const bool around_contraction = scope.is_contraction(group.back());
    contractions += around_contraction ? 1 : 0;
    std::ranges::copy(find_feeders(scope, group, around_contraction), std::back_inserter(group));
    taken.insert(group.begin(), group.end());
    for (const int member : group) {
      for (const int id : scope[member].producers) {
        if (!taken.contains(id) && scope.is_open(id) && !scope.is_bound(id) && !scope[id].is_output &&
            std::ranges::all_of(scope[id].consumers, [&](int reader) { return taken.contains(reader); }))
          roots.push_back(id);
      }
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

/// The root's axes, in the order in which its reduction has them. A transposition of the result then changes neither
/// the boxes nor which of them follow each other and share their operands.
std::vector<size_t> axis_order(const Scope& scope, int root) {
  const std::vector<Axis>& axes = scope[root].formula.axes;
  std::vector<size_t> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  const int anchor = scope.reduction_behind(root);
  if (anchor < 0) return order;
  const Expr read = reads_of(scope[root], anchor).at(0);
  std::ranges::stable_sort(order, {}, [&](size_t axis) {
    const auto place = std::ranges::find_if(read->args, [&](const Expr& i) { return depends_on(i, axes[axis]); });
    return place == read->args.end() ? -1 : place - read->args.begin();
  });
  return order;
}

/// One axis in parts, those before it whole or in single steps, and the last one perhaps in parts too.
std::vector<Extents> boxes_of(const Scope& scope, int root, const std::vector<size_t>& order) {
  const Shape& shape = scope[root].shape;
  const auto can_cut = [&](size_t axis, int64_t part) { return part < shape[axis]->range.high; };
  std::vector<Extents> boxes, outer = {Extents(shape.size())};
  for (const size_t axis : order) {
    if (boxes.size() >= most_boxes) break;
    for (Extents box : std::vector(outer)) {
      for (const int64_t rows : strip_rows) {
        if (!can_cut(axis, rows)) break;
        box[axis] = rows;
        boxes.push_back(box);
        if (rows == 1) outer.push_back(box);
        for (const int64_t columns : strip_columns) {
          if (axis != order.back() && rows > 1 && can_cut(order.back(), columns))
            boxes.emplace_back(box)[order.back()] = columns;
        }
      }
    }
    // A run-time extent that stayed whole would let the regions grow without bound.
    if (!is_constant(shape[axis])) std::erase_if(outer, [&](const Extents& box) { return box[axis] == 0; });
  }
  return boxes;
}

/// Whether each box would take its own part of a contraction's weights, which then can't be packed, and would meet them
/// with an operand that all boxes share.
bool divides_weights(const Scope& scope, const Motions& motions, const Extents& box, int root, int id) {
  if (!scope.is_contraction(id)) return false;
  bool divides = false, shares = false;
  for (const int operand : scope[id].producers) {
    const double part =
        region_size(scope.graph(), operand, motions.region_for(id, operand, box)) / scope.size_of(operand);
    divides = divides || (scope.is_bound(operand) && part < 1);
    shares = shares || (!scope.is_bound(operand) && part * count_strips(scope.graph(), root, box) > most_recomputed);
  }
  return divides && shares;
}

/// The groups that can run inside a box. One that the boxes would repeat too often stays outside, as a projection of
/// the keys does for a few queries, and so does all that leads to it.
Groups groups_within(const Scope& scope, const Groups& groups, const Motions& motions, const Extents& box) {
  Groups within = {groups[0]};
  std::set<int> inside(groups[0].begin(), groups[0].end());
  for (const std::vector<int>& group : std::span(groups).subspan(1)) {
    const auto divides = [&](int id) { return divides_weights(scope, motions, box, groups[0][0], id); };
    if (!std::ranges::all_of(scope[group[0]].consumers, [&](int reader) { return inside.contains(reader); }) ||
        count_repeats(scope.graph(), motions, groups[0][0], box, group[0]) > most_recomputed ||
        std::ranges::any_of(group, divides))
      continue;
    within.push_back(group);
    inside.insert(group.begin(), group.end());
  }
  return within;
}

/// Some groups, and what the first few of them cost without a strip.
struct Chain {
  Chain(const Scope& scope, const Groups& groups, const Predictor& predictor) : counter(scope, groups) {
    double price = 0, stored = 0;
    for (size_t count = 1; count <= counter.groups(); ++count) {
      const double seconds = predictor.seconds(counter.apart(count));
      // Groups beyond the largest result do nothing to save its memory.
      if (count > 1 && counter.stored_bytes(count - 1) >= stored) {
        stored = counter.stored_bytes(count - 1);
        price = seconds * price_of_scratch * std::log2(std::max(stored / counter.given_bytes(count), 1.0));
      }
      apart.push_back(seconds + price);
    }
  }

  StripCounter counter;
  std::vector<double> apart;
};

struct Choice {
  std::optional<Strip> strip = {};
  double gained = 0;  ///< seconds
};

Choice best_strip(const Scope& scope, const Groups& groups) {
  const int root = groups[0][0];
  const auto is_large = [&](const std::vector<int>& group) {
    return scope.size_of(group[0]) * byte_size(scope[group[0]].types[0]) >=
           least_stored * real(scope.target().l2_bytes);
  };
  // Stencils alone do better to slide.
  const auto reduces = [&](int id) { return scope[id].formula.combiner != nullptr; };
  const auto has_reduction = [&](const std::vector<int>& group) { return std::ranges::any_of(group, reduces); };
  if (std::none_of(groups.begin() + 1, groups.end(), is_large) || std::ranges::none_of(groups, has_reduction))
    return {};

  Motions motions(scope.graph(), root, 0);
  for (const std::vector<int>& group : groups) {
    for (const int id : group) {
      if (id != root) motions.add(id);
    }
  }
  const Predictor predictor(scope.target());
  std::map<Groups, Chain> chains;
  Choice best;
  const std::vector<size_t> order = axis_order(scope, root);
  for (const Extents& box : boxes_of(scope, root, order)) {
    const Groups within = groups_within(scope, groups, motions, box);
    const auto& [counter, apart] = chains.try_emplace(within, scope, within, predictor).first->second;
    const std::vector<Counts> together = counter.together(box);
    for (size_t count = 2; count <= together.size(); ++count) {
      const double gained = (1 - least_gain) * apart[count - 1] - predictor.seconds(together[count - 1]);
      if (gained <= best.gained) continue;
      best = {Strip{root, box, {}, order}, gained};
      for (const std::vector<int>& group : std::span(within).first(count)) {
        std::ranges::copy_if(group, std::inserter(best.strip->members, best.strip->members.end()), [&](int id) {
          return count_repeats(scope.graph(), motions, root, box, id) <= most_recomputed;
        });
      }
    }
  }
  return best;
}

}  // namespace

std::optional<Strip> choose_strip(const Scope& scope, int root) {
  const Groups groups = groups_behind(scope, root);
  const Choice own = best_strip(scope, groups);
  if (!own.strip) return {};
  // The next contraction may have axes to cut that this root has summed over, as attention's heads are.
  const auto next = std::ranges::find_if(groups.begin() + 1, groups.end(), [&](const std::vector<int>& group) {
    return group.size() > 1 && own.strip->members.contains(group[1]) && scope.is_contraction(group[1]);
  });
  if (next != groups.end() && best_strip(scope, groups_behind(scope, next->front())).gained > own.gained) return {};
  return own.strip;
}

}  // namespace weft::rules
