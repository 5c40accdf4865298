// for each block, with a tile of the result:
//   for each chunk of the terms:
//     both operands' parts, into shared memory as [terms, the tile's side]
//     each thread: the products of its own small tile, in registers
//   the tile goes through shared memory to the root, whose threads follow its own layout

#include <weft/ir/congruence.h>
#include <weft/ir/shape.h>
#include <weft/runtime/gpu/device.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rules/gpu/schedule_kernels.h>
#include <weft/schedules/rules/gpu/threads.h>
#include <weft/schedules/rules/plans/tile_loops.h>

#include <fmt/format.h>

#include <algorithm>

namespace weft::rules::gpu {
namespace {

using weft::gpu::most_shared_bytes;
using weft::gpu::warp_threads;

/// One side of a tile: a block's extent along it, and a thread's.
struct Side {
  int64_t block, thread;
};

// Limits on the search.
constexpr auto sides = std::to_array<Side>({{128, 8}, {64, 8}, {64, 4}, {32, 4}, {16, 2}, {8, 1}});
constexpr int64_t least_side = 8, least_terms = 8, long_terms = 16, accumulator_bytes = 256;
constexpr double most_operations = 4;

// Rough facts, in the time of a multiply-add.
constexpr double of_a_shared_read = 2, of_a_copy = 12, of_a_barrier = 30;
/// With fewer threads than this, a multiprocessor waits for memory.
constexpr double enough_threads = 384;

struct Product {
  std::array<int, 2> operands;
  std::array<std::vector<size_t>, 2> sides;  ///< the dimensions that only that operand moves along
  std::vector<size_t> chunked;               ///< the terms that are joined and cut into chunks
};

double extent_of(const View& view, const std::vector<size_t>& dims) {
  double extent = 1;
  for (const size_t d : dims) extent *= real(view.dims[d].extent);
  return extent;
}

std::vector<size_t> terms_to_chunk(const View& view, const Formula& formula) {
  std::vector<size_t> terms, short_ones;
  for (size_t d = formula.axes.size(); d < view.dims.size(); ++d) {
    const Dim& dim = view.dims[d];
    const auto picks = [&](const Expr& test) { return solve_congruence(test, dim.loop).has_value(); };
    if (std::ranges::none_of(conjuncts(formula.where), picks)) terms.push_back(d);
    if (!dim.symbolic && !depends_on(formula.where, dim.loop)) short_ones.push_back(d);
  }
  if (terms.empty()) return {};
  // Neighbouring terms should be neighbours in the larger operand.
  std::ranges::stable_sort(short_ones, std::greater(), [&](size_t d) { return largest_read(view)->strides[d]; });
  const size_t longest = std::ranges::max(terms, {}, [&](size_t d) { return view.dims[d].extent; });
  return view.dims[longest].extent >= long_terms || short_ones.empty() ? std::vector{longest} : short_ones;
}

std::optional<Product> product_in(const Scope& scope, const Group& group) {
  const View& view = *group.anchor;
  const StageState& anchor = scope[view.stage];
  if (anchor.producers.size() != 2 || anchor.types.size() > 1 || view.operations > most_operations ||
      anchor.formula.where->reads || scope.work_of(view.stage) > real(limits::elements) / 2)
    return {};
  Product product{{anchor.producers[0], anchor.producers[1]}, {}, terms_to_chunk(view, anchor.formula)};
  std::array<Expr, 2> reads;
  for (const size_t i : {0, 1}) {
    const std::vector<Expr> all = reads_of(anchor, product.operands[i]);
    const auto moves = [&](size_t d) { return depends_on(all[0], view.dims[d].loop); };
    if (all.size() > 1 || std::ranges::any_of(all[0]->args, [](const Expr& index) { return index->reads; }) ||
        !std::ranges::all_of(product.chunked, moves))
      return {};
    reads[i] = all[0];
  }
  for (const size_t i : {0, 1}) {
    for (size_t d = 0; d < anchor.formula.axes.size(); ++d) {
      const Dim& dim = view.dims[d];
      if (depends_on(reads[i], dim.loop) && !depends_on(reads[1 - i], dim.loop) && !dim.is_phase &&
          group.root_dims[d] >= 0)
        product.sides[i].push_back(d);
    }
    product.sides[i] = joinable(view, product.sides[i]);
    if (extent_of(view, product.sides[i]) < least_side) return {};
  }
  if (extent_of(view, product.chunked) < least_terms) return {};
  // The second side is the one that the root is stored along.
  const auto stride = [&](size_t i) { return group.root.write.strides[group.root_dims[product.sides[i].back()]]; };
  if (stride(0) < stride(1)) {
    std::ranges::reverse(product.operands);
    std::ranges::reverse(product.sides);
  }
  return product;
}

struct Plan {
  std::array<Side, 2> tile;
  int64_t chunk;
  double seconds = 0;

