#include <weft/ir/definition.h>
#include <weft/ir/interpreter.h>
#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/limits.h>

#include <support/errors.h>
#include <support/values.h>

#include <algorithm>

namespace weft::testing {
namespace {

::testing::AssertionResult refused(const std::function<void()>& action, std::initializer_list<std::string_view> parts) {
  return fails_with<DefinitionError>(action, parts);
}

bool all_reads_proved(const Tensor& tensor) {
  return std::ranges::all_of(collect<Read>(tensor->formula.values[0]),
                             [](const Expr& read) { return as<Read>(read)->proved; });
}

TEST(Definition, NumbersTakeTheTypeOfTheOtherOperand) {
  const Expr byte = cast(u8, 1);
  EXPECT_EQ((byte + 2).type(), u8);
  EXPECT_EQ((0.5 * cast(f16, byte)).type(), f16);
  EXPECT_EQ(select(byte > 0, 1, 2.0F).type(), f32);
  EXPECT_TRUE(refused([&] { byte + 256; }, {"uint8", "cannot hold 256"}));
  EXPECT_TRUE(refused([&] { byte * 0.5; }, {"uint8", "cast()"}));
  EXPECT_TRUE(refused([&] { byte + cast(i8, 1); }, {"uint8", "int8", "cast()"}));
  EXPECT_TRUE(refused([&] { exp(byte); }, {"'exp' takes floats"}));
  EXPECT_TRUE(refused([&] { select(byte, 1, 2); }, {"condition", "bool"}));
  EXPECT_TRUE(refused([&] { reinterpret(f32, byte); }, {"same width"}));
  EXPECT_TRUE(refused([&] { Expr() + 1; }, {"before it has a value"}));
}

TEST(Definition, MistakesWithIndicesAndAxesAreNamed) {
  const Tensor x = placeholder("x", f32, {4, 4});
  const Axis k = reduce_axis("k", 4);
  EXPECT_TRUE(refused([&] { x(0); }, {"'x'", "2 indices, not 1"}));
  EXPECT_TRUE(refused([&] { x(0, 0.5); }, {"'x'", "must be an integer"}));
  EXPECT_TRUE(refused([&] { compute("y", {4, 4}, [&](Expr i) { return i; }); }, {"'y'", "takes 1 indices"}));
  EXPECT_TRUE(refused([&] { compute("y", {4}, [&](Expr i) { return x(i, k); }); }, {"'k'", "outside any reduction"}));
  EXPECT_TRUE(refused([&] { compute("y", {4}, [&](Expr i) { return sum(i, {Axis(i)}); }); }, {"reduce_axis()"}));
  EXPECT_TRUE(refused([&] { sum(k, {k, k}); }, {"'k' twice"}));
  EXPECT_TRUE(refused([&] { compute("y", {}, [&] { return sum(k * sum(k, {k}), {k}); }); }, {"nested", "'k'"}));
  EXPECT_TRUE(refused([&] { placeholder("z", f32, {-1}); }, {"'z'", "negative extent"}));
  EXPECT_TRUE(refused([&] { reduce_axis("r", k); }, {"'r'", "constants and size variables"}));
  EXPECT_TRUE(refused([&] { pad(x, {1}, {1}); }, {"'x'", "2 pads"}));
}

TEST(Definition, AReadOutOfRangeIsRefusedWithAnIndexThatShowsIt) {
  const Tensor x = placeholder("x", f32, {10});
  const Axis r = reduce_axis("r", 3);
  EXPECT_TRUE(refused([&] { compute("y", {9}, [&](Expr i) { return sum(x(i + r), {r}); }, {"i"}); },
                      {"'y'", "out of range", "i = 8", "r = 2", "x[10]"}));
  EXPECT_TRUE(refused([&] { compute("y", {10}, [&](Expr i) { return select(i < 5, x(i - 1), 0); }); }, {"x[-1]"}));
  // Only select is lazy.
  EXPECT_TRUE(refused([&] { compute("y", {11}, [&](Expr i) { return i < 10 && x(i) > 0; }); }, {"x[10]"}));
}

TEST(Definition, CommonReadsAreProvedInRange) {
  for (const Expr& n : {Expr(10), size_var("n")}) {
    const Tensor x = placeholder("x", f32, {n});
    const Axis r = reduce_axis("r", 3);
    EXPECT_TRUE(all_reads_proved(compute("y", {(n - 3) / 2 + 1}, [&](Expr i) { return sum(x(2 * i + r), {r}); })));
    EXPECT_TRUE(all_reads_proved(compute("y", {n}, [&](Expr i) { return sum(x(i - r), {r}, r <= i); })));
    EXPECT_TRUE(all_reads_proved(compute("y", {n}, [&](Expr i) { return x(n - 1 - i); })));
    EXPECT_TRUE(all_reads_proved(pad(x, {2}, {3})));
  }
  const Tensor table = placeholder("table", f32, {256});
  const Tensor picks = placeholder("picks", i32, {5});
  EXPECT_TRUE(all_reads_proved(compute("y", {5}, [&](Expr i) { return table(cast(u8, picks(i))); })));
  EXPECT_TRUE(all_reads_proved(compute("y", {5}, [&](Expr i) { return table(clamp(picks(i), 0, 255)); })));
  EXPECT_FALSE(all_reads_proved(compute("y", {5}, [&](Expr i) { return table(picks(i)); })));
}

TEST(Definition, AReductionInsideAnArmReadsOnlyWhereTheArmIsTaken) {
  const Tensor x = constant("x", Buffer::of(i32, {3}, {1, 2, 4}));
  const Axis r = reduce_axis("r", 2);
  const Tensor y = compute("y", {4}, [&](Expr i) { return select(i < 2, sum(x(i + r), {r}) * 10, -1); });
  EXPECT_EQ(values_of(interpret({y}, {}, {})[0]), (Values{30, 60, -1, -1}));
  EXPECT_EQ(y.producers().at(0).name(), "y.sum");
}

TEST(Definition, InputsMustBeThoseThatTheOutputsRead) {
  const Tensor x = placeholder("x", f32, {2});
  const Tensor y = compute("y", {2}, [&](Expr i) { return x(i); });
  const Buffer data(f32, {2});
  EXPECT_TRUE(refused([&] { interpret({y}, {}, {}); }, {"'x'", "not among the inputs"}));
  EXPECT_TRUE(refused([&] { interpret({y}, {x, x}, {data, data}); }, {"'x'", "twice"}));
  EXPECT_TRUE(refused([&] { interpret({y}, {x, y}, {data, data}); }, {"'y'", "neither a placeholder"}));
  EXPECT_TRUE(refused([&] { interpret({compute("z", {size_var("n")}, [](Expr i) { return i; })}, {}, {}); }, {"'n'"}));
}

TEST(Definition, PastALimitIsRefused) {
  EXPECT_TRUE(refused([] { placeholder("x", f32, Shape(limits::rank + 1, 1)); }, {"limit of 32"}));
  EXPECT_TRUE(refused([] { placeholder("x", f32, {limits::elements, 2}); }, {std::to_string(limits::elements)}));
  EXPECT_TRUE(refused([] { placeholder("x", f32, {INT64_MAX, INT64_MAX}); }, {"limit"}));
  EXPECT_TRUE(refused([] { sum(1, {reduce_axis("a", 1 << 30), reduce_axis("b", 1 << 30)}); }, {"limit"}));
  const auto nest = [] {
    Expr deep = cast(f32, 1);
    for (int i = 0; i <= limits::expression_depth; ++i) deep = deep + 1;
  };
  EXPECT_TRUE(refused(nest, {"limit of 2000"}));
}

TEST(Definition, PrintsReadably) {
  const Tensor x = placeholder("x", f32, {size_var("n"), 8});
  const Axis k = reduce_axis("k", 3);
  const Tensor y = compute("y", {x.shape()[0], 8},
                           [&](Expr i, Expr j) { return sum(x(i, j - k) * (x(i, j) + 0.5), {k}, k <= j); }, {"i", "j"});
  EXPECT_EQ(to_string({y}),
            "placeholder x: float32[n, 8]\n"
            "y[i, j]: float32[n, 8] = sum(x[i, j - k] * (x[i, j] + 0.5f) for k < 3 where k <= j)\n");
  Expr square = x(0, 0);
  for (int i = 0; i < 100; ++i) square = square * square;
  EXPECT_LT(to_string(square).size(), 10'000U);
}

}  // namespace
}  // namespace weft::testing
