#include <weft/compiler/kernel.h>
#include <weft/ir/reduction.h>
#include <weft/runtime/stopwatch.h>
#include <weft/tuner/roofline.h>

#include <algorithm>

namespace weft {
namespace {

double seconds_of(const Schedule& schedule, const std::vector<Tensor>& inputs, const Target& target) {
  const Kernel kernel = compile(schedule, inputs, {.target = target});
  std::vector<Buffer> buffers;
  for (const Tensor& input : inputs) {
    std::ranges::fill(buffers.emplace_back(f32, input.extents()).as<float>(), 1.0F);
  }
  const std::vector<Buffer> results = kernel.run(buffers);
  ThreadPool pool = default_pool();
  pool.workers = target.threads;
  const auto burst = [&] { return median_seconds([&] { kernel.run(buffers, results, pool); }, 0.008); };
  return std::min({burst(), burst(), burst()});
}

/// Products of two small matrices, with a tile that fills three quarters of the registers.
double peak_flops(const Target& target) {
  const int64_t lanes = target.vector_bytes / 4, rows = target.vector_registers * 3 / 8, depth = 128;
  const int64_t tiles = int64_t{512} * target.threads;
  const Tensor a = placeholder("a", f32, {2, depth, rows}), b = placeholder("b", f32, {depth, 2 * lanes});
  const Axis k = reduce_axis("k", depth);
  const Tensor c = compute("c", {tiles, rows, 2 * lanes},
                           [&](Expr t, Expr i, Expr j) { return sum(a(t % 2, k, i) * b(k, j), {k}); });
  Schedule schedule({c});
  const auto [t, i, j] = schedule[c].axes<3>();
  const auto [half, lane] = schedule[c].split(j, lanes);
  schedule[c].reorder({t, k, i, half, lane}).unroll(i).unroll(half).vectorize(lane).parallel(t);
  return static_cast<double>(2 * tiles * depth * rows * 2 * lanes) / seconds_of(schedule, {a, b}, target);
}

double stream_rate(double bytes, const Target& target) {
  constexpr int64_t row = 1024, row_bytes = 2 * row * sizeof(float);
  const auto rows = static_cast<int64_t>(std::clamp(bytes, 0x1p18, 0x1p27)) / row_bytes;
  const Tensor x = placeholder("x", f32, {rows, row});
  const Tensor y = compute("y", {rows, row}, [&](Expr i, Expr j) { return x(i, j) + 1.0F; });
  Schedule schedule({y});
  const auto [i, j] = schedule[y].axes<2>();
  schedule[y].vectorize(schedule[y].split(j, target.vector_bytes)[1]).parallel(i);
  return static_cast<double>(rows * row_bytes) / seconds_of(schedule, {x}, target);
}

}  // namespace

Roofline measure_roofline(double flops, double bytes, const Target& target) {
  return {flops, bytes, peak_flops(target), stream_rate(bytes, target)};
}

}  // namespace weft
