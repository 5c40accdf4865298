#include <weft/schedules/rules/group.h>
#include <weft/schedules/rules/motion.h>

#include <algorithm>

namespace weft::rules {
namespace {

constexpr size_t most_feeders = 10, most_dims = 14;
/// An axis that is no longer adds little to a region if it is needed whole.
constexpr int64_t short_axis = 8;
/// A stencil this many times smaller than the root costs little to store, and would widen the regions behind it a lot.
constexpr double small_level = 16;
constexpr int64_t guessed_block = 32;

/// Gives a reduction an axis for each digit that its formula takes, so that its accesses become linear.
void lay_out_digits(const Scope& scope, int id) {
  const Formula formula = scope[id].formula;
  std::vector<std::vector<int64_t>> chains;
  size_t added = 0;
  for (const Axis& axis : formula.axes) {
    chains.push_back(digit_divisors(formula, axis));
    // Only phases are worth rounding an axis up for.
    const int64_t greatest = chains.back().empty() ? 1 : chains.back()[0];
    if (axis.extent().as_integer().value_or(1) % greatest != 0 && greatest != phase_count(formula, axis))
      chains.back().clear();
    added += chains.back().size();
  }
  if (added == 0 || added + formula.axes.size() > most_dims || !scope[id].nest.is_plain(formula)) return;
  scope.stage(id).transform_layout([&](const std::vector<Expr>& old) {
    std::vector<Expr> indices;
    for (size_t axis = 0; axis < old.size(); ++axis) {
      Expr rest = old[axis];
      for (const int64_t divisor : chains[axis]) indices.push_back(std::exchange(rest, rest % divisor) / divisor);
      indices.push_back(rest);
    }
    return indices;
  });
}

std::vector<int> pair_dims(const View& root, const View& anchor) {
  std::vector<int> root_dims(anchor.dims.size(), -1);
  const auto reach = std::ranges::find(root.reaches, anchor.stage, &Reach::stage);
  for (size_t axis = 0; reach != root.reaches.end() && axis < reach->axes.size(); ++axis) {
    const int paired = reach->axes[axis].same_dim;
    const auto also_moves = [&](const Reach::Along& other) {
      return &other != &reach->axes[axis] && other.slopes[paired] != 0;
    };
    if (paired >= 0 && !root.dims[paired].structural && std::ranges::none_of(reach->axes, also_moves))
      root_dims[axis] = paired;
  }
  return root_dims;
}

void view_stages(const Scope& scope, int root, int anchor, Group& group) {
  group.root = scope.view(root);
  if (anchor < 0) return;
  group.anchor = scope.view(anchor);
  group.root_dims = pair_dims(group.root, *group.anchor);
}

/// Whether a formula computes with an axis, and does not only index by it. To get it from a merged one, each
/// lane of a vector would have to divide.
bool is_value_in(const Formula& formula, const Axis& axis) {
  const auto is_computed_with = [&](const Expr& operand) { return !operand->reads && depends_on(operand, axis); };
  return std::ranges::any_of(formula.expressions(), [&](const Expr& expr) {
    bool found = is_computed_with(expr);
    visit(expr, [&](const Expr& node) {
      found =
          found || (node->reads && as<Access>(node) == nullptr && std::ranges::any_of(node->args, is_computed_with));
    });
    return found;
  });
}

bool has_bare_indices(const Formula& formula) {
  const auto is_bare = [](const Expr& index) { return as<Variable>(index) != nullptr || is_constant(index); };
  return std::ranges::all_of(accesses_of(formula),
                             [&](const Expr& read) { return std::ranges::all_of(read->args, is_bare); });
}

bool is_single(const Dim& dim) { return dim.extent == 1 && !dim.symbolic; }

/// Merges one pair of neighbouring dimensions, if there is one that every access of both stages treats as one.
bool merge_dims(const Scope& scope, const Group& group) {
  const View& core = group.core();
  for (size_t inner = 1; inner < core.dims.size() && !core.dims[inner].reduction; ++inner) {
    const int first = group.root_dim(inner - 1), second = group.root_dim(inner);
    if (first < 0 || second != first + 1 || is_single(core.dims[inner - 1]) || is_single(core.dims[inner])) continue;
    // A layout multiplies indices by constants only, and lowering joins only the bare digits of a run-time division.
    if (core.dims[inner].symbolic && (group.anchor || !has_bare_indices(scope[core.stage].formula))) continue;
    if (!can_merge(scope.graph(), core, inner - 1) || !can_merge(scope.graph(), group.root, first)) continue;
    if (core.dims[inner].extent != group.root.dims[second].extent) continue;
    const auto has_value = [&](const View& view, size_t outer) {
      const Formula& formula = scope[view.stage].formula;
      return is_value_in(formula, view.dims[outer].loop) || is_value_in(formula, view.dims[outer + 1].loop);
    };
    const auto is_spatial = [](const Dim& dim) { return !dim.reduction && dim.extent > 1; };
    const bool is_last = std::ranges::none_of(std::span(core.dims).subspan(inner + 1), is_spatial);
    if (is_last && (has_value(core, inner - 1) || has_value(group.root, first))) continue;
    // A region of a producer would no longer be a box.
    const auto is_feeder = [&](const AccessPattern& pattern) {
      return pattern.moves(inner) && pattern.stage != core.stage && group.feeder(pattern.stage) != nullptr;
    };
    if (std::ranges::any_of(core.reads, is_feeder)) continue;
    scope.stage(group.root.stage).fuse(group.root.dims[first].loop, group.root.dims[second].loop);
    if (!group.anchor) return true;
    scope.stage(core.stage).transform_layout([&](std::vector<Expr> indices) {
      indices[inner] = indices[inner - 1] * core.dims[inner].extent + indices[inner];
      indices.erase(indices.begin() + static_cast<ptrdiff_t>(inner) - 1);
      return indices;
    });
    return true;
  }
  return false;
}

std::optional<View> epilogue_of(const Group& group) {
  const View &anchor = *group.anchor, &root = group.root;
  for (size_t d = 0; d < root.dims.size(); ++d) {
    if (!is_single(root.dims[d]) && std::ranges::count(group.root_dims, static_cast<int>(d)) != 1) return {};
  }
  for (size_t d = 0; d < anchor.dims.size(); ++d) {
    if (!anchor.dims[d].reduction && !is_single(anchor.dims[d]) &&
        (group.root_dims[d] < 0 || anchor.dims[d].structural))
      return {};
  }
  const auto over_anchor = [&](const AccessPattern& pattern) {
    AccessPattern seen{
        pattern.stage, pattern.element_bytes, Extents(anchor.dims.size()), std::vector<bool>(anchor.dims.size()), {}};
    for (size_t d = 0; d < anchor.dims.size(); ++d) {
      if (group.root_dims[d] < 0) continue;
      seen.strides[d] = pattern.strides[group.root_dims[d]];
      seen.irregular[d] = pattern.irregular[group.root_dims[d]];
    }
    seen.sort_dims();
    return seen;
  };
  View epilogue = anchor;
  epilogue.operations = root.operations;
  epilogue.write = over_anchor(root.write);
  epilogue.reads.clear();
  for (const AccessPattern& pattern : root.reads) {
    if (pattern.stage != anchor.stage) epilogue.reads.push_back(over_anchor(pattern));
  }
  return epilogue;
}

/// The reduction that the root's loops can be built around, or -1.
int find_anchor(const Scope& scope, int root) {
  const int anchor = scope.reduction_behind(root);
  if (anchor < 0 || !scope[anchor].nest.is_plain(scope[anchor].formula)) return -1;
  lay_out_digits(scope, anchor);
  return anchor;
}

/// Whether blocks of the root leave the anchor with small enough regions.
bool is_paired_enough(const Group& group) {
  double unpaired = 1;
  for (size_t d = 0; d < group.root_dims.size(); ++d) {
    const Dim& dim = group.anchor->dims[d];
    if (group.root_dims[d] < 0 && !dim.reduction) unpaired *= real(dim.loop.extent()->range.high);
  }
  return unpaired <= 64;
}

}  // namespace

const View* Group::feeder(int stage) const {
  const auto found = std::ranges::find(feeders, stage, &View::stage);
  return found == feeders.end() ? nullptr : &*found;
}

void split_digits(const Scope& scope, int id) {
  const Formula formula = scope[id].formula;
  for (const Axis& axis : formula.axes) {
    Axis rest = axis;
    for (const int64_t divisor : digit_divisors(formula, axis)) {
      if (scope[id].nest.loops.size() < most_dims) rest = scope.stage(id).split(rest, divisor)[1];
    }
  }
}

bool is_stencil(const StageState& stage) {
  return stage.is_computed() && !stage.formula.combiner && !is_op(stage.formula.values[0], Op::pack) &&
         accesses_of(stage.formula).size() > stage.producers.size();
}

bool is_padding(const StageState& stage) {
  const Expr& value = stage.formula.values[0];
  const auto has_one_axis = [&](const Expr& test) {
    return std::ranges::count_if(stage.formula.axes, [&](const Axis& axis) { return depends_on(test, axis); }) <= 1;
  };
  return !stage.formula.combiner && stage.formula.values.size() == 1 && is_op(value, Op::select) &&
         !value->args[0]->reads && as<Access>(value->args[1]) != nullptr && is_constant(value->args[2]) &&
         std::ranges::all_of(conjuncts(value->args[0]), has_one_axis);
}

std::vector<int> find_feeders(const Scope& scope, std::vector<int> members, bool around_contraction) {
  const size_t given = members.size();
  Motions motions(scope.graph(), members[0], short_axis);
  for (const int id : std::span(members).subspan(1)) motions.add(id);
  const auto is_member = [&](int id) { return std::ranges::count(members, id) > 0; };
  const auto is_eligible = [&](int id) {
    const StageState& stage = scope[id];
    if (is_member(id) || !scope.is_open(id) || scope.is_bound(id) || stage.is_output ||
        !std::ranges::all_of(stage.consumers, is_member) || !scope.is_inside(id))
      return false;
    if (is_stencil(stage) && members.size() > given && small_level * scope.size_of(id) <= scope.size_of(members[0]) &&
        stage.shape.size() == scope[members[0]].shape.size())
      return false;
    const int reduction = stage.formula.combiner ? id : scope.reduction_behind(id);
    return reduction < 0 || !(around_contraction || scope.is_contraction(reduction));
  };
  // The blocks of a guessed extent stay short, so a long chain of stencils is better cut into several groups.
  Extents block;
  for (const Expr& extent : scope[members[0]].shape) block.push_back(is_guessed(extent) ? guessed_block : 0);
  const auto overlaps_much = [&](int id) {
    return is_stencil(scope[id]) && members.size() > given && is_stencil(scope[members[0]]) &&
           count_repeats(scope.graph(), motions, members[0], block, id) > most_recomputed;
  };
  for (size_t i = 0; i < members.size(); ++i) {
    for (const int producer : scope[members[i]].producers) {
      if (members.size() == given + most_feeders || !is_eligible(producer)) continue;
      if (motions.add(producer) && !overlaps_much(producer)) members.push_back(producer);
      if (!is_member(producer)) motions.remove(producer);
    }
  }
  return {members.begin() + static_cast<ptrdiff_t>(given), members.end()};
}

Group group_at(const Scope& scope, const Group& group, Guess guess) {
  Group other = group;
  other.guess = guess;
  other.root = scope.view(group.root.stage, guess);
  if (group.anchor) other.anchor = scope.view(group.anchor->stage, guess);
  for (View& feeder : other.feeders) feeder = scope.view(feeder.stage, guess);
  if (group.epilogue) other.epilogue = epilogue_of(other);
  return other;
}

Group form_group(Scope& scope, int root, bool merges) {
  if (scope[root].formula.combiner) scope.stage(root).cache_write();
  int anchor = find_anchor(scope, root);
  split_digits(scope, root);
  Group group;
  view_stages(scope, root, anchor, group);
  if (anchor >= 0 && !is_paired_enough(group)) {
    anchor = -1;
    group.anchor.reset();
  }
  std::vector<int> members = {root};
  if (anchor >= 0) members.push_back(anchor);
  for (const int id : find_feeders(scope, members, anchor >= 0 && scope.is_contraction(anchor)))
    group.feeders.push_back(scope.view(id));
  while (merges && merge_dims(scope, group)) view_stages(scope, root, anchor, group);
  if (anchor >= 0) group.epilogue = epilogue_of(group);
  return group;
}

}  // namespace weft::rules
