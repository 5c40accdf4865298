#include <weft/ir/shape.h>
#include <weft/ir/sparsity.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rules/ordered_stages.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <algorithm>

namespace weft::rules {
namespace {

// Limits on what is tried.
/// The vectors of a row that share one look at a term's index.
constexpr int64_t tile_vectors = 8;
/// Private copies are made if there are this many terms for each of their elements.
constexpr double terms_of_a_copy = 2;
/// Over a run-time extent, threads take turns at runs of so many terms, or at ranges of so many elements.
constexpr double run_of_terms = 1 << 13;
/// With this many tasks for each thread, rows of unequal lengths even out.
constexpr double tasks_of_a_thread = 4;

/// The last axis, if data has no say in which terms its elements get. Its elements then make a vector.
std::optional<Axis> dense_axis(const Formula& formula) {
  if (formula.axes.empty() || formula.axes.back().extent().as_integer().value_or(2) < 2) return {};
  const auto picks_terms = [&](const Expr& test) {
    return (test->reads || is_op(test, Op::eq)) && depends_on(test, formula.axes.back());
  };
  return std::ranges::any_of(tests_of(formula.where), picks_terms) ? std::nullopt : std::optional(formula.axes.back());
}

/// `own` are the axes that go outermost and to threads, and `owners` says whether threads take ranges of a scattered
/// one.
double order_scatter(Scope& scope, int id, std::vector<Axis> own, bool owners) {
  const Formula formula = scope[id].formula;
  Stage stage = scope.stage(id);
  std::vector<Axis> inner = scatter_order(formula);
  std::erase_if(inner, [&](const Axis& axis) { return is_among(own, axis); });
  const auto place_of = [&](const Axis& axis) {
    return std::ranges::find_if(inner, [&](const Axis& loop) { return loop.same_as(axis); });
  };
  if (owners) {
    const Axis axis = std::ranges::max(scattered_axes(formula), {}, [&](const Axis& candidate) {
      return std::min(iterations_of(scope, {candidate}), tasks_of_a_thread * scope.target().threads);
    });
    const auto [shares, rest] =
        cut_into_shares(stage, axis, scope.target().threads, static_cast<int64_t>(run_of_terms));
    own.push_back(shares);
    inner.insert(inner.erase(place_of(axis)), rest.begin(), rest.end());
  }
  if (const auto dense = dense_axis(formula); dense && !is_among(own, *dense)) {
    inner.erase(place_of(*dense));
    std::ranges::copy(cut_into_vectors(scope, id, *dense, tile_vectors), std::back_inserter(inner));
  }
  inner.insert(inner.begin(), own.begin(), own.end());
  stage.reorder(inner);
  const double tasks = iterations_of(scope, own);
  const bool is_shared =
      tasks > 1 && scope.target().threads > 1 && scope.work_of(id) >= least_threaded_work && !scope[id].at;
  if (is_shared) stage.parallel(fuse_all(stage, own));
  scope.close(id);
  return is_shared ? tasks : 1;
}

/// The axes, but for the last, along which every term has an element of its own.
std::vector<Axis> batch_axes(const Formula& formula) {
  std::vector<Axis> batch(formula.axes.begin(), formula.axes.end() - (formula.axes.empty() ? 0 : 1));
  const std::vector<Axis> scattered = scattered_axes(formula);
  std::erase_if(batch, [&](const Axis& axis) { return is_among(scattered, axis); });
  return batch;
}

}  // namespace

std::pair<Axis, std::vector<Axis>> cut_into_shares(Stage stage, const Axis& loop, int64_t count, int64_t run) {
  if (const auto extent = loop.extent().as_integer()) {
    const auto [shares, inner] = stage.split(loop, std::max<int64_t>(ceil_div(*extent, count), 1));
    return {shares, {inner}};
  }
  const auto [runs, inner] = stage.split(loop, run);
  const auto [rounds, shares] = stage.split(runs, count);
  return {shares, {rounds, inner}};
}

int with_private_copies(Scope& scope, int id, int64_t count, int64_t run_of_all) {
  Stage stage = scope.stage(id);
  std::vector<Axis> terms = stage.reduce_axes();
  const auto shares = [&](const Axis& axis) {
    return std::min(iterations_of(scope, {axis}), tasks_of_a_thread * real(count));
  };
  terms.erase(terms.begin(), std::ranges::max_element(terms, {}, shares));
  const double inner = std::max(iterations_of(scope, {terms.begin() + 1, terms.end()}), 1.0);
  const auto run = static_cast<int64_t>(std::max(real(run_of_all) / inner, 1.0));
  Stage copies = stage.rfactor(cut_into_shares(stage, terms[0], count, run).first);
  copies.transform_layout([](std::vector<Expr> indices) {
    std::rotate(indices.begin(), indices.end() - 1, indices.end());
    return indices;
  });
  std::vector<Axis> plain = stage.axes();
  plain.push_back(stage.reduce_axes()[0]);
  stage.reorder(plain);
  return copies.id();
}

double schedule_scatter(Scope& scope, int id) {
  const Formula formula = scope[id].formula;
  const int threads = scope.target().threads;
  const std::vector<Axis> batch = batch_axes(formula);
  if (threads == 1 || scope.work_of(id) < least_threaded_work || iterations_of(scope, batch) >= threads ||
      scope[id].at || formula.reduce_axes.empty() || scattered_axes(formula).empty())
    return order_scatter(scope, id, batch, false);
  const bool is_small = terms_of_a_copy * threads * scope.size_of(id) <= scope.work_of(id);
  if (!is_small || formula.axes.size() >= limits::rank) return order_scatter(scope, id, batch, true);
  const int copies = with_private_copies(scope, id, threads, static_cast<int64_t>(run_of_terms));
  return order_scatter(scope, copies, batch_axes(scope[copies].formula), false);
}

double schedule_rows(Scope& scope, int id) {
  const Formula formula = scope[id].formula;
  Stage stage = scope.stage(id);
  std::vector<Axis> outer = formula.axes, inner = formula.reduce_axes;
  std::vector<Axis> tiles;
  if (const auto dense = dense_axis(formula)) {
    outer.pop_back();
    const std::vector<Axis> loops = cut_into_vectors(scope, id, *dense, tile_vectors);
    (outer.empty() ? outer : tiles).push_back(loops[0]);
    inner.insert(inner.end(), loops.begin() + 1, loops.end());
  }
  std::vector<Axis> order = outer;
  for (const auto* part : {&tiles, &inner}) order.insert(order.end(), part->begin(), part->end());
  stage.reorder(order);
  scope.close(id);
  const double tasks = iterations_of(scope, outer);
  if (tasks <= 1 || scope.target().threads == 1 || scope.work_of(id) < least_threaded_work || scope[id].at) return 1;
  // Fused loops would cost each row a division.
  while (outer.size() > 1 &&
         iterations_of(scope, {outer.begin(), outer.end() - 1}) >= tasks_of_a_thread * scope.target().threads)
    outer.pop_back();
  stage.parallel(fuse_all(stage, outer));
  return iterations_of(scope, outer);
}

}  // namespace weft::rules
