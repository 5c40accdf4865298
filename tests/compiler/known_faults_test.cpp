// Faults that tensor compilers are known for, each restated small, with values worked out on paper.

#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>

#include <support/errors.h>
#include <support/run_schedule.h>
#include <sys/mman.h>

#include <cmath>

namespace weft::testing {
namespace {

Buffer ones(const Tensor& tensor) {
  const Buffer like(tensor.type(), tensor.extents());
  return Buffer::of(like.type(), like.shape(), Values(like.size(), 1));
}

Schedule vectorized(const Tensor& output, int lanes) {
  Schedule schedule({output});
  schedule[output].vectorize(schedule[output].split(schedule[output].axes().back(), lanes)[1]);
  return schedule;
}

/// What `function` gives, which must be the same for loaded and for constant operands, in scalars and in vectors.
double folded_and_computed(DType type, double operand, const std::function<Expr(const Expr&)>& function) {
  const Tensor x = placeholder("x", type, {9});
  const Tensor loaded = compute("loaded", {9}, [&](Expr i) { return function(x(i)); });
  const Tensor folded = compute("folded", {9}, [&](Expr) { return function(cast(type, operand)); });
  const Buffer data = Buffer::of(type, {9}, Values(9, operand));
  run_checked(Schedule({loaded, folded}), {x}, {data});
  return run_checked(vectorized(loaded, 8), {x}, {data})[0];
}

TEST(LostTailGuards, ProducerComputedInsideAnUnevenSplit) {
  const Tensor a = placeholder("A", f32, {101, 101});
  const Axis k = reduce_axis("k", 101);
  const Tensor b = compute("B", {101}, [&](Expr i) { return sum(a(i, k), {k}); });
  const Tensor c = compute("C", {101}, [&](Expr i) { return b(i); });
  Schedule schedule({c});
  schedule[b].compute_at(schedule[c], schedule[c].split(schedule[c].axes()[0], 100)[1]);
  EXPECT_EQ(run_checked(schedule, {a}, {ones(a)}), Values(101, 101));
}

TEST(LostTailGuards, InnerPartSplitAgain) {
  const Tensor a = placeholder("A", f32, {100});
  const Axis k = reduce_axis("k", 100);
  const Tensor b = compute("B", {}, [&] { return sum(a(k), {k}); });
  Schedule schedule({b});
  schedule[b].split(schedule[b].split(k, 48)[1], 32);
  EXPECT_EQ(run_checked(schedule, {a}, {ones(a)}), Values{100});
}

TEST(LostTailGuards, FactoredTwice) {
  const Axis k = reduce_axis("k", 129);
  const Tensor b = compute("B", {}, [&] { return sum(k, {k}); });
  for (const bool in_partial : {false, true}) {
    Schedule schedule({b});
    const Stage partial = schedule[b].rfactor(schedule[b].split(k, 8)[1]);
    Stage rest = in_partial ? partial : schedule[b];
    rest.rfactor(rest.split(rest.reduce_axes()[0], 2)[1]);
    EXPECT_EQ(run_checked(schedule), Values{8256});
  }
}

TEST(IllegalSteps, ParallelReduction) {
  const Tensor a = placeholder("A", f32, {4, 128});
  const Axis k = reduce_axis("k", 128);
  const Tensor b = compute("B", {4}, [&](Expr i) { return sum(a(i, k), {k}); });
  Schedule schedule({b});
  EXPECT_TRUE(fails_with<ScheduleError>([&] { schedule[b].parallel(k); }, {"'k'", "'B'", "rfactor"}));
  for (const Axis& part : schedule[b].split(k, 8)) {
    EXPECT_TRUE(fails_with<ScheduleError>([&] { schedule[b].parallel(part); }, {part.name(), "rfactor"}));
  }
}

TEST(IllegalSteps, VectorizedReduction) {
  const Tensor a = placeholder("A", f32, {128});
  const Axis k = reduce_axis("k", 128);
  const Tensor b = compute("B", {}, [&] { return sum(a(k), {k}); });
  Schedule schedule({b});
  EXPECT_TRUE(fails_with<ScheduleError>([&] { schedule[b].vectorize(k); }, {"rfactor"}));
  Stage partial = schedule[b].rfactor(schedule[b].split(k, 16)[1]);
  partial.vectorize(partial.axes()[0]);
  EXPECT_EQ(run_checked(schedule, {a}, {ones(a)}), Values{128});
}

TEST(IllegalSteps, ArgmaxKeepsItsTiesUnderAnySplitAndFactoring) {
  const Tensor a = placeholder("A", f32, {10});
  const Axis k = reduce_axis("k", 10);
  const Tensor b = compute("B", {}, [&] { return argmax(a(k), {k}).index; });
  const Buffer data = Buffer::of(f32, {10}, {2, 4, 3, 2, 4, 4, 3, 4, 4, 3});
  for (int factor = 1; factor <= 11; ++factor) {
    for (int variant = 0; variant < 3; ++variant) {
      Schedule schedule({b});
      const std::array<Axis, 2> parts = schedule[b].split(k, factor);
      if (variant == 2) {
        schedule[b].reorder({parts[1], parts[0]});
      } else {
        Stage partial = schedule[b].rfactor(parts[variant]);
        if (factor % 2 == 0) partial.vectorize(partial.axes()[0]);
      }
      EXPECT_EQ(compile(schedule, {a}).run({data})[0].get(0), 1) << schedule;
    }
  }
}

TEST(GuardedReads, InlinedPaddingInVectors) {
  const Tensor x = placeholder("x", f32, {10});
  const Tensor padded = pad(x, {1}, {1});
  const Axis r = reduce_axis("r", 3);
  const Tensor y = compute("y", {10}, [&](Expr i) { return sum(padded(i + r), {r}); });
  Schedule schedule = vectorized(y, 4);
  schedule[padded].compute_inline();
  EXPECT_EQ(run_checked(schedule, {x}, {Buffer::of(f32, {10}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10})}),
            (Values{3, 6, 9, 12, 15, 18, 21, 24, 27, 19}));
}

TEST(GuardedReads, StridedLoadsUnderMasksThatArePartlyConstant) {
  const Tensor x = placeholder("x", f32, {17, 6});
  const Tensor y = placeholder("y", f32, {17, 6});
  const Tensor count = placeholder("count", i64, {});
  const Axis k = reduce_axis("k", 3);
  const Tensor z =
      compute("z", {6, 17}, [&](Expr j, Expr i) { return sum(select(i < count(), x(i, j), y(i, k)), {k}); });
  Schedule schedule({z});
  schedule[z].vectorize(schedule[z].axes()[1]);
  for (const int64_t limit : {0, 9}) {
    run_checked(schedule, {x, y, count}, {small_integers(x, 1), small_integers(y, 2), Buffer::scalar(limit)});
  }
}

TEST(GuardedReads, ConcatenationByNestedSelects) {
  const Tensor a = placeholder("a", i32, {2});
  const Tensor b = placeholder("b", i32, {3});
  const Tensor c = placeholder("c", i32, {1});
  const Tensor y = compute("y", {6}, [&](Expr i) { return select(i < 2, a(i), select(i < 5, b(i - 2), c(i - 5))); });
  const std::vector<Buffer> data = {Buffer::of(i32, {2}, {1, 2}), Buffer::of(i32, {3}, {3, 4, 5}),
                                    Buffer::of(i32, {1}, {6})};
  for (const int lanes : {1, 4, 8})
    EXPECT_EQ(run_checked(vectorized(y, lanes), {a, b, c}, data), (Values{1, 2, 3, 4, 5, 6}));
}

TEST(IntegerRewrites, DivisionRoundsDown) {
  for (const DType type : {i8, i32, i64}) {
    EXPECT_EQ(folded_and_computed(type, -1, [](const Expr& x) { return (10 * x + 5) / 10; }), -1);
    EXPECT_EQ(folded_and_computed(type, -1, [](const Expr& x) { return x / 4; }), -1);
    EXPECT_EQ(folded_and_computed(type, -1, [](const Expr& x) { return x % 4; }), 3);
  }
}

TEST(IntegerRewrites, RemainderWrapsWithinAVector) {
  const Tensor y = compute("y", {2, 20}, [](Expr, Expr j) { return j; });
  Schedule schedule({y});
  const auto [i, j] = schedule[y].axes<2>();
  schedule[y].vectorize(schedule[y].split(schedule[y].fuse(i, j), 8)[1]);
  const Values values = run_checked(schedule);
  EXPECT_EQ(Values(values.begin() + 16, values.begin() + 24), (Values{16, 17, 18, 19, 0, 1, 2, 3}));
}

TEST(IntegerRewrites, AbsoluteValueOfTheLeastInteger) {
  EXPECT_EQ(folded_and_computed(i8, -128, [](const Expr& x) { return abs(x); }), -128);
  EXPECT_EQ(folded_and_computed(i8, -128, [](const Expr& x) { return abs(x) >= 0; }), 0);
}

TEST(FloatMeaning, InfinitiesAndZeros) {
  EXPECT_TRUE(std::isnan(folded_and_computed(f32, INFINITY, [](const Expr& x) { return x * 0; })));
  // NOLINTNEXTLINE(misc-redundant-expression)
  EXPECT_TRUE(std::isnan(folded_and_computed(f32, INFINITY, [](const Expr& x) { return x - x; })));
  EXPECT_EQ(folded_and_computed(f32, -236, [](const Expr& x) { return x / 0.0; }), -INFINITY);
  EXPECT_EQ(folded_and_computed(f32, -0.0, [](const Expr& x) { return 1 / (x + 0); }), INFINITY);
}

TEST(FloatMeaning, HalfPrecisionOverflowsInlinedOrNot) {
  const Tensor h = placeholder("h", f16, {1});
  const Tensor square = compute("square", {1}, [&](Expr i) { return h(i) * h(i); });
  const Tensor y = compute("y", {1}, [&](Expr i) { return cast(f32, square(i)); });
  Schedule schedule({y});
  EXPECT_EQ(run_checked(schedule, {h}, {Buffer::of(f16, {1}, {5000})}), Values{INFINITY});
  schedule[square].compute_inline();
  EXPECT_EQ(run_checked(schedule, {h}, {Buffer::of(f16, {1}, {5000})}), Values{INFINITY});
}

TEST(FloatMeaning, MinimumAndMaximumKeepNaN) {
  for (const DType type : {f16, f32, f64}) {
    EXPECT_TRUE(std::isnan(folded_and_computed(type, NAN, [](const Expr& x) { return max(x, 1); })));
    EXPECT_TRUE(std::isnan(folded_and_computed(type, NAN, [](const Expr& x) { return max(1, x); })));
    EXPECT_TRUE(std::isnan(folded_and_computed(type, NAN, [](const Expr& x) { return min(x, 1); })));
    EXPECT_TRUE(std::isnan(folded_and_computed(type, NAN, [](const Expr& x) { return min(1, x); })));
  }
}

TEST(FloatMeaning, HalfPrecisionWithoutItsInstructions) {
  const auto through_half = [](const Expr& x) { return cast(f32, cast(f16, x)); };
  EXPECT_EQ(folded_and_computed(f32, 0.1, through_half), 0.0999755859375);
  EXPECT_EQ(folded_and_computed(f32, 65520, through_half), INFINITY);
}

TEST(ExtremeShapes, EmptyReductionOverwritesItsOutput) {
  const Tensor a = placeholder("a", f32, {4, 0});
  const Tensor b = placeholder("b", f32, {0, 4});
  const Axis k = reduce_axis("k", 0);
  const Tensor c = compute("c", {4, 4}, [&](Expr i, Expr j) { return sum(a(i, k) * b(k, j), {k}); });
  const Buffer result = Buffer::of(f32, {4, 4}, Values(16, NAN));
  compile(Schedule({c}), {a, b}).run({Buffer(f32, {4, 0}), Buffer(f32, {0, 4})}, {result});
  EXPECT_EQ(values_of(result), Values(16, 0));
}

TEST(ExtremeShapes, PositionsPastThirtyTwoBits) {
  constexpr int64_t side = 1 << 16;
  constexpr int64_t bytes = side * side;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const std::shared_ptr<void> owner(memory, [](void* start) { munmap(start, bytes); });
  static_cast<uint8_t*>(memory)[bytes - 1] = 7;
  static_cast<uint8_t*>(memory)[bytes / 2 - 1] = 5;
  const Tensor x = placeholder("x", u8, {side, side});
  const Tensor y = compute("y", {2}, [&](Expr i) { return x(side / 2 * (i + 1) - 1, side - 1); });
  for (const Schedule& schedule : {Schedule({y}), vectorized(y, 2)}) {
    EXPECT_EQ(values_of(compile(schedule, {x}).run({Buffer::view(memory, u8, {side, side})})[0]), (Values{5, 7}));
  }
}

TEST(Buffers, NeedNotBeAlignedToVectors) {
  const Tensor x = placeholder("x", f32, {64});
  const Tensor y = compute("y", {64}, [&](Expr i) { return x(i) * 2; });
  const Buffer input = Buffer::of(f32, {65}, Values(65, 3));
  const Buffer output(f32, {65});
  const auto shifted = [](const Buffer& buffer) { return Buffer::view(buffer.as<float>().data() + 1, {64}); };
  compile(vectorized(y, 16), {x}).run({shifted(input)}, {shifted(output)});
  EXPECT_EQ(values_of(shifted(output)), Values(64, 6));
}

TEST(Buffers, MustNotOverlapAnOutput) {
  const Tensor a = placeholder("A", f32, {10});
  const Tensor o = compute("O", {10}, [&](Expr i) { return a(9 - i); });
  const Buffer both = ones(a);
  EXPECT_TRUE(
      fails_with<CallError>([&] { compile(Schedule({o}), {a}).run({both}, {both}); }, {"'O'", "'A'", "overlap"}));
}

}  // namespace
}  // namespace weft::testing
