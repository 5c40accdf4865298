#include <weft/ir/congruence.h>
#include <weft/ir/operations.h>
#include <weft/ir/quasi_affine.h>
#include <weft/ir/simplify.h>
#include <weft/ir/words.h>
#include <weft/schedules/rules/operation_counts.h>
#include <weft/schedules/rules/stencils.h>
#include <weft/schedules/rules/usual_reads.h>
#include <weft/schedules/rules/view.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

namespace weft::rules {
namespace {

constexpr int64_t most_cases = 8, most_copies = 64;
/// The stride that stands for a move by an unknown distance: beyond any vector, and no multiple of one.
constexpr int64_t unknown_stride = 61;
constexpr double many_terms = 64;

/// Puts numbers in place of size variables.
struct Estimator {
  const Graph* graph;
  Guess guess;

  Expr index(const Expr& expr) const { return with_estimates(*graph, expr, guess); }
  int64_t extent(int stage, size_t axis) const { return estimate(*graph, (*graph)[stage].shape[axis], guess); }
};

/// How far `atom` moves, on average, for a step of `variable`.
int64_t mean_slope(const Expr& atom, const Axis& variable, int64_t extent) {
  const int64_t span = atom->range.is_moderate() ? atom->range.high - atom->range.low : unknown_stride * extent;
  const bool alone = atom->variables == variable->variables;
  return alone || atom->reads ? std::max<int64_t>(span / std::max<int64_t>(extent - 1, 1), 1) : 1;
}

AccessPattern pattern_of(const Estimator& sizes, int stage, DType type, const std::vector<Expr>& indices,
                         const std::vector<Axis>& variables, const std::vector<Dim>& dims) {
  Linear flat;
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    flat = flat.times(sizes.extent(stage, axis)).add(Linear::of(usual_index(sizes.index(indices[axis]))));
  }
  const Linear position = recombine(flat, {});
  AccessPattern pattern{stage, byte_size(type), Extents(dims.size()), std::vector<bool>(dims.size()), {}};
  for (const auto& [atom, coefficient] : position.terms) {
    for (size_t d = 0; d < dims.size(); ++d) {
      if ((dims[d].extent == 1 && !dims[d].symbolic) || !depends_on(atom, variables[d])) continue;
      const bool linear = atom.same_as(variables[d]);
      const double stride = std::abs(static_cast<double>(coefficient)) *
                            static_cast<double>(linear ? 1 : mean_slope(atom, variables[d], dims[d].extent));
      pattern.strides[d] += static_cast<int64_t>(std::min(stride, 0x1p48));
      pattern.irregular[d] = pattern.irregular[d] || !linear || coefficient < 0;
    }
  }
  pattern.sort_dims();
  return pattern;
}

/// Along a dimension that only `condition` depends on, each step leads to another tensor: as far as the whole stage.
void step_between_cases(AccessPattern& pattern, const Expr& condition, const std::vector<Axis>& variables, double far) {
  for (size_t d = 0; d < variables.size(); ++d) {
    if (!pattern.moves(d) && depends_on(condition, variables[d]))
      pattern.strides[d] = static_cast<int64_t>(std::min(far, 0x1p48));
  }
  pattern.sort_dims();
}

/// Adds how `index` moves, scaled, and returns the range of the part that doesn't follow the loops.
Interval add_slopes(const Expr& index, double scale, const std::vector<Axis>& variables, std::vector<double>& slopes) {
  const Linear sum = Linear::of(index);
  Interval rest = Interval::point(sum.constant);
  for (const auto& [atom, coefficient] : sum.terms) {
    const double weight = scale * std::abs(static_cast<double>(coefficient));
    const auto loop =
        std::ranges::find_if(variables, [&, &wanted = atom](const Axis& variable) { return variable.same_as(wanted); });
    const int64_t divisor = constant_divisor(atom, Op::div);
    if (loop != variables.end()) {
      slopes[loop - variables.begin()] += weight;
    } else if (divisor != 0 && !atom->reads && atom->tree_size < 32) {
      const Interval inner = add_slopes(atom->args[0], weight / static_cast<double>(divisor), variables, slopes);
      rest = rest + (inner.is_point() ? Interval{0, 1} : atom->range) * Interval::point(coefficient);
    } else {
      rest = rest + atom->range * Interval::point(coefficient);
    }
  }
  return rest;
}

/// Undefined variables count for their whole ranges.
Reach::Along reach_along(const Estimator& sizes, const std::vector<Expr>& accesses, size_t axis,
                         const std::vector<Axis>& variables) {
  const int64_t extent = sizes.extent(as<Access>(accesses[0])->stage, axis);
  Reach::Along along{{}, 0, extent};
  std::optional<Interval> rest;
  bool alike = true;
  for (const Expr& access : accesses) {
    std::vector<double> slopes(variables.size());
    const Interval own = add_slopes(unclamped(sizes.index(access->args[axis])), 1, variables, slopes);
    alike = alike && (!rest || slopes == along.slopes);
    rest = hull(rest.value_or(own), own);
    along.slopes = std::move(slopes);
  }
  // Reads that differ only in how they follow a phase, as those of an interpolation do, still move together.
  const auto is_short = [](const Axis& variable) { return variable.defined() && variable->range.high < most_cases; };
  if (!alike && std::ranges::any_of(variables, is_short)) {
    std::vector<Axis> long_ones = variables;
    std::ranges::replace_if(long_ones, is_short, Axis());
    return reach_along(sizes, accesses, axis, long_ones);
  }
  along.spread = static_cast<double>(alike && rest->is_moderate() ? rest->high - rest->low : extent);
  for (size_t d = 0; d < variables.size(); ++d) {
    if (std::ranges::all_of(accesses, [&](const Expr& access) { return access->args[axis].same_as(variables[d]); }))
      along.same_dim = static_cast<int>(d);
  }
  return along;
}

/// Whether a test turns into a bound of a loop over many terms.
bool bounds_terms(const Expr& test, const std::vector<Axis>& variables, const std::vector<Dim>& dims) {
  const auto sum = nonnegative_sum(test);
  for (size_t d = 0; sum && d < dims.size(); ++d) {
    const double reach = std::abs(real(sum->coefficient_of(variables[d]))) * real(dims[d].extent);
    if (dims[d].reduction && reach >= many_terms) return true;
  }
  return false;
}

void mark_conditions(const Graph& graph, const Expr& expr, const std::vector<Axis>& variables, std::vector<Dim>& dims) {
  visit(expr, [&](const Expr& node) {
    const bool is_test = (node->type == boolean && !node->reads && !is_op(node, Op::bit_and)) || bends_index(node);
    const bool is_bound = is_test && bounds_terms(node, variables, dims);
    const bool is_table =
        as<Access>(node) != nullptr && graph[as<Access>(node)->stage].kind == Definition::Kind::constant;
    bool picks_terms = false;
    for (size_t d = 0; is_test && d < dims.size(); ++d)
      picks_terms = picks_terms || (dims[d].reduction && solve_congruence(node, variables[d]));
    for (size_t d = 0; (is_test || is_table) && d < dims.size(); ++d) {
      if (!depends_on(node, variables[d])) continue;
      dims[d].is_phase = dims[d].is_phase || (picks_terms && !dims[d].reduction);
      dims[d].tested = dims[d].tested || (is_test && !is_bound);
      dims[d].bounded = dims[d].bounded || is_bound;
      const bool picks_case = is_table || (is_op(node, Op::eq) && node->variables == variables[d]->variables);
      dims[d].structural =
          dims[d].structural || (picks_case && !dims[d].symbolic && !dims[d].cut && dims[d].extent <= most_cases);
    }
  });
}

/// A loop that picks bits out of an element, as of 4-bit weights, has a case for each of its values.
void mark_shifts(const Expr& value, const std::vector<Axis>& variables, std::vector<Dim>& dims) {
  for (const Expr& node : collect<Operation>(value)) {
    if (!(is_op(node, Op::shr) || is_op(node, Op::shl)) || !node->reads || node->args[1]->reads) continue;
    for (size_t d = 0; d < dims.size(); ++d) {
      if (node->args[1]->variables == variables[d]->variables && depends_on(node->args[1], variables[d]))
        dims[d].structural = dims[d].structural || (!dims[d].symbolic && !dims[d].cut && dims[d].extent <= most_cases);
    }
  }
}

/// The reads of the words whose parts one load gets: the first part's with their number, and the others' with 0.
ExprMap<int> reads_of_words(const Formula& formula) {
  ExprMap<int> reads;
  for (const Expr& pack : collect<Operation>(formula.values[0])) {
    if (!is_op(pack, Op::pack) || !lies_in_a_row(pack)) continue;
    const auto parts = static_cast<int>(pack->args.size());
    ExprMap<int> uses;
    for (const Expr& part : pack->args) {
      for (const Expr& read : collect<Access>(part)) ++uses[read];
    }
    for (int part = 0; part < parts; ++part) {
      for (const Expr& read : collect<Access>(pack->args[part])) {
        if (uses[read] == 1) reads[read] = part == 0 ? parts : 0;
      }
    }
  }
  return reads;
}

/// The share of a few short loops' iterations in which a condition holds; 1 if it depends on anything else, or tests
/// for divisibility.
double share_kept(const Expr& condition, const std::vector<Axis>& variables, std::vector<Dim>& dims) {
  std::vector<size_t> used;
  int64_t cases = 1;
  for (size_t d = 0; d < dims.size() && cases <= most_copies; ++d) {
    if (!depends_on(condition, variables[d])) continue;
    used.push_back(d);
    cases *= dims[d].symbolic || dims[d].cut || dims[d].is_phase || dims[d].extent > most_cases ? most_copies + 1
                                                                                                : dims[d].extent;
  }
  if (cases > most_copies || condition->reads || collect<Variable>(condition).size() != used.size()) return 1;
  double kept = 0;
  for (int64_t i = 0; i < cases; ++i) {
    ExprMap<Expr> values;
    int64_t rest = i;
    for (const size_t d : used)
      values[variables[d]] = make_integer(i64, std::exchange(rest, rest / dims[d].extent) % dims[d].extent);
    kept += is_false(simplify(condition, {}, values)) ? 0 : 1;
  }
  for (const size_t d : used) dims[d].skips = true;
  return std::max(kept, 1.0) / real(cases);
}

/// For an elementwise formula with no cases.
void measure_tiles(const Formula& formula, const std::vector<Axis>& variables, View& view) {
  constexpr double most_operations = 200;
  view.chain = longest_chain(formula);
  for (size_t d = 0; d < view.dims.size() && view.operations <= most_operations; ++d) {
    const auto is_window = [&](const AccessPattern& pattern) { return pattern.copies > 1 && pattern.moves(d); };
    if (view.write.strides[d] > 1 && std::ranges::any_of(view.reads, is_window))
      view.dims[d].overlap = overlap_along(formula, variables[d]);
  }
}

}  // namespace

