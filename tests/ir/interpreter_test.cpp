#include <weft/ir/interpreter.h>
#include <weft/ir/pad.h>
#include <weft/ir/reduction.h>
#include <weft/runtime/error.h>

#include <support/errors.h>
#include <support/values.h>

#include <cmath>

namespace weft::testing {
namespace {

Values interpreted(const Tensor& output, const std::vector<Tensor>& inputs = {},
                   const std::vector<Buffer>& buffers = {}) {
  return values_of(interpret({output}, inputs, buffers)[0]);
}

double value_of(const Expr& expr) {
  return interpreted(compute("y", {}, [&] { return expr; }))[0];
}

TEST(Interpreter, IntegersWrapAndDivideTowardMinusInfinity) {
  EXPECT_EQ(value_of(cast(i8, 127) + 1), -128);
  EXPECT_EQ(value_of(cast(u8, 3) - 5), 254);
  EXPECT_EQ(value_of(cast(i16, 300) * 300), 24464);
  EXPECT_EQ(value_of(Expr(-7) / 2), -4);
  EXPECT_EQ(value_of(Expr(-7) % 2), 1);
  EXPECT_EQ(value_of(Expr(7) / -2), -4);
  EXPECT_EQ(value_of(Expr(7) % -2), -1);
  EXPECT_EQ(value_of(Expr(7) / 0), 0);
  EXPECT_EQ(value_of(Expr(7) % 0), 0);
  EXPECT_EQ(value_of(lowest(i64) / -1), -0x1p63);
  EXPECT_EQ(value_of(highest(u64) / 2 == highest(u64) >> 1), 1);
  EXPECT_EQ(value_of(max(highest(u64), 1) % 10), 5);
  EXPECT_EQ(value_of(abs(cast(i8, -128))), -128);
}

TEST(Interpreter, ShiftsTakeTheirCountModuloTheWidth) {
  EXPECT_EQ(value_of(cast(u8, 3) << 9), 6);
  EXPECT_EQ(value_of(cast(i8, -128) >> 2), -32);
  EXPECT_EQ(value_of(cast(u8, 128) >> 2), 32);
  EXPECT_EQ(value_of(cast(i32, 1) << -1), -0x1p31);
  EXPECT_EQ(value_of(~cast(u8, 5)), 250);
  EXPECT_EQ(value_of(!Expr(true)), 0);
}

TEST(Interpreter, CastsSaturateAndRoundOnce) {
  EXPECT_EQ(value_of(cast(i8, 300.5F)), 127);
  EXPECT_EQ(value_of(cast(i8, -2.9F)), -2);
  EXPECT_EQ(value_of(cast(u8, -2.9F)), 0);
  EXPECT_EQ(value_of(cast(i32, NAN)), 0);
  EXPECT_EQ(value_of(cast(u64, 1e30) == highest(u64)), 1);
  EXPECT_EQ(value_of(cast(boolean, 0.5)), 1);
  EXPECT_EQ(value_of(cast(f16, 2049)), 2048);
  EXPECT_EQ(value_of(cast(bf16, 259.0F)), 260);
  // Just above a tie that double precision would land on.
  EXPECT_EQ(value_of(cast(f32, (int64_t{1} << 60) + (int64_t{1} << 36) + 1)), 0x1p60 + 0x1p37);
  EXPECT_EQ(value_of(reinterpret(i32, 1.0F)), 0x3f800000);
}

TEST(Interpreter, FloatsRoundAfterEachOperation) {
  EXPECT_EQ(value_of(Expr(0x1p24F) + 1 - 0x1p24F), 0);
  EXPECT_EQ(value_of(cast(f32, cast(f16, 5000) * 5000)), INFINITY);
  EXPECT_EQ(value_of(fma(1 + 0x1p-12F, 1 - 0x1p-12F, -1)), -0x1p-24);
  EXPECT_EQ(value_of(round(Expr(2.5F)) + round(Expr(3.5F))), 6);
  EXPECT_TRUE(std::isnan(value_of(max(Expr(NAN), 1))));
  EXPECT_TRUE(std::isnan(value_of(min(1, Expr(NAN)))));
}

TEST(Interpreter, MultipliesMatrices) {
  const Tensor a = placeholder("a", f32, {2, 3});
  const Tensor b = placeholder("b", f32, {3, 2});
  const Axis k = reduce_axis("k", 3);
  const Tensor c = compute("c", {2, 2}, [&](Expr i, Expr j) { return sum(a(i, k) * b(k, j), {k}); });
  const Buffer left = Buffer::of(f32, {2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(interpreted(c, {a, b}, {left, Buffer::of(f32, {3, 2}, {7, 8, 9, 10, 11, 12})}), (Values{58, 64, 139, 154}));
  const Buffer transposed = Buffer::view(left.data(), f32, {3, 2}, {1, 3});
  EXPECT_EQ(interpreted(c, {a, b}, {left, transposed}), (Values{14, 32, 32, 77}));
}

TEST(Interpreter, Pads) {
  const Tensor x = constant("x", Buffer::of(i32, {3}, {1, 2, 3}));
  EXPECT_EQ(interpreted(pad(x, {1}, {2}, 9)), (Values{9, 1, 2, 3, 9, 9}));
  EXPECT_EQ(interpreted(pad(x, {2}, {1}, PadMode::edge)), (Values{1, 1, 1, 2, 3, 3}));
  EXPECT_EQ(interpreted(pad(x, {4}, {3}, PadMode::reflect)), (Values{1, 2, 3, 2, 1, 2, 3, 2, 1, 2}));
  EXPECT_EQ(interpreted(pad(x, {4}, {1}, PadMode::wrap)), (Values{3, 1, 2, 3, 1, 2, 3, 1}));
  EXPECT_EQ(interpreted(pad(constant("one", Buffer::of(i32, {1}, {7})), {1}, {1}, PadMode::reflect)),
            (Values{7, 7, 7}));
}

TEST(Interpreter, Reduces) {
  const Tensor x = constant("x", Buffer::of(f32, {5}, {2, 5, -1, 5, -1}));
  const Axis k = reduce_axis("k", 5);
  EXPECT_EQ(value_of(product(x(k), {k})), 50);
  EXPECT_EQ(value_of(minimum(x(k), {k})), -1);
  EXPECT_EQ(value_of(argmax(x(k), {k}).index), 1);
  EXPECT_EQ(value_of(argmin(x(k), {k}).index), 2);
  EXPECT_EQ(value_of(argmax(select(k >= 3, NAN, x(k)), {k}).index), 3);
  EXPECT_EQ(value_of(argmax(lowest(f32), {k}).index), 0);
  EXPECT_EQ(value_of(argmax(x(k), {k}, k > 4).index), -1);
  EXPECT_EQ(value_of(maximum(x(k), {k}, k > 4)), -INFINITY);
  EXPECT_EQ(interpreted(compute("y", {5}, [&](Expr i) { return sum(x(i - k), {k}, k <= i); })),
            (Values{2, 7, 6, 11, 10}));
}

TEST(Interpreter, TakesSizesAndScalarsFromTheBuffers) {
  const Expr n = size_var("n");
  const Tensor x = placeholder("x", i32, {n});
  const Tensor scale = placeholder("scale", i32, {});
  const Tensor y = compute("y", {n - 1}, [&](Expr i) { return (x(i + 1) - x(i)) * scale(); });
  EXPECT_EQ(interpreted(y, {x, scale}, {Buffer::of(i32, {3}, {1, 4, 9}), Buffer::scalar(10)}), (Values{30, 50}));
}

TEST(Interpreter, ChecksTheReadsThatItMakesAndNoOthers) {
  const Tensor table = constant("table", Buffer::of(f32, {3}, {10, 20, 30}));
  const Tensor picks = placeholder("picks", i32, {2});
  const Buffer data = Buffer::of(i32, {2}, {2, 3});
  const Tensor lazy = compute("lazy", {2}, [&](Expr i) { return select(picks(i) < 3, table(picks(i)), -1); });
  EXPECT_EQ(interpreted(lazy, {picks}, {data}), (Values{30, -1}));
  const Tensor eager = compute("eager", {2}, [&](Expr i) { return table(picks(i)); });
  EXPECT_TRUE(fails_with<CallError>([&] { interpreted(eager, {picks}, {data}); },
                                    {"eager[1] reads table[3], which is out of range: 'table' has shape [3]"}));
}

TEST(Interpreter, CostsWhatTheSharedGraphDoes) {
  Expr power = cast(i32, 3);
  for (int i = 0; i < 100; ++i) power = power * power;
  EXPECT_EQ(value_of(power), 1);  // odd numbers have order 2³⁰ modulo 2³²
}

TEST(Interpreter, FollowsLongChainsOfDeepStages) {
  Tensor last = constant("start", Buffer::of(i32, {2}, {0, 1}));
  for (int stage = 0; stage < 19'999; ++stage) {
    last = compute("link", {2}, [&](Expr i) {
      Expr value = last(i);
      for (int depth = stage % 2000 == 0 ? 1990 : 1; depth > 0; --depth) value = value + 1;
      return value;
    });
  }
  EXPECT_EQ(interpreted(last), (Values{19'989 + 19'900, 19'990 + 19'900}));
}

}  // namespace
}  // namespace weft::testing
