#include <weft/ir/linear.h>
#include <weft/ir/operations.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rewrites/rewrites.h>
#include <weft/schedules/rules/normalize.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>
#include <numeric>

namespace weft::rules {
namespace {

/// Beyond this many nodes, inlining more saves little memory traffic, and costs registers and compile time.
constexpr int most_inlined = 320;

/// An index that is divided into digits appears once for each, so a chain of reshapings doubles it at every link.
/// Beyond this many nodes, written out, a copy costs less than the divisions, and far less to compile.
constexpr int most_in_an_index = 128;

bool has_tangled_index(const Formula& formula) {
  const auto is_tangled = [](const Expr& index) { return !index->reads && index->tree_size > most_in_an_index; };
  return std::ranges::any_of(accesses_of(formula),
                             [&](const Expr& read) { return std::ranges::any_of(read->args, is_tangled); });
}

int64_t size_in_nodes(const Formula& formula, bool with_indices) {
  int64_t nodes = 0;
  for (const Expr& expr : formula.expressions())
    visit(expr, [&](const Expr& node) { nodes += with_indices || node->reads ? 1 : 0; });
  return nodes;
}

bool is_bare_axis(const Expr& index) { return as<Variable>(index) != nullptr || index.as_integer() == 0; }

bool should_inline(const Scope& scope, int id) {
  const StageState& stage = scope[id];
  if (stage.formula.combiner || stage.formula.scan || stage.is_output ||
      !std::ranges::all_of(stage.consumers, [&](int c) { return scope.is_open(c); }))
    return false;
  const int behind = scope.reduction_behind(id);
  double uses = 0;
  int64_t nodes = 0;
  bool in_place = true;
  for (const int consumer : stage.consumers) {
    const std::vector<Expr> reads = reads_of(scope[consumer], id);
    nodes = std::max(nodes, size_in_nodes(stage.formula, behind < 0) * std::ssize(reads) +
                                size_in_nodes(scope[consumer].formula, behind < 0));
    if (scope.is_bound(id) != scope.is_bound(consumer)) return false;
    uses += scope.work_of(consumer) * static_cast<double>(reads.size());
    in_place = in_place && !scope[consumer].formula.combiner && reads.size() == 1 &&
               std::ranges::all_of(reads[0]->args, is_bare_axis);
  }
  // A reduction's epilogue stays with it, unless it is only the first part of a longer one.
  const bool once = stage.consumers.size() == 1 && uses <= 1.5 * scope.size_of(id);
  if (behind >= 0) return once && in_place && nodes <= 4 * most_inlined;
  if (nodes > most_inlined || has_tangled_index(stage.formula)) return false;
  const Expr& value = stage.formula.values[0];
  const auto is_linear = [](const Expr& index) {
    return std::ranges::all_of(Linear::of(index).terms, [](const auto& term) { return is_bare_axis(term.atom); });
  };
  const bool is_view =
      stage.formula.values.size() == 1 && as<Access>(value) != nullptr && std::ranges::all_of(value->args, is_linear);
  // A contraction can pack an operand only if it reads it in one way.
  const auto reads_source = [&](int consumer) {
    return scope.is_contraction(consumer) && !reads_of(scope[consumer], as<Access>(value)->stage).empty();
  };
  if (is_view && std::ranges::any_of(stage.consumers, reads_source)) return false;
  if (is_view || !value->reads) return is_view || is_constant(value) || once;
  const bool feeds_contraction =
      std::ranges::any_of(stage.consumers, [&](int consumer) { return scope.is_contraction(consumer); });
  return once && !feeds_contraction;
}

/// The one spatial axis of `stage` that `expr` depends on, or -1.
int only_axis(const StageState& stage, const Expr& expr) {
  int found = -1;
  for (int axis = 0; axis < std::ssize(stage.formula.axes); ++axis) {
    if (!depends_on(expr, stage.formula.axes[axis])) continue;
    if (found >= 0) return -1;
    found = axis;
  }
  return found;
}

int channel_axis(const Scope& scope, int id, const std::map<int, int>& channels) {
  const StageState& stage = scope[id];
  const std::vector<Expr> reads = accesses_of(stage.formula);
  for (const Expr& read : reads) {
    const auto known = channels.find(as<Access>(read)->stage);
    if (known == channels.end()) continue;
    // A contraction uses up the channels that it sums over, even if it takes them in groups, as attention's heads are.
    const Expr& channel = read->args[known->second];
    if (scope.is_contraction(id) && rewrites::varies_with_terms(channel, stage.formula)) continue;
    if (const int axis = only_axis(stage, channel); axis >= 0) return axis;
  }
  int best = -1;
  int64_t longest = scope.target().vector_bytes / 4 - 1;
  for (const Expr& read : scope.is_contraction(id) ? reads : std::vector<Expr>{}) {
    for (int axis = 0; scope.is_bound(as<Access>(read)->stage) && axis < std::ssize(stage.shape); ++axis) {
      if (!depends_on(read, stage.formula.axes[axis]) || estimate(scope.graph(), stage.shape[axis]) <= longest)
        continue;
      best = axis;
      longest = estimate(scope.graph(), stage.shape[axis]);
    }
  }
  return best;
}

/// The reduction loops that run along memory, joined where they run on into each other. None if the lanes are better
/// spent on results.
std::vector<size_t> run_of_terms(const Scope& scope, const View& view) {
  const Extents extents = view.extents();
  const auto largest = std::ranges::max_element(
      view.reads, {}, [&](const AccessPattern& pattern) { return pattern.footprint(extents); });
  if (largest == view.reads.end() || scope.is_bound(largest->stage)) return {};
  // Results that share terms are better computed side by side, if they can be without a gather.
  bool has_dense_results = scope.is_contraction(view.stage);
  for (size_t d = 0; d < extents.size(); ++d) {
    const bool is_long = !view.dims[d].reduction && extents[d] * view.element_bytes >= scope.target().vector_bytes;
    has_dense_results =
        has_dense_results || (is_long && 2 * largest->strides[d] * view.element_bytes <= scope.target().vector_bytes);
  }
  if (has_dense_results && largest->footprint(extents) < 0.75 * volume(extents)) return {};
  if (largest->order.empty() || !view.dims[largest->order[0]].reduction || largest->strides[largest->order[0]] != 1)
    return {};
  std::vector<size_t> run = {largest->order[0]};
  for (size_t d = run[0]; d > 0 && view.dims[d].reduction && can_merge(scope.graph(), view, d - 1); --d)
    run.insert(run.begin(), d - 1);
  return run;
}

void factor_reduction(Scope& scope, int id) {
  const View view = scope.view(id);
  const int64_t lanes = scope.target().vector_bytes / view.element_bytes;
  const auto length_of = [&](const std::vector<size_t>& dims) {
    double length = 1;
    for (const size_t d : dims) length *= real(view.dims[d].extent);
    return length;
  };
  std::vector<size_t> run = run_of_terms(scope, view);
  // With no results to fill the lanes, terms that must be gathered are still better than scalar ones.
  const auto fills_lanes = [](const Dim& dim) {
    return !dim.reduction && !dim.structural && (dim.extent > 1 || dim.symbolic);
  };
  if (length_of(run) < real(2 * lanes) && std::ranges::none_of(view.dims, fills_lanes) && longest_term(view) >= 0)
    run = {static_cast<size_t>(longest_term(view))};
  if (length_of(run) < real(2 * lanes) || view.dims[run.back()].structural || view.dims.size() > 16) return;

  Stage stage = scope.stage(id);
  std::vector<Axis> loops;
  for (const size_t d : run) loops.push_back(view.dims[d].loop);
  // Four vectors of partial results hide the latency of one, and are then folded into one.
  const bool is_long = length_of(run) >= real(16 * lanes);
  const Axis partials = stage.split(fuse_all(stage, loops), is_long ? 4 * lanes : lanes)[1];
  stage.rfactor(partials);
  if (is_long) stage.rfactor(stage.split(partials, lanes)[1]);
}

/// A total of equal terms stops growing after 2⁸ of them in bfloat16, 2¹¹ in float16 and 2²⁴ in float32.
int64_t block_terms(const std::vector<DType>& types) {
  if (std::ranges::count(types, bf16) > 0) return 1 << 5;
  if (std::ranges::count(types, f16) > 0) return 1 << 7;
  return std::ranges::count(types, f32) > 0 ? 1 << 14 : int64_t{1} << 40;
}

void block_reduction(Scope& scope, int id) {
  Stage stage = scope.stage(id);
  std::vector<Axis> loops = stage.loops();
  std::erase_if(loops, [](const Axis& loop) { return !Loop{loop}.is_reduction() || loop.extent().as_integer() == 1; });
  if (loops.empty() || scope[id].shape.size() >= limits::rank) return;

  const double most_lanes = scope.target().vector_bytes;  // four vectors of float32
  const int64_t block = block_terms(scope[id].types);
  const bool is_fixed = std::ranges::all_of(loops, [](const Axis& loop) { return is_constant(loop.extent()); });
  const auto step = [&](const Axis& loop) { return phase_count(scope[id].formula, loop); };  // between terms that exist
  const auto length = [&](const Axis& loop) {
    return is_constant(loop.extent()) ? real(ceil_div(estimate(scope.graph(), loop.extent()), step(loop)))
                                      : real(4 * block);
  };
  double inner = 1;
  for (const Axis& loop : std::span(loops).subspan(1)) inner *= length(loop);
  if (length(loops[0]) * inner <= real(2 * block)) return;

  // A run-time extent is usually short, so it gets one level of blocks, and none where they would cost the most: in a
  // contraction, and in each of many rows that already have a total for every lane.
  const bool is_row_in_lanes = loops.size() == 1 && !scope[id].origin.defined() && scope.size_of(id) > most_lanes;
  if (!is_fixed && (scope.is_contraction(id) || is_row_in_lanes || scope[id].types[0] == f64)) return;

  const auto factor = static_cast<int64_t>(real(block) / inner) * step(loops[0]);
  const int partial = stage.rfactor(factor > 1 ? stage.split(loops[0], factor)[0] : loops[0]).id();
  if (!is_fixed) return;
  block_reduction(scope, partial);
  block_reduction(scope, id);
}

}  // namespace

void inline_elementwise(Scope& scope) {
  for (const int id : scope.open_stages()) {
    if (scope.is_open(id) && should_inline(scope, id)) scope.stage(id).compute_inline();
  }
  // An activation that is spelled in single operators reads its argument in several of them, which are now one.
  for (const int id : scope.open_stages()) {
    if (scope.is_open(id) && scope.reduction_behind(id) >= 0 && should_inline(scope, id))
      scope.stage(id).compute_inline();
  }
}

void keep_channels_innermost(Scope& scope) {
  const std::vector<int> stages = scope.open_stages();
  std::map<int, int> channels;
  for (const int id : stages) {
    const int axis = scope.is_bound(id) ? -1 : channel_axis(scope, id, channels);
    if (axis >= 0) channels[id] = axis;
  }
  std::set<int> feeds_reduction;
  for (auto id = stages.rbegin(); id != stages.rend(); ++id) {
    const auto leads_on = [&](int consumer) {
      return scope[consumer].formula.combiner || feeds_reduction.contains(consumer);
    };
    if (std::ranges::none_of(scope[*id].consumers, leads_on)) continue;
    feeds_reduction.insert(*id);
    if (channels.contains(*id) && !scope[*id].is_output) move_innermost(scope.stage(*id), channels[*id]);
  }
}

void align_operands_with_cases(Scope& scope) {
  for (const int id : scope.open_stages()) {
    const Formula formula = scope[id].formula;
    if (!scope.is_contraction(id) || formula.axes.empty()) continue;
    for (const Expr& read : accesses_of(formula)) {
      const int producer = as<Access>(read)->stage;
      const auto along =
          std::ranges::find_if(read->args, [&](const Expr& i) { return i.same_as(formula.axes.back()); });
      if (along == read->args.end() || !scope.is_open(producer) || scope.is_bound(producer) ||
          scope[producer].is_output || reads_of(scope[id], producer).size() > 1 || cases_of(scope.view(producer)) == 1)
        continue;
      move_innermost(scope.stage(producer), along - read->args.begin());
    }
  }
}

void align_stencil_operands(Scope& scope) {
  for (const int id : scope.open_stages()) {
    const Formula formula = scope[id].formula;
    if (formula.combiner || formula.axes.empty() || scope.is_bound(id) ||
        estimate(scope.graph(), formula.axes.back().extent()) < 4)
      continue;
    for (const int producer : std::vector(scope[id].producers)) {
      const std::vector<Expr> reads = reads_of(scope[id], producer);
      if (reads.size() < 4 || scope[producer].formula.combiner || scope.is_bound(producer)) continue;
      const auto& indices = reads[0]->args;
      const auto along =
          std::ranges::find_if(indices, [&](const Expr& index) { return index.same_as(formula.axes.back()); });
      if (along == indices.end() || depends_on(indices.back(), formula.axes.back())) continue;
      const bool is_own =
          scope.is_open(producer) && !scope[producer].is_output && scope[producer].consumers.size() == 1;
      move_innermost(is_own ? scope.stage(producer) : scope.stage(producer).cache_read({scope.stage(id)}),
                     along - indices.begin());
    }
  }
}

void factor_reductions(Scope& scope) {
  for (const int id : scope.open_stages()) {
    if (scope.is_open(id) && scope[id].formula.combiner && !scope.is_bound(id)) factor_reduction(scope, id);
  }
}

void block_long_reductions(Scope& scope) {
  for (const int id : scope.open_stages()) {
    const auto& combiner = scope[id].formula.combiner;
    if (scope.is_open(id) && combiner && rounds(*combiner)) block_reduction(scope, id);
  }
}

std::vector<size_t> move_innermost(Stage stage, size_t axis) {
  std::vector<size_t> order(stage.axes().size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + static_cast<ptrdiff_t>(axis), order.begin() + static_cast<ptrdiff_t>(axis) + 1,
              order.end());
  if (axis + 1 == order.size()) return order;
  stage.transform_layout([&](const std::vector<Expr>& old) {
    std::vector<Expr> indices;
    for (const size_t place : order) indices.push_back(old[place]);
    return indices;
  });
  return order;
}

}  // namespace weft::rules
