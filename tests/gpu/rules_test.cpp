#include <algorithm>

#include "run_emulated.h"
#include "support/errors.h"

namespace weft::testing {
namespace {

Schedule automatic(const Tensor& output) { return auto_schedule({output}, {.target = target_named("sm_90")}); }

/// The launch of a call that requests the most memory.
Explanation::Launch main_launch(const Schedule& schedule, const std::map<std::string, int64_t>& sizes = {}) {
  std::vector<Explanation::Launch> launches = explain(schedule, {.sizes = sizes}).launches;
  std::erase_if(launches, [](const Explanation::Launch& launch) { return launch.at_bind; });
  return std::ranges::max(launches, {}, &Explanation::Launch::sectors);
}

TEST(GpuRules, ElementwiseStagesBecomeOneKernelOfWideAccesses) {
  const Tensor x = placeholder("x", f32, {50, 1000}), b = parameter("b", f32, {1000});
  const Tensor shifted = compute("shifted", x.shape(), [&](Expr i, Expr j) { return x(i, j) + b(j); });
  const Schedule schedule = automatic(compute("y", x.shape(), [&](Expr i, Expr j) { return max(shifted(i, j), 0); }));
  EXPECT_EQ(explain(schedule).launches.size(), 1);
  EXPECT_TRUE(contains(ptx_of(schedule), {"ld.global.nc.v4", "st.global.v4"}));
  EXPECT_TRUE(is_right(schedule, {x, b}));
}

TEST(GpuRules, ATranspositionGoesThroughSharedMemory) {
  const Tensor x = placeholder("x", f32, {256, 320});
  const Schedule schedule = automatic(compute("y", {320, 256}, [&](Expr i, Expr j) { return x(j, i); }));
  EXPECT_GT(main_launch(schedule).shared_bytes, 0);
  EXPECT_GE(main_launch(schedule).sector_use, 0.95);
  EXPECT_TRUE(is_right(schedule, {x}));
}

TEST(GpuRules, AWarpSharesARow) {
  const Tensor x = placeholder("x", f32, {300, 512});
  const Axis r = reduce_axis("r", 512);
  const Schedule schedule = automatic(compute("y", {300}, [&](Expr i) { return sum(x(i, r), {r}); }));
  EXPECT_TRUE(contains(ptx_of(schedule), {"shfl.sync", "ld.global.nc.v4"}));
  EXPECT_GE(main_launch(schedule).sector_use, 0.95);
  EXPECT_TRUE(is_right(schedule, {x}));
}

TEST(GpuRules, OneLongSumTakesManyBlocks) {
  const Tensor x = placeholder("x", i32, {1 << 20});
  const Axis r = reduce_axis("r", 1 << 20);
  const Schedule schedule = automatic(compute("y", {}, [&] { return sum(x(r), {r}); }));
  EXPECT_GE(main_launch(schedule).blocks * main_launch(schedule).threads, 4096);
  EXPECT_TRUE(is_right(schedule, {x}));
}

TEST(GpuRules, ProductsOfAwkwardAndRunTimeSizesGetTiles) {
  const Tensor w = parameter("w", f32, {45, 70});
  for (const Shape& rows : {Shape{3, 67}, Shape{3, size_var("n")}, Shape{size_var("n"), 67}}) {
    const Tensor x = placeholder("x", f32, {rows[0], rows[1], 45});
    const Schedule schedule = automatic(matmul(x, w));
    EXPECT_TRUE(contains(ptx_of(schedule), {"ld.shared", "bar.sync", "fma.rn.f32"})) << rows[0];
    EXPECT_TRUE(is_right(schedule, {x, w}, {small_integers(placeholder("x", f32, {3, 67, 45}), 1)}));
  }
}

TEST(GpuRules, ThinLayersFollowTheirChannelsWhenThoseAreLast) {
  const Tensor x = placeholder("x", f32, {2, 12, 12, 32});
  const Tensor grouped = parameter("grouped", f32, {32, 8, 3, 3}), thin = parameter("thin", f32, {32, 1, 4, 4});
  const Tensor a = conv(x, grouped, {.pads = {1, 1, 1, 1}, .group = 4, .layout = Layout::channels_last});
  const Tensor b = conv_transpose(x, thin, {.strides = {2, 2}, .layout = Layout::channels_last});
  for (const auto& [y, w] : {std::pair(a, grouped), std::pair(b, thin)}) {
    EXPECT_GE(main_launch(automatic(y)).sector_use, 0.8) << w.name();
    EXPECT_TRUE(is_right(automatic(y), {x, w}));
  }
}

TEST(GpuRules, ABoxThatFitsSharedMemoryStaysThere) {
  const Tensor x = placeholder("x", f32, {1, 48, 183, 316}), w = parameter("w", f32, {48, 1, 7, 7});
  const Tensor y = conv(x, w, {.strides = {2, 2}, .pads = {3, 3, 3, 3}, .group = 48});
  EXPECT_EQ(explain(automatic(y)).scratch_bytes, 0);
}

TEST(GpuRules, TilesThatOverhangPhasesStayInSharedMemory) {
  const Tensor x = placeholder("x", f32, {32, 55, 61, 48}), w = parameter("w", f32, {48, 40, 2, 2});
  const Tensor y = conv_transpose(x, w, {.strides = {2, 2}, .layout = Layout::channels_last});
  EXPECT_EQ(explain(automatic(y)).scratch_bytes, 0);
}

TEST(GpuRules, AThreadComputesOneResultWhateverTheSizes) {
  const Expr n = size_var("n");
  const Tensor x = placeholder("x", f32, {5, n, 3});
  const Axis r = reduce_axis("r", 3);
  const Tensor y = compute("y", {5, n - 2, 3}, [&](Expr a, Expr i, Expr c) { return sum(x(a, i + r, c), {r}); });
  EXPECT_EQ(explain(automatic(y), {.sizes = {{"n", 10000}}}).scratch_bytes, 0);
  EXPECT_TRUE(is_right(automatic(y), {x}, {small_integers(placeholder("x", f32, {5, 40, 3}), 1)}));
}

TEST(GpuRules, ScansRunTheirRowsAtOnce) {
  const Tensor x = placeholder("x", f32, {50, 300});
  const auto earlier = [](const Tensor& own, Expr t, Expr j) { return select(t > 0, own(t - 1, j), 0.0f); };
  const Tensor apart =
      scan("apart", f32, x.shape(), 0, [&](const Tensor& own, Expr t, Expr j) { return earlier(own, t, j) + x(t, j); });
  const Tensor coupled = scan("coupled", f32, x.shape(), 0, [&](const Tensor& own, Expr t, Expr j) {
    return max(earlier(own, t, j), earlier(own, t, 299 - j)) + x(t, j);
  });
  for (const Tensor& output : {apart, coupled}) {
    EXPECT_GE(main_launch(automatic(output)).threads, 64);
    EXPECT_TRUE(is_right(automatic(output), {x}));
  }
}

TEST(GpuRules, AHistogramHasManyThreadsAndNoRace) {
  const Tensor x = placeholder("x", u8, {100000});
  const Axis r = reduce_axis("r", 100000);
  const Schedule schedule =
      automatic(compute("counts", {256}, [&](Expr bin) { return sum(cast(i32, 1), {r}, cast(i64, x(r)) == bin); }));
  EXPECT_GE(main_launch(schedule).blocks * main_launch(schedule).threads, 1024);
  EXPECT_TRUE(is_right(schedule, {x}));
}

}  // namespace
}  // namespace weft::testing
