// Σk (a - za)·(b - zb) = Σk a·b - za·Σk b - zb·Σk a + K·za·zb, which holds in arithmetic that wraps. Each of the sums
// then takes two or four terms at a time, from words.

#include <weft/ir/linear.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/ir/words.h>
#include <weft/schedules/bind_stages.h>
#include <weft/schedules/rewrites/narrow_factor.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <algorithm>
#include <array>

namespace weft::rewrites {
namespace {

using Factors = std::array<NarrowFactor, 2>;

/// The factors of a term. The product may be made in a narrower type, if it cannot wrap there.
std::optional<std::array<Expr, 2>> factors_in(const Expr& term) {
  const Expr& product = is_op(term, Op::cast) ? term->args[0] : term;
  if (!is_op(product, Op::mul) || !is_integer(product->type)) return {};
  const Expr &a = product->args[0], &b = product->args[1];
  if (byte_size(product->type) < byte_size(term->type) && !Interval::of(product->type).contains(a->range * b->range))
    return {};
  return std::array{a, b};
}

bool is_bound(const Graph& graph, const Expr& expr) {
  const BindStages bound;
  return std::ranges::all_of(collect<Access>(expr),
                             [&](const Expr& read) { return bound.contains(graph, as<Access>(read)->stage); });
}

bool has_offset(const NarrowFactor& factor) { return factor.offset.as_integer() != 0; }

/// How a factor's words run along one axis of the terms.
struct Run {
  size_t axis;      ///< of the factor
  int64_t step;     ///< between the parts of a word
  Linear rest;      ///< of the index
  bool is_compact;  ///< each element is in one word. Else a word starts at every element, as a window needs
};

std::optional<Run> run_along(const NarrowFactor& factor, const Axis& term, int parts) {
  const auto moves = [&](const Expr& index) { return depends_on(index, term); };
  if (std::ranges::count_if(factor.indices, moves) != 1) return {};
  const auto index = std::ranges::find_if(factor.indices, moves);
  Linear rest = Linear::of(*index);
  const int64_t step = rest.coefficient_of(term);
  if (step < 1 || moves(rest.add(Linear::of(term), -step).expr())) return {};
  const bool is_aligned = rest.gcd() % parts == 0 && rest.constant % parts == 0;
  return Run{static_cast<size_t>(index - factor.indices.begin()), step, rest, step == 1 && is_aligned};
}

/// Whether the parts past the last term are zero.
bool ends_in_zeros(const NarrowFactor& factor, const Run& run, const Axis& term) {
  return factor.indices[run.axis].same_as(term);
}

/// How well words along an axis would serve: the less the better. Nothing if they cannot run along it.
std::optional<std::tuple<double, int, int64_t>> rank_axis(const Formula& sum, const Factors& factors, const Axis& term,
                                                          int parts) {
  const auto a = run_along(factors[0], term, parts), b = run_along(factors[1], term, parts);
  if (!a || !b || depends_on(sum.where, term) || term.extent()->range.high < 2) return {};
  const bool is_whole = prove(term.extent() % parts == 0);
  if (!is_whole && !ends_in_zeros(factors[0], *a, term) && !ends_in_zeros(factors[1], *b, term)) return {};
  const int64_t extent = term.extent()->range.high;
  // Words that start at every element take as much memory as the wide values would.
  constexpr double price_of_a_window = 0.25;
  const int windows = (a->is_compact ? 0 : 1) + (b->is_compact ? 0 : 1);
  const double waste = static_cast<double>(round_up(extent, parts)) / static_cast<double>(extent);
  return std::tuple(waste * (1 + price_of_a_window * windows), windows, -extent);
}

class DotBuilder {
 public:
  DotBuilder(const Graph& graph, int id, Factors factors, const Axis& term, int parts)
      : graph_(&graph),
        stage_(&graph[id]),
        factors_(std::move(factors)),
        term_(term),
        word_(make_axis(term.name(), Variable::Role::reduction, words_for(term.extent(), parts))),
        parts_(parts) {}

  Rewritten build() {
    const std::array words = {add_words(factors_[0]), add_words(factors_[1])};
    const Formula dots = sum_of(stage_->formula.axes, words[0], words[1]);
    const DType type = stage_->types[0];
    Expr excess = make_zero(type);
    for (const size_t i : {0, 1}) {
      if (has_offset(factors_[i])) excess = excess + factors_[i].offset * add_totals(words[1 - i], 1 - i);
    }
    if (std::ranges::all_of(factors_, has_offset)) {
      const Expr terms = cast(type, element_count(extents_of(stage_->formula.reduce_axes)));
      excess = excess - terms * factors_[0].offset * factors_[1].offset;
    }
    const Expr total = add(stage_->name + ".dots", dots, {dots.axes.begin(), dots.axes.end()});
    return {{dots.axes, {total - excess}, nullptr, {}}, std::move(added_)};
  }

 private:
  static Expr words_for(const Expr& elements, int parts) { return simplify((elements + (parts - 1)) / parts); }

  Expr add(std::string name, const Formula& formula, std::vector<Expr> indices) {
    const Expr read = read_added(*graph_, formula.values[0]->type, std::move(indices), added_.size());
    added_.push_back({std::move(name), formula});
    return read;
  }

  std::string name_of(const NarrowFactor& factor) const {
    const std::vector<Expr> reads = collect<Access>(factor.value);
    return reads.empty() ? stage_->name : (*graph_)[as<Access>(reads[0])->stage].name;
  }

