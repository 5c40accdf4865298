#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rules/estimates.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace weft::rules {
namespace {

/// What one guess assumes of an input.
struct Assumption {
  double elements;  ///< of one item of a batch
  int64_t batch;
  /// Of a power of two. A whole one makes the rows of an input share cache sets, and a part of one leaves tails.
  double share;
  int64_t least_under_window;  ///< a shorter axis would hide what overlapping blocks repeat
  double of_range;             ///< how far a size may lie toward its `most`, on a logarithmic scale
};

constexpr std::array<Assumption, 3> assumptions = {
    {{0x1p20, 2, 1, 32, 1}, {0x1p16, 1, 0.875, 14, 0.75}, {0x1p13, 1, 0.875, 7, 0.5}}};

/// Below this, a constant last axis holds the colours of an image, whose first axis is then no batch.
constexpr int64_t least_features = 8;

bool starts_with_batch(const Graph& graph, const Shape& shape) {
  return (shape.size() > 3 || (shape.size() == 3 && shape.back()->range.high >= least_features)) &&
         !graph.has_windows_along(shape[0]);
}

/// The size variables of an input that are no batch share its elements equally.
int64_t guess_within(const Shape& shape, const Expr& size, const Assumption& assumption, bool has_batch) {
  if (has_batch && shape[0].same_as(size)) return assumption.batch;
  double elements = assumption.elements, sharers = 0;
  for (const Expr& extent : std::span(shape).subspan(has_batch && as<Variable>(shape[0]) != nullptr ? 1 : 0)) {
    if (is_guessed(extent)) {
      sharers += static_cast<double>(sizes_in(extent).size());
    } else {
      elements /= static_cast<double>(std::max<int64_t>(at_typical_sizes(extent, 1).as_integer().value_or(1), 1));
    }
  }
  const double doublings = std::ceil(std::log2(std::max(elements, 1.0)) / std::max(sharers, 1.0));
  return std::llround(assumption.share * std::exp2(doublings));
}

/// Keeps the guesses apart where the inputs say little about the work, as a list of tokens does.
int64_t ceiling_of(const Expr& size, Guess guess) {
  const double least = std::max(static_cast<double>(size->range.low), 1.0),
               most = static_cast<double>(size->range.high);
  return std::llround(least * std::pow(most / least, assumptions[static_cast<size_t>(guess)].of_range));
}

/// From the first input that has the size in its shape.
int64_t guess_of(const Graph& graph, const Expr& size, Guess guess) {
  const Assumption& assumption = assumptions[static_cast<size_t>(guess)];
  const int64_t least = graph.has_windows_along(size) ? assumption.least_under_window : 1;
  for (int id = 0; id < graph.size(); ++id) {
    const Shape& shape = graph[id].shape;
    if (!graph[id].is_computed() && std::ranges::any_of(shape, [&](const Expr& e) { return depends_on(e, size); }))
      return std::max(guess_within(shape, size, assumption, starts_with_batch(graph, shape)), least);
  }
  return guess_within({size, size}, size, assumption, false);
}

}  // namespace

Expr with_estimates(const Graph& graph, const Expr& expr, Guess guess) {
  ExprMap<Expr> values;
  for (const Expr& size : sizes_in(expr))
    values[size] = make_integer(i64, typical_of(size, std::min(guess_of(graph, size, guess), ceiling_of(size, guess))));
  return values.empty() ? expr : simplify(expr, {}, values);
}

int64_t estimate(const Graph& graph, const Expr& extent, Guess guess) {
  return std::clamp<int64_t>(with_estimates(graph, extent, guess).as_integer().value_or(1), 1, limits::elements);
}

bool is_guessed(const Expr& extent) {
  return std::ranges::any_of(sizes_in(extent), [](const Expr& size) { return as<Variable>(size)->hints.typical == 0; });
}

}  // namespace weft::rules
