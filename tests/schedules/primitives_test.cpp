// Each primitive against the interpreter, with factors that divide their axes and factors that don't.

#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>

#include <support/run_schedule.h>

namespace weft::testing {
namespace {

/// y = max(a padded convolution of 2·x, 0), with every spatial extent 12.
class Primitive : public ::testing::TestWithParam<int> {
 protected:
  Primitive() { std::tie(k, i) = std::pair(schedule[y].axes()[0], schedule[y].axes()[1]); }

  Values run() const { return run_checked(schedule, {x, w}); }

  const int factor = GetParam();
  const Tensor x = placeholder("x", f32, {12, 12});
  const Tensor w = parameter("w", f32, {12, 12, 3});
  const Tensor scaled = compute("scaled", {12, 12}, [&](Expr a, Expr b) { return x(a, b) * 2; });
  const Tensor padded = pad(scaled, {0, 1}, {0, 1});
  const Axis c = reduce_axis("c", 12);
  const Axis r = reduce_axis("r", 3);
  const Tensor conv =
      compute("conv", {12, 12}, [&](Expr a, Expr b) { return sum(padded(c, b + r) * w(a, c, r), {c, r}); });
  const Tensor y = compute("y", {12, 12}, [&](Expr a, Expr b) { return max(conv(a, b), 0); });
  Schedule schedule{y};
  Axis k;
  Axis i;
};

INSTANTIATE_TEST_SUITE_P(Factors, Primitive, ::testing::Values(4, 5, 16), ::testing::PrintToStringParamName());

TEST_P(Primitive, Split) {
  schedule[y].split(schedule[y].split(i, factor)[1], 2);
  schedule[conv].split(c, factor);
  run();
}

TEST_P(Primitive, TileAndReorder) {
  const auto [a, b] = schedule[conv].axes<2>();
  const auto [ao, bo, ai, bi] = schedule[conv].tile(a, b, factor, 3);
  const auto [co, ci] = schedule[conv].split(c, factor);
  schedule[conv].reorder({co, bo, ai, r, ao, ci, bi});
  run();
}

TEST_P(Primitive, Fuse) {
  schedule[y].split(schedule[y].fuse(k, schedule[y].split(i, factor)[0]), factor);
  schedule[conv].split(schedule[conv].fuse(c, r), factor);
  run();
}

TEST_P(Primitive, Vectorize) {
  schedule[y].vectorize(schedule[y].split(k, factor)[1]);
  schedule[conv].vectorize(schedule[conv].split(schedule[conv].axes()[1], factor)[1]);
  const auto [a, b] = schedule[padded].axes<2>();
  schedule[padded].vectorize(schedule[padded].split(schedule[padded].fuse(a, b), factor)[1]);
  run();
}

TEST_P(Primitive, Unroll) {
  schedule[y].unroll(schedule[y].split(i, factor)[1]);
  schedule[conv].unroll(schedule[conv].split(c, factor)[0]).unroll(r);
  run();
}

TEST_P(Primitive, Parallel) {
  schedule[y].parallel(schedule[y].split(k, factor)[0]).parallel(i);
  const Axis inner = schedule[conv].split(schedule[conv].axes()[1], factor)[1];
  schedule[conv].reorder({c, inner}).parallel(inner);
  run();
}

TEST_P(Primitive, ComputeAtAndRoot) {
  const Axis outer = schedule[y].tile(k, i, factor, factor)[1];
  schedule[conv].compute_at(schedule[y], outer);
  schedule[padded].compute_at(schedule[conv], c);
  schedule[scaled].compute_at(schedule[y], outer);
  run();
  schedule[scaled].compute_root();
  run();
}

TEST_P(Primitive, ComputeInline) {
  schedule[scaled].compute_inline();
  schedule[padded].compute_inline();
  schedule[conv].vectorize(schedule[conv].split(schedule[conv].axes()[1], factor)[1]);
  run();
}

TEST_P(Primitive, ComputeWith) {
  Stage weights = schedule[w].cache_read();
  weights.split(weights.axes()[0], factor);
  weights.compute_with(schedule[scaled], schedule[scaled].split(schedule[scaled].axes()[0], factor)[1]);
  run();
}

TEST_P(Primitive, CacheReadAndWrite) {
  Stage local = schedule[conv].cache_write();
  Stage copy = schedule[padded].cache_read({local});
  const Axis outer = schedule[conv].split(schedule[conv].axes()[1], factor)[0];
  local.compute_at(schedule[conv], outer);
  copy.compute_at(schedule[conv], outer);
  run();
}

TEST_P(Primitive, Reindex) {
  schedule[conv].reindex(schedule[padded]).compute_at(schedule[conv], schedule[conv].split(c, factor)[0]);
  run();
}

TEST_P(Primitive, Rfactor) {
  const auto [outer, inner] = schedule[conv].split(c, factor);
  const Schedule before = schedule;
  Stage lanes = schedule[conv].rfactor(inner);
  lanes.vectorize(lanes.axes().back());
  run();
  schedule = before;
  Stage shares = schedule[conv].rfactor(outer);
  shares.parallel(shares.axes().back());
  run();
}

TEST_P(Primitive, TransformLayout) {
  schedule[w].cache_read().transform_layout(
      [&](Expr a, Expr b, Expr tap) { return std::vector{a / factor, b * 3 + tap, a % factor}; });
  const std::vector<Axis> axes =
      schedule[conv].transform_layout([&](Expr a, Expr b) { return std::vector{a / factor, b, a % factor}; });
  schedule[conv].vectorize(axes[2]);
  run();
}

TEST_P(Primitive, Prefetch) {
  schedule[scaled].prefetch(schedule[x], schedule[scaled].split(schedule[scaled].axes()[0], factor)[0], 2);
  run();
}

TEST_P(Primitive, UseAlternative) {
  const Tensor rows = compute("rows", {12}, [&](Expr a) { return sum(x(a, c), {c}); });
  const Axis d = reduce_axis("d", 12);
  const Tensor total = with_alternative(compute("total", {}, [&] { return sum(x(d, c), {d, c}); }),
                                        {"by rows", compute("of_rows", {}, [&] { return sum(rows(d), {d}); })});
  schedule = Schedule({total});
  schedule[total].use_alternative("by rows");
  schedule[rows].compute_at(schedule[total], schedule[total].split(d, factor)[0]);
  run_checked(schedule, {x});
}

}  // namespace
}  // namespace weft::testing