  /// Returns the read of a term's word.
  Expr add_words(const NarrowFactor& factor) {
    const Run run = *run_along(factor, term_, parts_);
    const Axis& old = factor.axes[run.axis];
    const bool ends = ends_in_zeros(factor, run, term_);
    const Expr extent = ends ? term_.extent() : old.extent();
    const Axis axis =
        make_axis(old.name(), Variable::Role::spatial, run.is_compact ? words_for(extent, parts_) : extent);
    std::vector<Expr> parts;
    for (int part = 0; part < parts_; ++part) {
      const Expr position = run.is_compact ? axis * parts_ + part : axis + run.step * part;
      const Expr value = substitute(factor.value, {{old, position}});
      parts.push_back(select(position < extent && position < old.extent(), value, make_zero(value->type)));
    }
    Formula words{factor.axes, {make_pack(std::move(parts))}, nullptr, {}};
    words.axes[run.axis] = axis;
    std::vector<Expr> indices = factor.indices;
    indices[run.axis] =
        run.is_compact ? word_ + run.rest.expr() / parts_ : word_ * (run.step * parts_) + run.rest.expr();
    return add(name_of(factor) + ".words", words, std::move(indices));
  }

  Formula sum_of(std::vector<Axis> axes, const Expr& a, const Expr& b) const {
    Formula sum = stage_->formula;
    sum.axes = std::move(axes);
    sum.values = {make_dot(stage_->types[0], a, b, parts_)};
    *std::ranges::find_if(sum.reduce_axes, [&](const Axis& axis) { return axis.same_as(term_); }) = word_;
    return sum;
  }

  /// The sum of one factor's values, as its dot with ones in the place of the other.
  Expr add_totals(const Expr& word, size_t factor) {
    std::vector<Expr> ones;
    for (int part = 0; part < parts_; ++part)
      ones.push_back(cast(factors_[1 - factor].value->type, word_ * parts_ + part < term_.extent()));
    std::vector<Axis> axes = stage_->formula.axes;
    std::erase_if(axes, [&](const Axis& i) { return !depends_on(word, i) && !depends_on(stage_->formula.where, i); });
    return add(name_of(factors_[factor]) + ".totals", sum_of(axes, word, make_pack(std::move(ones))),
               {axes.begin(), axes.end()});
  }

  const Graph* graph_;
  const StageState* stage_;
  Factors factors_;
  Axis term_;
  Axis word_;
  int parts_;
  std::vector<AddedStage> added_;
};

/// Of the given types for the two factors, takes those that leave a call the least work.
std::optional<Rewritten> dot_words(const Graph& graph, int id, int parts,
                                   const std::function<std::vector<std::array<DType, 2>>(bool, bool)>& types_for) {
  const Formula& sum = graph[id].formula;
  const DType type = graph[id].types[0];
  if (sum.combiner->kind != Combiner::Kind::sum || (type != i32 && type != u32) || graph[id].past >= 0 ||
      sum.where->reads || sum.is_scatter)
    return {};
  const auto written = factors_in(sum.values[0]);
  if (!written) return {};
  const std::array bound = {is_bound(graph, (*written)[0]), is_bound(graph, (*written)[1])};

  std::optional<Factors> best;
  int least = 0;
  for (const auto& [first, second] : types_for(bound[0], bound[1])) {
    auto a = narrow_factor(graph, sum, (*written)[0], first), b = narrow_factor(graph, sum, (*written)[1], second);
    if (!a || !b || (has_offset(*a) && has_offset(*b) && !is_true(sum.where))) continue;
    const int cost = (has_offset(*a) ? (bound[1] ? 1 : 3) : 0) + (has_offset(*b) ? (bound[0] ? 1 : 3) : 0) +
                     4 * (byte_size(first) + byte_size(second));
    if (!best || cost < least) std::tie(best, least) = std::pair(Factors{std::move(*a), std::move(*b)}, cost);
  }
  if (!best) return {};

  const Axis* term = nullptr;
  for (const Axis& axis : sum.reduce_axes) {
    const auto rank = rank_axis(sum, *best, axis, parts);
    if (rank && (term == nullptr || rank <= rank_axis(sum, *best, *term, parts))) term = &axis;
  }
  if (term == nullptr) return {};
  return DotBuilder(graph, id, std::move(*best), *term, parts).build();
}

}  // namespace

std::optional<Rewritten> dot_pairs(const Graph& graph, int id) {
  // Bytes that are packed once, at bind, stay bytes, and widen in registers.
  return dot_words(graph, id, 2, [](bool first_is_bound, bool second_is_bound) {
    std::vector<std::array<DType, 2>> types = {{i16, i16}};
    for (const DType byte : {i8, u8}) {
      if (first_is_bound != second_is_bound)
        types.push_back({first_is_bound ? byte : i16, first_is_bound ? i16 : byte});
    }
    return types;
  });
}

std::optional<Rewritten> dot_u8s8(const Graph& graph, int id) {
  return dot_words(graph, id, 4, [](bool, bool) { return std::vector<std::array<DType, 2>>{{u8, i8}, {i8, u8}}; });
}

std::optional<Rewritten> dot_s8s8(const Graph& graph, int id) {
  return dot_words(graph, id, 4, [](bool, bool) { return std::vector<std::array<DType, 2>>{{i8, i8}, {u8, u8}}; });
}

}  // namespace weft::rewrites