void AccessPattern::sort_dims() {
  order.clear();
  for (size_t d = 0; d < strides.size(); ++d) {
    if (moves(d)) order.push_back(d);
  }
  std::ranges::stable_sort(order, {}, [&](size_t d) { return strides[d]; });
}

double AccessPattern::footprint(const Extents& box) const {
  Spread spread;
  for (const size_t d : order) spread.add(real(strides[d]), real(box[d] - 1));
  return spread.count;
}

Touched AccessPattern::touched(const Extents& box) const {
  constexpr uint64_t page_bytes = 4096;
  Spread runs;
  double run = 1;
  uint64_t distances = page_bytes;
  for (const size_t d : order) {
    if (box[d] == 1) continue;
    if (runs.count == 1 && (real(strides[d]) - run) * element_bytes < line_bytes) {
      run += real(strides[d]) * real(box[d] - 1);
    } else {
      runs.add(real(strides[d]), real(box[d] - 1));
      distances |= strides[d] * element_bytes;
    }
  }
  return {runs.count * run * element_bytes, runs.count, runs.count > 1 ? real(1 << std::countr_zero(distances)) : 0};
}

void Reach::cover(const Extents& box, Extents& region) const {
  region.resize(axes.size(), 1);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    double span = axes[axis].spread + 1;
    for (size_t d = 0; d < box.size(); ++d) span += axes[axis].slopes[d] * static_cast<double>(box[d] - 1);
    region[axis] = std::max(region[axis], static_cast<int64_t>(std::min(span, static_cast<double>(axes[axis].extent))));
  }
}

