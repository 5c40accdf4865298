#include <weft/ir/linear.h>
#include <weft/ir/simplify.h>
#include <weft/ir/words.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rewrites/rewrites.h>
#include <weft/schedules/rules/counts/traffic.h>
#include <weft/schedules/rules/model/machine_model.h>
#include <weft/schedules/rules/narrow_operands.h>

#include <algorithm>

namespace weft::rules {
namespace {

// Limits on what is tried.
/// Words that a call makes must each serve this many dots, unless they cost a load alone.
constexpr double least_uses = 8;
/// The nodes of a formula that widens a weight.
constexpr int most_widening_nodes = 120;
/// Weights stay narrow unless storing them wide is predicted to save more than this share of the time.
constexpr double price_of_memory = 0.05;
/// A group's scale is applied to its total if it has this many terms, and so few rows share the scaled weights.
constexpr double least_group = 32, most_rows_of_a_scale = 2;

double estimated_count(const Graph& graph, const std::vector<Axis>& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= real(estimate(graph, axis.extent()));
  return count;
}

bool pays(const Scope& scope, int id, const rewrites::Rewritten& rewritten) {
  const auto is_cheap = [&](const rewrites::AddedStage& stage) {
    const Expr& value = stage.formula.values[0];
    if (!is_op(value, Op::pack)) return true;
    const double uses =
        scope.work_of(id) / real(std::ssize(value->args)) / estimated_count(scope.graph(), stage.formula.axes);
    const auto is_bound = [&](const Expr& read) { return scope.is_bound(as<Access>(read)->stage); };
    if (std::ranges::all_of(collect<Access>(value), is_bound)) return uses > 0.5;
    return uses >= least_uses || (uses > 0.5 && lies_in_a_row(simplify(value)));
  };
  return std::ranges::all_of(rewritten.added, is_cheap);
}

/// The bytes that a stage is made from, and the operations for one of its elements.
struct Source {
  double bytes = 0;
  double operations = 0;
};

bool is_inlinable(const Scope& scope, int id) {
  const StageState& stage = scope[id];
  return scope.is_open(id) && scope.is_bound(id) && !stage.formula.combiner && !stage.formula.scan &&
         stage.consumers.size() == 1 && stage.formula.values[0]->tree_size <= most_widening_nodes;
}

/// The chain of bound stages that ends in `id`, as far back as it gets narrower. Consumers come first.
Source narrowest_source(const Scope& scope, int id, std::vector<int>& chain) {
  const Source stored{scope.size_of(id) * byte_size(scope[id].types[0])};
  if (!is_inlinable(scope, id) || chain.size() > most_widening_nodes) return stored;
  const size_t before = chain.size();
  chain.push_back(id);
  Source computed{0, scope.view(id).operations};
  for (const int producer : scope[id].producers) {
    // A table of scales is worth no arithmetic.
    const bool is_small = 4 * scope.size_of(producer) < scope.size_of(id) && byte_size(scope[producer].types[0]) >= 4;
    const Source source = is_small ? Source{scope.size_of(producer) * byte_size(scope[producer].types[0])}
                                   : narrowest_source(scope, producer, chain);
    computed.bytes += source.bytes;
    computed.operations += source.operations;
  }
  if (computed.bytes <= 0.75 * stored.bytes) return computed;
  chain.resize(before);
  return stored;
}

/// Roughly, since no plan is chosen yet: a tile of a few rows widens each vector of weights that it loads.
double seconds_with(const Scope& scope, int id, int operand, const Source& source) {
  const Target& target = scope.target();
  const double vectors = scope.work_of(id) * byte_size(scope[id].types[0]) / target.vector_bytes;
  const double rows = std::min(scope.work_of(id) / scope.size_of(operand), target.vector_registers / 3.0);
  Counts counts;
  counts[Count::operations] = vectors * (1 + source.operations / rows);
  counts[Count::lines_into_l1] = source.bytes / line_bytes;
  const double all_weights = scope.parameter_bytes() * source.bytes / std::min(source.bytes, scope.parameter_bytes());
  if (all_weights > real(target.l2_bytes * target.threads)) counts[Count::lines_into_l2] = source.bytes / line_bytes;
  if (all_weights > real(target.l3_bytes) / 2) counts[Count::lines_from_memory] = source.bytes / line_bytes;
  return Predictor(target).seconds(counts);
}

}  // namespace

void take_terms_in_words(Scope& scope, int id) {
  const auto take = [&](const char* rule, const std::optional<rewrites::Rewritten>& rewritten) {
    if (!rewritten || !pays(scope, id, *rewritten)) return false;
    scope.stage(id).rewrite(rule);
    return true;
  };
  const ByteDots dots = scope.target().byte_dots;
  if (dots == ByteDots::unsigned_by_signed && take("dot_u8s8", rewrites::dot_u8s8(scope.graph(), id))) return;
  if (dots == ByteDots::signed_by_signed && take("dot_s8s8", rewrites::dot_s8s8(scope.graph(), id))) return;
  take("dot_pairs", rewrites::dot_pairs(scope.graph(), id));
}

void inline_words(Scope& scope) {
  for (const int id : scope.open_stages()) {
    const StageState& stage = scope[id];
    const Expr& word = stage.formula.values[0];
    if (scope.is_bound(id) || !is_op(word, Op::pack) || !lies_in_a_row(word)) continue;
    const double work = scope.work_of(std::ranges::max(stage.consumers, {}, [&](int c) { return scope.work_of(c); }));
    if (as<Access>(word->args[0]) != nullptr || work < least_uses * scope.size_of(id)) scope.stage(id).compute_inline();
  }
}

void keep_weights_narrow(Scope& scope, int id) {
  if (!scope.is_contraction(id) || !is_op(scope[id].formula.values[0], Op::mul)) return;
  for (const int operand : std::vector(scope[id].producers)) {
    std::vector<int> chain;
    const Source narrow = narrowest_source(scope, operand, chain);
    if (chain.empty() || reads_of(scope[id], operand).size() > 1) continue;
    const Source wide{scope.size_of(operand) * byte_size(scope[operand].types[0])};
    if (seconds_with(scope, id, operand, narrow) > (1 + price_of_memory) * seconds_with(scope, id, operand, wide))
      continue;
    for (const int stage : chain) scope.stage(stage).compute_inline();
  }
  if (rewrites::pack_nibbles(scope.graph(), id)) scope.stage(id).rewrite("pack_nibbles");
  if (rewrites::split_terms(scope.graph(), id)) scope.stage(id).rewrite("split_terms");
}

void hoist_scales_of_groups(Scope& scope, int id) {
  const Formula formula = scope[id].formula;
  if (formula.reduce_axes.size() < 2 || scope[id].types[0] != f32 || !scope.is_contraction(id) ||
      !is_true(formula.where) || formula.axes.size() >= limits::rank)
    return;
  const Axis& group = formula.reduce_axes[0];
  const std::vector<Axis> members(formula.reduce_axes.begin() + 1, formula.reduce_axes.end());
  const auto is_scale = [&](const rewrites::Factor& factor) {
    const auto varies = [&](const Axis& axis) { return depends_on(factor.value, axis); };
    std::vector<Axis> rows = formula.axes;
    std::erase_if(rows, varies);
    return varies(group) && std::ranges::none_of(members, varies) &&
           estimated_count(scope.graph(), rows) <= most_rows_of_a_scale;
  };
  const std::vector<rewrites::Factor> factors = rewrites::factors_of(formula.values[0], formula);
  if (factors.size() < 3 || estimated_count(scope.graph(), members) < least_group ||
      std::ranges::none_of(factors, is_scale))
    return;
  Stage partial = scope.stage(id).rfactor(group);
  if (!rewrites::hoist_factors(scope.graph(), partial.id())) return;
  partial.rewrite("hoist_factors");
  partial.compute_inline();
}

}  // namespace weft::rules
