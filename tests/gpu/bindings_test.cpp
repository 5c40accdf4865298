#include "run_emulated.h"
#include "support/errors.h"
#include "support/temporary_directory.h"

namespace weft::testing {
namespace {

using enum GpuUnit;

class Bindings : public ::testing::Test {
 protected:
  static Axis spread(Stage stage, int64_t size) {
    const auto [block, thread] = stage.split(stage.axes()[0], size);
    stage.bind(block, blocks).bind(thread, threads);
    return block;
  }

  ::testing::AssertionResult is_refused(const std::function<void()>& steps,
                                        std::initializer_list<std::string_view> words) {
    schedule = Schedule({y});
    return fails_with<ScheduleError>(
        [&] {
          steps();
          ptx_of(schedule);
        },
        words);
  }

  Tensor x = placeholder("x", f32, {20000, 6});
  Tensor squares = compute("squares", x.shape(), [&](Expr i, Expr j) { return x(i, j) * x(i, j); });
  Axis r = reduce_axis("r", 40);
  Tensor y = compute("y", {1500, 6}, [&](Expr i, Expr j) { return sum(squares(i * 13 + r, j), {r}); });
  Schedule schedule{{y}};
};

TEST_F(Bindings, ABlockFillsSharedMemoryTogether) {
  const Axis block = spread(schedule[y], 64);
  Stage shared = schedule[squares];
  shared.compute_at(schedule[y], block).store_in(GpuMemory::shared);
  shared.bind(shared.fuse(shared.axes()[0], shared.axes()[1]), threads);
  EXPECT_TRUE(is_right(schedule, {x}));
  EXPECT_TRUE(contains(ptx_of(schedule), {".target sm_90", ".shared", "bar.sync", ".maxntid 64"}));
  EXPECT_EQ(Schedule::from_json({y}, schedule.to_json()).to_cpp(), schedule.to_cpp());
  EXPECT_TRUE(contains(schedule.to_cpp(), {"GpuUnit::blocks", "store_in(GpuMemory::shared)"}));
}

TEST_F(Bindings, AStageTooLargeForSharedMemoryStillRuns) {
  schedule[squares].compute_at(schedule[y], spread(schedule[y], 512));
  EXPECT_TRUE(is_right(schedule, {x}));
}

TEST_F(Bindings, AThreadKeepsItsOwnPartInRegisters) {
  spread(schedule[y], 32);
  schedule[squares].compute_at(schedule[y], r).store_in(GpuMemory::registers);
  EXPECT_TRUE(is_right(schedule, {x}));
  EXPECT_EQ(ptx_of(schedule).find(".local"), std::string::npos);
}

TEST_F(Bindings, RegistersNeedUnrolledLoops) {
  const auto in_registers = [&] {
    spread(schedule[y], 32);
    schedule[squares].compute_at(schedule[y], schedule[y].axes()[1]).store_in(GpuMemory::registers);
  };
  EXPECT_TRUE(is_refused(in_registers, {"'squares' cannot stay in registers", "Unroll"}));
}

TEST_F(Bindings, TheSameKernelComesFromTheCache) {
  const TemporaryDirectory folder;
  const CompileOptions options{.target = emulated_gpu(), .cache = folder.path()};
  const Buffer data = small_integers(x, 1);
  EXPECT_FALSE(auto_compile({y}, {x}, options).is_from_cache());
  const Kernel again = auto_compile({y}, {x}, options);
  EXPECT_TRUE(again.is_from_cache());
  EXPECT_TRUE(matches(again.run({data})[0], interpret({y}, {x}, {data})[0]));
  EXPECT_FALSE(auto_compile({y}, {x}, {.cache = folder.path()}).is_from_cache());
}

TEST_F(Bindings, RacesAreRefused) {
  EXPECT_TRUE(is_refused([&] { schedule[y].bind(r, blocks); }, {"runs over a reduction", "rfactor"}));
  EXPECT_TRUE(is_refused([&] { schedule[y].bind(r, threads); }, {"extent 40", "32 threads of a warp"}));
  EXPECT_TRUE(is_refused([&] { schedule[squares].compute_at(schedule[y], spread(schedule[y], 32)).store_root(); },
                         {"overwrite each other's rows"}));
  const Tensor sums = scan("sums", f32, x.shape(), 0, [&](const Tensor& own, Expr i, Expr j) {
    return select(i > 0, own(i - 1, j), 0.0f) + x(i, j);
  });
  Schedule ordered({sums});
  EXPECT_TRUE(
      fails_with<ScheduleError>([&] { ordered[sums].bind(ordered[sums].axes()[0], threads); }, {"along a scan"}));
}

TEST_F(Bindings, WhatNoLaunchCanHoldIsRefused) {
  const auto axis = [&](const Tensor& tensor, size_t i) { return schedule[tensor].axes()[i]; };
  EXPECT_TRUE(is_refused([&] { schedule[y].bind(axis(y, 0), threads); }, {"1500 iterations", "at most 1024"}));
  EXPECT_TRUE(is_refused([&] { schedule[y].bind(axis(y, 1), blocks); }, {"all loops around it must be too"}));
  EXPECT_TRUE(is_refused(
      [&] { schedule[squares].compute_at(schedule[y], spread(schedule[y], 512)).store_in(GpuMemory::shared); },
      {"'squares' needs", "shared memory", "49152 bytes"}));
  EXPECT_TRUE(is_refused([&] { schedule[squares].store_in(GpuMemory::shared); }, {"only if it is computed at a loop"}));
  EXPECT_TRUE(is_refused(
      [&] { schedule[squares].compute_at(schedule[y], spread(schedule[y], 32)).store_in(GpuMemory::registers); },
      {"inside a loop that is bound to threads"}));
  EXPECT_TRUE(is_refused(
      [&] { schedule[squares].compute_at(schedule[y], spread(schedule[y], 32)).bind(axis(squares, 0), blocks); },
      {"only a stage at the root"}));
}

TEST_F(Bindings, ACpuRefusesThem) {
  spread(schedule[y], 32);
  EXPECT_TRUE(fails_with<ScheduleError>([&] { compile(schedule, {x}); }, {"GPU"}));
  EXPECT_TRUE(fails_with<CallError>([&] { compile(Schedule({y}), {x}).run_on({}, {}, {}); }, {"takes no stream"}));
}

TEST(WarpReductions, CombineAnyTypeAndTuple) {
  for (const DType type : {f32, f64, i8, i64, f16}) {
    for (const int64_t lanes : {32, 5}) {
      const Tensor x = placeholder("x", type, {7, 100});
      const Axis r = reduce_axis("r", 100);
      const std::vector<Tensor> best = compute_tuple("best", {7}, [&](Expr i) {
        const auto [value, index] = argmax(x(i, r), {r});
        return std::vector{value, index};
      });
      Schedule schedule(best);
      Stage stage = schedule[best[0]];
      const auto [block, row] = stage.split(stage.axes()[0], 3);
      const auto [step, lane] = stage.split(r, lanes);
      stage.reorder({lane, step}).bind(block, blocks).bind(row, threads).bind(lane, threads);
      EXPECT_TRUE(is_right(schedule, {x})) << name_of(type) << lanes;
      EXPECT_TRUE(contains(ptx_of(schedule), {"shfl.sync.bfly"}));
    }
  }
}

TEST(Accesses, AreWideOnlyWhereTheyAreAligned) {
  const Tensor x = placeholder("x", f32, {4100});
  for (const int offset : {0, 1}) {
    const Tensor y = compute("y", {4096}, [&](Expr i) { return x(i + offset) * 2; });
    Schedule schedule({y});
    const auto [run, lane] = schedule[y].split(schedule[y].axes()[0], 4);
    const auto [block, thread] = schedule[y].split(run, 128);
    schedule[y].bind(block, blocks).bind(thread, threads).vectorize(lane);
    const std::string ptx = ptx_of(schedule);
    EXPECT_TRUE(contains(ptx, {"st.global.v4"}));
    EXPECT_EQ(ptx.find("ld.global.nc.v4") != std::string::npos, offset == 0);
    EXPECT_TRUE(is_right(schedule, {x}));
  }
}

TEST(Accesses, OfNarrowTypesAreAsWide) {
  for (const DType type : {i8, i16, f16}) {
    const Tensor x = placeholder("x", type, {4096});
    const Tensor y = compute("y", {4096}, [&](Expr i) { return x(i) + x(i); });
    const Schedule schedule = auto_schedule({y}, {.target = target_named("sm_90")});
    EXPECT_TRUE(contains(ptx_of(schedule), {"ld.global.nc.v4", "st.global.v4"}));
    EXPECT_EQ(explain(schedule).launches.at(0).blocks, byte_size(type));  // 256 threads of 16 bytes
    EXPECT_TRUE(is_right(schedule, {x})) << name_of(type);
  }
}

// PTX's min and max take -0 for less than 0, but weft's give their first operand.
TEST(Ptx, KeepsTheSignOfZero) {
  for (const DType type : {f32, f64}) {
    const Tensor x = placeholder("x", type, {4});
    const Tensor low = compute("low", {4}, [&](Expr i) { return min(0, x(i)); });
    const Tensor high = compute("high", {4}, [&](Expr i) { return select(x(i) > 0, x(i), -0.0); });
    const std::string ptx = ptx_of(Schedule({low, high}));
    EXPECT_EQ(ptx.find("min.f"), std::string::npos) << ptx;
    EXPECT_EQ(ptx.find("max.f"), std::string::npos) << ptx;
  }
}

TEST(Ptx, HasRoomForManyTensorsButNotForAnyNumber) {
  const auto sum_of = [](int count) {
    std::vector<Expr> terms;
    for (int i = 0; i < count; ++i) terms.push_back(placeholder("x" + std::to_string(i), f32, {1})(0));
    for (size_t i = 0; i + 1 < terms.size(); i += 2) terms.push_back(terms[i] + terms[i + 1]);
    return Schedule({compute("y", {}, [&] { return terms.back(); })});
  };
  EXPECT_TRUE(contains(ptx_of(sum_of(600)), {".version 8.1", "_param_601"}));
  EXPECT_TRUE(fails_with<ScheduleError>([&] { ptx_of(sum_of(4094)); }, {"4095 tensors", "at most 4094"}));
}

TEST(Accesses, HaveNarrowIndicesOnlyWhereTheyFit) {
  const auto ptx_for = [](int64_t rows) {
    const Tensor x = placeholder("x", u8, {rows, 1});
    const Tensor y = compute("y", {rows, 1001}, [&](Expr i, Expr) { return x(i, 0); });
    return ptx_of(auto_schedule({y}, {.target = target_named("sm_90")}));
  };
  EXPECT_EQ(ptx_for(1 << 12).find("mul.hi.u64"), std::string::npos);
  EXPECT_TRUE(contains(ptx_for(1 << 26), {"mul.hi.u64"}));
}

}  // namespace
}  // namespace weft::testing