Extents View::extents() const {
  Extents all;
  for (const Dim& dim : dims) all.push_back(dim.extent);
  return all;
}

double View::own_operations() const {
  double own = operations;
  for (const FactorWork& work : factor_work) own -= work.operations;
  return own;
}

bool View::can_merge(size_t outer, size_t inner) const {
  const auto is_plain = [&](size_t d) { return !dims[d].tested && !dims[d].bounded && !dims[d].structural; };
  const auto as_one = [&](const AccessPattern& pattern) {
    return !pattern.irregular[outer] && !pattern.irregular[inner] &&
           static_cast<double>(pattern.strides[outer]) ==
               static_cast<double>(pattern.strides[inner]) * static_cast<double>(dims[inner].extent);
  };
  if (dims[inner].cut || (dims[outer].cut && dims[inner].symbolic)) return false;
  return is_plain(outer) && is_plain(inner) && dims[outer].reduction == dims[inner].reduction && as_one(write) &&
         std::ranges::all_of(reads, as_one);
}

View view_of(const Graph& graph, int id, Guess guess, const Extents& region) {
  const Estimator sizes{&graph, guess};
  const StageState& stage = graph[id];
  const UnfoldedNest nest = unfold(stage.nest, {}, false);
  ExprMap<Expr> parts;
  for (size_t axis = 0; axis < region.size(); ++axis) {
    if (region[axis] > 0) parts[stage.formula.axes[axis]] = make_integer(i64, region[axis]);
  }
  const std::vector<Axis> in_region = parts.empty() ? nest.variables : unfold(stage.nest, parts, false).variables;
  View view{
      id, {}, {}, {}, {}, count_operations(stage.formula), stage.formula.combiner != nullptr, byte_size(stage.types[0]),
      0};
  for (const DType type : stage.types) view.accumulator_bytes += byte_size(type);
  for (const Loop& loop : stage.nest.loops) {
    const Expr& extent = in_region[view.dims.size()].extent();
    view.dims.push_back({loop.variable, estimate(graph, extent, guess), !extent.as_integer(), loop.is_reduction()});
    view.dims.back().guessed = is_guessed(extent);
    view.dims.back().cut = !equal(extent, nest.variables[view.dims.size() - 1].extent());
    (loop.is_reduction() ? view.terms : view.elements) *= static_cast<double>(view.dims.back().extent);
  }
  Formula formula = stage.formula;
  const Facts none;
  formula.rewrite(Simplifier(none, &nest.values));
  for (const Expr& expr : formula.expressions()) mark_conditions(graph, expr, nest.variables, view.dims);
  for (const Expr& condition : conjuncts(formula.where)) view.kept *= share_kept(condition, nest.variables, view.dims);
  mark_shifts(formula.values[0], nest.variables, view.dims);
  view.factor_work = count_factor_work(formula, nest.variables);
  int64_t copies = 1;
  for (Dim& dim : view.dims) {
    dim.structural = dim.structural && copies * dim.extent <= most_copies;
    if (dim.structural) copies *= dim.extent;
  }

  std::vector<Expr> indices;
  for (const Axis& axis : formula.axes) indices.push_back(nest.values.at(axis));
  view.write = pattern_of(sizes, id, stage.types[0], indices, nest.variables, view.dims);
  std::map<int, std::vector<Expr>> by_stage;
  const ExprMap<Expr> in_cases = reads_in_cases(formula);
  const ExprMap<int> in_words = reads_of_words(formula);
  std::set<Extents> case_strides;
  for (const Expr& access : accesses_of(formula)) {
    AccessPattern pattern =
        pattern_of(sizes, as<Access>(access)->stage, access->type, access->args, nest.variables, view.dims);
    by_stage[pattern.stage].push_back(access);
    if (const auto word = in_words.find(access); word != in_words.end()) {
      if (word->second == 0) continue;
      pattern.element_bytes *= word->second;
      for (int64_t& stride : pattern.strides) stride = ceil_div(stride, word->second);
    }
    if (is_float(access->type)) view.element_bytes = std::max({view.element_bytes, byte_size(access->type), 4});
    // Cases that move alike count as one read, of their tensors laid end to end.
    if (const auto found = in_cases.find(access); found != in_cases.end()) {
      step_between_cases(pattern, found->second, nest.variables, view.elements);
      if (!case_strides.insert(pattern.strides).second) continue;
    }
    const auto twin = std::ranges::find_if(view.reads, [&](const AccessPattern& other) {
      return other.stage == pattern.stage && other.strides == pattern.strides;
    });
    if (twin != view.reads.end()) ++twin->copies;
    if (twin == view.reads.end()) view.reads.push_back(pattern);
  }
  for (const auto& [producer, accesses] : by_stage) {
    Reach& reach = view.reaches.emplace_back(Reach{producer, {}});
    for (size_t axis = 0; axis < graph[producer].shape.size(); ++axis) {
      reach.axes.push_back(reach_along(sizes, accesses, axis, nest.variables));
    }
  }
  if (!view.is_reduction && copies == 1) measure_tiles(formula, nest.variables, view);
  return view;
}