  int64_t threads() const { return tile[0].block / tile[0].thread * (tile[1].block / tile[1].thread); }
};

double seconds_of(const View& view, const Product& product, const Plan& plan) {
  const auto [a, b] = plan.tile;
  double blocks = view.elements;
  for (const size_t i : {0, 1}) {
    const double extent = extent_of(view, product.sides[i]);
    blocks *= std::ceil(extent / real(plan.tile[i].block)) / extent;
  }
  const double threads = real(plan.threads()), waves = std::ceil(blocks / multiprocessors);
  const double of_a_term = threads * (real(a.thread * b.thread) + of_a_shared_read * real(a.thread + b.thread) +
                                      of_a_barrier / real(plan.chunk)) +
                           of_a_copy * real(a.block + b.block);
  const double chunked = extent_of(view, product.chunked);
  const double terms = view.terms / chunked * std::ceil(chunked / real(plan.chunk)) * real(plan.chunk);
  const double waiting = std::sqrt(std::max(1.0, enough_threads / (threads * waves)));
  return waves * waiting * terms * of_a_term / lanes_of_a_multiprocessor / hertz;
}

std::vector<Plan> plans_for(const Scope& scope, const View& view, const Product& product) {
  std::vector<Plan> plans;
  for (const Side& a : sides) {
    for (const Side& b : sides) {
      for (const int64_t chunk : {16, 8}) {
        Plan plan{{a, b}, chunk};
        // Rows get some padding.
        const auto bytes = [&](int id, int64_t rows, int64_t row) {
          return rows * (row * byte_size(scope[id].types[0]) + 32);
        };
        const int64_t shared = bytes(view.stage, a.block, b.block) + bytes(product.operands[0], chunk, a.block) +
                               bytes(product.operands[1], chunk, b.block);
        if (plan.threads() < warp_threads || plan.threads() > usual_threads || shared > most_shared_bytes ||
            a.thread * b.thread * view.accumulator_bytes > accumulator_bytes)
          continue;
        plan.seconds = seconds_of(view, product, plan);
        plans.push_back(plan);
      }
    }
  }
  std::ranges::stable_sort(plans, {}, &Plan::seconds);
  return plans;
}

/// Returns a copy of the operand whose last axes are the chunked terms, joined, and its side.
Stage copy_operand(Scope& scope, Stage anchor, int operand, const Axis& side, const std::vector<Axis>& chunked) {
  const Expr read = reads_of(scope[anchor.id()], operand)[0];
  std::vector<Axis> axes = anchor.loops();  // as the copy has them
  std::erase_if(axes, [&](const Axis& loop) { return !depends_on(read, loop); });
  const bool is_inlined = is_cheap_feeder(scope, operand);
  Stage copy = anchor.reindex(scope.stage(operand));
  if (is_inlined) scope.stage(operand).compute_inline();
  copy.transform_layout([&](const std::vector<Expr>& old) {
    std::vector<Expr> indices;
    const auto index_of = [&](const Axis& axis) {
      return old[std::ranges::find_if(axes, [&](const Axis& own) { return own.same_as(axis); }) - axes.begin()];
    };
    for (const Axis& axis : axes) {
      if (!axis.same_as(side) && !is_among(chunked, axis)) indices.push_back(index_of(axis));
    }
    Expr term = index_of(chunked[0]);
    for (const Axis& axis : std::span(chunked).subspan(1)) term = term * axis.extent() + index_of(axis);
    indices.insert(indices.end(), {term, index_of(side)});
    return indices;
  });
  return copy;
}

void apply(Scope& scope, const Group& group, const Product& product, const Plan& plan) {
  Stage root = scope.stage(group.root.stage), anchor = scope.stage(group.anchor->stage);
  const int64_t lanes = wide_lanes(scope, anchor.id());
  const Dim& row = group.anchor->dims[product.sides[1].back()];
  const bool is_dense = group.root.write.strides[group.root_dims[product.sides[1].back()]] == 1;
  std::vector<Axis> blocks = join_sides(scope, group, {product.sides[0], product.sides[1]}), within;
  for (const size_t i : {0, 1}) {
    Axis& loop = blocks[blocks.size() - 2 + i];
    const auto [outer, inner] = root.split(loop, plan.tile[i].block);
    loop = outer;
    within.push_back(inner);
  }
  // Where the first side continues the second's short rows, as it does phases, the threads that store follow it.
  if (is_dense && !row.symbolic && plan.tile[1].block % row.extent == 0 && row.extent < least_side &&
      group.root.write.strides[group.root_dims[product.sides[0].back()]] == row.extent) {
    const auto [rows, in_row] = root.split(within[1], row.extent);
    within = {rows, within[0], in_row};
  }
  const Axis block = share_block(root, blocks, within, is_dense && !row.symbolic && row.extent % lanes == 0 ? lanes : 1,
                                 plan.threads())[0];

  std::vector<Axis> order = anchor.axes(), chunked, threads, unrolled(4);
  for (const size_t d : product.chunked) chunked.push_back(group.anchor->dims[d].loop);
  const size_t first = order.size() - 2;
  std::vector<Stage> copies;
  std::array<bool, 2> is_packed{};
  for (const size_t i : {0, 1}) {
    Stage copy = copy_operand(scope, anchor, product.operands[i], order[first + i], chunked);
    // Weights are put in the copy's order once, at `bind`.
    is_packed[i] = scope.is_bound(copy.id()) && scope.size_of(copy.id()) <= 2 * scope.size_of(product.operands[i]);
    copies.push_back(is_packed[i] ? copy.cache_read() : copy);
  }
  anchor.compute_at(root, block);
  // A thread's tile comes in runs, so that the threads' wide reads of a row lie side by side.
  for (const size_t i : {0, 1}) {
    const Side& side = plan.tile[i];
    const int64_t run = std::min(side.thread, lanes);
    const auto [outer, tile] = anchor.split(order[first + i], side.block);
    const auto [part, rest] = anchor.split(tile, side.block / side.thread * run);
    const auto [thread, lane] = anchor.split(rest, run);
    order[first + i] = outer;
    threads.push_back(thread);
    std::tie(unrolled[2 * i], unrolled[2 * i + 1]) = std::pair(part, lane);
  }
  std::ranges::copy_if(anchor.reduce_axes(), std::back_inserter(order),
                       [&](const Axis& term) { return !is_among(chunked, term); });
  std::vector<Axis> terms(order.begin() + static_cast<ptrdiff_t>(first) + 2, order.end());
  terms.insert(terms.end(), chunked.begin(), chunked.end());
  const auto [chunk, term] = anchor.reorder(terms).split(fuse_all(anchor, chunked), plan.chunk);
  order.insert(order.end(), {chunk, threads[0], threads[1], term});
  order.insert(order.end(), unrolled.begin(), unrolled.end());
  anchor.reorder(order).unroll(term);
  for (const Axis& loop : unrolled) anchor.unroll(loop);
  anchor.bind(threads[0], GpuUnit::threads).bind(threads[1], GpuUnit::threads);
  for (const size_t i : {0, 1}) {
    const AccessPattern& read = *std::ranges::find(group.anchor->reads, product.operands[i], &AccessPattern::stage);
    const bool is_across =
        !is_packed[i] && read.strides[product.chunked.back()] == 1 && read.strides[product.sides[i].back()] != 1;
    fill_together(scope, copies[i].compute_at(anchor, chunk).id(), true, is_across);
  }
  scope.close(root.id());
  scope.close(anchor.id());
}

}  // namespace

bool schedule_contraction(Scope& scope, const Group& group, const PlanChooser& choose) {
  const std::optional<Product> product = product_in(scope, group);
  if (!product) return false;
  const std::vector<Plan> plans = plans_for(scope, *group.anchor, *product);
  std::vector<Option> options;
  for (const auto& [tile, chunk, seconds] : plans) {
    const auto [a, b] = tile;
    options.push_back(
        {fmt::format("{}x{} a block, {}x{} a thread, {} terms at a time", a.block, b.block, a.thread, b.thread, chunk),
         seconds,
         {real(a.block), real(b.block), real(a.thread), real(b.thread), real(chunk)}});
  }
  apply(scope, group, *product, plans.at(choose(group.root.stage, options)));
  return true;
}

}  // namespace weft::rules::gpu
