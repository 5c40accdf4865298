#include <weft/weft.h>

#include <support/errors.h>
#include <support/run_schedule.h>
#include <support/targets.h>

namespace weft::testing {
namespace {

TEST(SizeHints, ThatMakeNoSenseAreRefused) {
  const auto refused = [](const SizeHints& hints, std::initializer_list<std::string_view> parts) {
    return fails_with<DefinitionError>([&] { size_var("rows", hints); }, parts);
  };
  EXPECT_TRUE(refused({.typical = -1}, {"'rows'", ".typical = -1"}));
  EXPECT_TRUE(refused({.most = -5}, {"'rows'", ".most = -5"}));
  EXPECT_TRUE(refused({.most = INT64_MAX}, {"'rows'", "from 1 to 70368744177664"}));
  EXPECT_TRUE(refused({.typical = 9, .most = 8}, {"'rows'", ".typical = 9", ".most = 8"}));
  EXPECT_TRUE(refused({.least = 9, .most = 8}, {"'rows'", ".least = 9", ".most = 8"}));
  EXPECT_TRUE(refused({.least = 9, .typical = 8}, {"'rows'", ".least = 9", ".typical = 8"}));
}

TEST(SizeHints, ALowerBoundProvesReadsAndRefusesSmallerCalls) {
  const Tensor x = placeholder("x", i32, {size_var("n", {.least = 3, .most = 5})});
  const Tensor third = compute("third", {}, [&] { return x(2); });
  EXPECT_FALSE(contains(lower(Schedule({third})), {"out of range"}));
  const Kernel kernel = compile(auto_schedule({third}), {x});
  EXPECT_EQ(values_of(kernel.run({Buffer::of(i32, {3}, {7, 8, 9})})[0]), Values{9});
  for (const int64_t n : {2, 6})
    EXPECT_TRUE(fails_with<CallError>([&] { kernel.run({Buffer(i32, {n})}); }, {"'n' is from 3 to 5"}));
  EXPECT_EQ(size_var("one", {.least = 4, .most = 4}).as_integer(), 4);
}

TEST(SizeHints, ACallPastTheBoundIsAnErrorAndWritesNothing) {
  const Tensor x = placeholder("x", i32, {2, size_var("n", {.typical = 3, .most = 5})});
  const Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return x(i, j) + 1; });
  const Kernel kernel = compile(auto_schedule({y}), {x});
  for (const int64_t n : {0, 1, 5}) EXPECT_EQ(values_of(kernel.run({Buffer(i32, {2, n})})[0]), Values(2 * n, 1));

  const Buffer six(i32, {2, 6}), result(i32, {2, 6});
  const auto refused = [](const auto& action) {
    return fails_with<CallError>(action, {"axis 1 of 'x' has 6 elements", "'n' is at most 5"});
  };
  EXPECT_TRUE(refused([&] { kernel.run({six}, {result}); }));
  EXPECT_EQ(values_of(result), Values(12, 0));
  EXPECT_TRUE(refused([&] { kernel.run({six}); }));
  EXPECT_TRUE(refused([&] { interpret({y}, {x}, {six}); }));
  EXPECT_TRUE(refused([&] { verify(kernel, {six}); }));
  EXPECT_TRUE(refused([&] { tune({y}, {x}, {.buffers = {six}}); }));
}

TEST(SizeHints, ABoundProvesReads) {
  const auto loops = [](const SizeHints& hints) {
    const Tensor x = placeholder("x", f32, {size_var("n", hints)}), table = parameter("table", f32, {512});
    return lower(Schedule({compute("y", x.shape(), [&](Expr i) { return x(i) + table(i); })}));
  };
  EXPECT_TRUE(contains(loops({.most = 513}), {"out of range"}));
  EXPECT_FALSE(contains(loops({.most = 512}), {"out of range"}));
}

TEST(SizeHints, TheRulesPlanForTheTypicalSizeAndServeAnyOther) {
  // With four columns the vectors go down the rows, and with four rows along them.
  const auto vector_loop = [](int64_t rows, int64_t columns) {
    const Tensor a = placeholder("a", f32, {size_var("m", {.typical = rows}), 64});
    const Tensor b = placeholder("b", f32, {64, size_var("n", {.typical = columns})});
    const Schedule schedule = auto_schedule({matmul(a, b)}, {two_cores_of("haswell")});
    run_checked(schedule, {a, b},
                {small_integers(placeholder("", f32, {37, 64}), 1), small_integers(placeholder("", f32, {64, 21}), 2)});
    return schedule.to_json();
  };
  EXPECT_NE(vector_loop(4000, 2), vector_loop(2, 4000));
}

TEST(SizeHints, AScheduleSavedForOtherHintsReplays) {
  const auto define = [](const SizeHints& hints) {
    const Tensor x = placeholder("x", f32, {size_var("m", hints), size_var("n", hints)});
    const Axis k = reduce_axis("k", x.shape()[1]);
    return std::pair(x, compute("y", {x.shape()[0]}, [&](Expr i) { return sum(x(i, k), {k}); }));
  };
  const std::string saved = auto_schedule({define({}).second}).to_json();
  for (const int64_t most : {7, 100}) {
    const auto [x, y] = define({.most = most});
    run_checked(Schedule::from_json({y}, saved), {x}, {small_integers(placeholder("", f32, {most, most - 1}), 1)});
  }
}

TEST(SizeHints, MayKeepATemporaryWithinOneCacheLine) {
  const Expr n = size_var("n", {.most = 6});
  const Tensor x = placeholder("x", f32, {5, n});
  const Tensor a = compute("a", {5, n + 1}, [&](Expr i, Expr j) { return select(j < n, x(i, j), 1); });
  const Tensor b = compute("b", {5, n + 1}, [&](Expr i, Expr j) { return a(i, j) * 2; });
  Schedule schedule({b});
  schedule[a].compute_at(schedule[b], schedule[b].axes()[0]);
  run_checked(schedule, {x}, {random_buffer(f32, {5, 4}, 1)});
}

}  // namespace
}  // namespace weft::testing