// Strides are polynomials in the sizes, and two that differ seldom agree at two points.
bool can_merge(const Graph& graph, const View& view, size_t outer) {
  return view.can_merge(outer, outer + 1) && (std::ranges::none_of(view.dims, &Dim::symbolic) ||
                                              view_of(graph, view.stage, Guess::middle).can_merge(outer, outer + 1));
}

int longest_term(const View& view) {
  const auto longest =
      std::ranges::max_element(view.dims, {}, [](const Dim& dim) { return dim.reduction ? dim.extent : 0; });
  return longest != view.dims.end() && longest->reduction ? static_cast<int>(longest - view.dims.begin()) : -1;
}

int64_t phase_count(const Formula& formula, const Axis& axis) {
  for (const Expr& expr : formula.combiner ? formula.expressions() : std::vector<Expr>{}) {
    for (const Expr& node : collect<Operation>(expr)) {
      const auto picks = [&](const Axis& term) { return solve_congruence(node, term).has_value(); };
      const auto along = solve_congruence(node, axis);
      if (along && std::ranges::any_of(formula.reduce_axes, picks)) return along->step;
    }
  }
  return 1;
}

std::vector<int64_t> digit_divisors(const Formula& formula, const Axis& axis) {
  std::set<int64_t> divisors = {phase_count(formula, axis)};
  for (const Expr& expr : formula.expressions()) {
    visit(expr, [&](const Expr& node) {
      const int64_t divisor = std::max(constant_divisor(node, Op::div), constant_divisor(node, Op::mod));
      if (divisor == 0 || divisor > (1 << 20)) return;
      const Expr& whole = node->args[0];
      if (whole.same_as(axis)) divisors.insert(divisor);
      const int64_t below = constant_divisor(whole, Op::div);
      if (below != 0 && below < (1 << 20) && whole->args[0].same_as(axis)) divisors.insert(below * divisor);
    });
  }
  std::vector<int64_t> chain;
  for (const int64_t divisor : divisors) {
    if (divisor > 1 && divisor < axis.extent()->range.high && (chain.empty() || divisor % chain.front() == 0))
      chain.insert(chain.begin(), divisor);
  }
  return chain;
}

}  // namespace weft::rules
