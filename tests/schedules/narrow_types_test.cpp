// Integer dot products, and weights that stay narrow.

#include <weft/weft.h>

#include <support/errors.h>
#include <support/run_schedule.h>
#include <support/targets.h>

#include <algorithm>

namespace weft::testing {
namespace {

const std::array<std::string, 3> dot_rules = {"dot_pairs", "dot_u8s8", "dot_s8s8"};

Tensor integer_product(const Tensor& a, const Tensor& b) {
  const Axis k = reduce_axis("k", a.shape()[1]);
  return compute("y", {a.shape()[0], b.shape()[1]},
                 [&](Expr i, Expr j) { return sum(cast(i32, a(i, k)) * cast(i32, b(k, j)), {k}); });
}

Buffer filled(const Tensor& tensor, double value) {
  Buffer buffer(tensor.type(), tensor.extents());
  for (int64_t i = 0; i < buffer.size(); ++i) buffer.set(i, value);
  return buffer;
}

std::vector<Buffer> extremes_of(const std::vector<Tensor>& inputs) {
  std::vector<Buffer> buffers;
  for (const Tensor& input : inputs) buffers.push_back(extremes(input, buffers.size()));
  return buffers;
}

/// The automatic schedules for each kind of instruction, all of which run anywhere.
std::vector<Schedule> schedules_for(const Tensor& y) {
  std::vector<Schedule> schedules;
  for (const char* cpu : {"haswell", "cascadelake", "neoverse-n1"})
    schedules.push_back(auto_schedule({y}, {.target = two_cores_of(cpu)}));
  return schedules;
}

std::string assembly_for(const Tensor& y, const std::string& cpu) {
  const Target target = two_cores_of(cpu);
  return lower(auto_schedule({y}, {.target = target}), {.target = target, .after = "asm"});
}

TEST(Dots, NeverSaturate) {
  const Tensor a = placeholder("a", u8, {9, 66}), b = parameter("b", i8, {66, 20}), y = integer_product(a, b);
  for (const Schedule& schedule : schedules_for(y)) {
    EXPECT_TRUE(contains(schedule.to_cpp(), {"\"dot_"}));
    EXPECT_EQ(run_checked(schedule, {a, b}, {filled(a, 255), filled(b, -128)}), Values(180, -255 * 128 * 66));
    EXPECT_EQ(run_checked(schedule, {a, b}, {filled(a, 255), filled(b, 127)}), Values(180, 255 * 127 * 66));
  }
}

TEST(Dots, WrapAsTheirSumsDo) {
  const Tensor a = placeholder("a", i16, {8, 6}), b = parameter("b", i16, {6, 16}), y = integer_product(a, b);
  // 6 · 2³⁰ is -2³¹, modulo 2³².
  EXPECT_EQ(run_checked(auto_schedule({y}), {a, b}, {filled(a, -32768), filled(b, -32768)}), Values(128, -0x1p31));
}

TEST(Dots, TakeEachPairOfSignsInEachForm) {
  for (const auto& [first, second] : {std::pair(u8, i8), std::pair(i8, u8), std::pair(u8, u8), std::pair(i8, i8)}) {
    const Tensor a = placeholder("a", first, {2, 11}), b = parameter("b", second, {11, 8}), y = integer_product(a, b);
    for (const std::string& rule : dot_rules) {
      Schedule schedule({y});
      Stage dots = schedule[y].rewrite(rule);
      EXPECT_EQ(dots.name(), "y.dots");
      dots.reorder({dots.reduce_axes()[0], dots.axes()[1]}).vectorize(dots.axes()[1]);
      run_checked(Schedule::from_json({y}, schedule.to_json()), {a, b}, extremes_of({a, b}));
    }
  }
}

TEST(Dots, TakeZeroPointsOutOfAPaddedConvolution) {
  const Tensor x = placeholder("x", u8, {1, 6, 5, 7}), w = parameter("w", u8, {16, 6, 3, 3});
  const Tensor x_zero = placeholder("x_zero", u8, {}), w_zero = parameter("w_zero", u8, {16});
  const Tensor y = conv_integer(x, w, x_zero, w_zero, {.pads = {1, 1, 1, 1}});
  for (const Schedule& schedule : schedules_for(y)) {
    EXPECT_TRUE(contains(schedule.to_cpp(), {"\"dot_"}));
    run_checked(schedule, {x, w, x_zero, w_zero}, extremes_of({x, w, x_zero, w_zero}));
  }
}

TEST(Dots, TakeAnyNumberOfTermsAtRunTime) {
  const Expr n = size_var("n");
  const Tensor a = placeholder("a", u8, {16, n}), b = placeholder("b", u8, {n, 16}), y = integer_product(a, b);
  for (const Schedule& schedule : schedules_for(y)) {
    for (const int64_t terms : {0, 1, 7, 70}) {
      run_checked(schedule, {a, b},
                  extremes_of({placeholder("a", u8, {16, terms}), placeholder("b", u8, {terms, 16})}));
    }
  }
}

TEST(Dots, SlideAlongAWindow) {
  const Tensor x = placeholder("x", i8, {140}), taps = parameter("taps", i8, {41});
  const Axis r = reduce_axis("r", 41);
  const Tensor y = compute("y", {100}, [&](Expr i) { return sum(cast(i32, x(i + r)) * cast(i32, taps(r)), {r}); });
  for (const Schedule& schedule : schedules_for(y)) {
    EXPECT_TRUE(contains(schedule.to_cpp(), {"\"dot_"}));
    run_checked(schedule, {x, taps}, extremes_of({x, taps}));
  }
}

TEST(Dots, AreRefusedWhereAProductWrapsOrAFactorIsWide) {
  const Tensor a = placeholder("a", u8, {8}), b = placeholder("b", u8, {8}), c = placeholder("c", i32, {8});
  const Axis k = reduce_axis("k", 8);
  for (const Expr& term : {cast(i32, a(k) * b(k)), cast(i32, a(k)) * c(k), cast(f32, a(k)) * cast(f32, b(k))}) {
    const Tensor y = compute("y", {}, [&] { return sum(term, {k}); });
    for (const std::string& rule : dot_rules)
      EXPECT_TRUE(fails_with<ScheduleError>([&] { Schedule({y})[y].rewrite(rule); }, {"needs a 32-bit sum"}));
  }
}

TEST(Dots, UseEachTargetsInstruction) {
  const Tensor y = integer_product(placeholder("a", u8, {64, 256}), parameter("b", i8, {256, 64}));
  EXPECT_TRUE(contains(assembly_for(y, "cascadelake"), {"vpdpbusd", "zmm"}));
  EXPECT_TRUE(contains(assembly_for(y, "alderlake"), {"{vex}", "vpdpbusd"}));
  EXPECT_TRUE(contains(assembly_for(y, "neoverse-n1"), {"sdot"}));
  for (const char* cpu : {"x86-64", "haswell", "skylake-avx512"}) {
    const std::string code = assembly_for(y, cpu);
    EXPECT_TRUE(contains(code, {"pmaddwd"}));
    EXPECT_FALSE(contains(code, {"pmaddubsw"}));
  }
}

TEST(SplitTerms, GivesEachDigitALoop) {
  const Tensor a = placeholder("a", i32, {8}), s = placeholder("s", i32, {2});
  const Axis r = reduce_axis("r", 8);
  const Tensor y = compute("y", {}, [&] { return sum(a(r) * s(r / 4), {r}); });
  Schedule schedule({y});
  EXPECT_EQ(schedule[y].rewrite("split_terms").reduce_axes().size(), 2);
  EXPECT_EQ(
      run_checked(schedule, {a, s}, {Buffer::of(i32, {8}, {1, 2, 3, 4, 5, 6, 7, 8}), Buffer::of(i32, {2}, {1, 10})}),
      Values{270});
  EXPECT_TRUE(fails_with<ScheduleError>([&] { schedule[y].rewrite("split_terms"); }, {"needs a quotient"}));
}

TEST(PackNibbles, KeepsEachWeightWhateverItsSpelling) {
  const Tensor x = placeholder("x", f32, {8}), w = parameter("w", u8, {4});
  const Axis k = reduce_axis("k", 8);
  const Expr shifted = (w(k / 2) >> cast(u8, k % 2 * 4)) & 15;
  const Expr selected = select(k % 2 == 0, w(k / 2) & 15, w(k / 2) >> 4);
  // The nibbles are 0, 15, 7, 8, 1, 2, 3 and 14.
  const std::vector buffers = {Buffer::of(f32, {8}, {1, 2, 3, 4, 5, 6, 7, 8}),
                               Buffer::of(u8, {4}, {0xf0, 0x87, 0x21, 0xe3})};
  for (const auto& [weight, expected] :
       {std::pair(cast(f32, shifted), 233.0), std::pair(cast(f32, selected) - 8, -55.0),
        std::pair(cast(f32, cast(i32, shifted) - 8), -55.0), std::pair(cast(f32, shifted) - 7.5, -37.0)}) {
    const Tensor y = compute("y", {}, [&] { return sum(x(k) * weight, {k}); });
    Schedule schedule({y});
    EXPECT_EQ(schedule[y].rewrite("pack_nibbles").name(), "w.nibbles");
    EXPECT_EQ(run_checked(schedule, {x, w}, buffers), Values{expected});
  }
  const Tensor bytes = compute("y", {}, [&] { return sum(x(k) * cast(f32, w(k / 2)), {k}); });
  EXPECT_TRUE(fails_with<ScheduleError>([&] { Schedule({bytes})[bytes].rewrite("pack_nibbles"); }, {"4 bits"}));
}

/// A product with weights that are widened by a stage of their own.
struct Widened {
  std::vector<Tensor> inputs;
  Tensor y;

  Widened(int64_t rows, int64_t n, int bits) {
    const Tensor x = placeholder("x", f32, {rows, n}), scale = parameter("scale", f32, {n, n / 32});
    const Tensor w = parameter("w", bits == 16 ? f16 : u8, {n, bits == 4 ? n / 2 : n});
    const Tensor wide = compute("wide", {n, n}, [&](Expr j, Expr k) {
      if (bits == 16) return cast(f32, w(j, k));
      const Expr value = bits == 8 ? w(j, k) : (w(j, k / 2) >> cast(u8, k % 2 * 4)) & 15;
      return (cast(f32, value) - 8) * scale(j, k / 32);
    });
    const Axis k = reduce_axis("k", n);
    y = compute("y", {rows, n}, [&](Expr i, Expr j) { return sum(x(i, k) * wide(j, k), {k}); });
    inputs = {x, w, scale};
  }
};

TEST(NarrowWeights, StayNarrowForAVector) {
  for (const char* cpu : {"haswell", "cascadelake", "neoverse-n1"}) {
    for (const int bits : {16, 8, 4}) {
      const Widened large(1, 4096, bits);
      const Schedule schedule = auto_schedule({large.y}, {.target = two_cores_of(cpu)});
      // The scales take a bit for each weight, and padding less than another.
      EXPECT_LT(compile(schedule, large.inputs).packed_bytes(), 4096 * 4096 / 8 * (bits + 2)) << cpu << " " << bits;
    }
  }
}

TEST(NarrowWeights, GiveTheInterpretersResults) {
  for (const int bits : {16, 8, 4}) {
    const Widened small(3, 96, bits);
    Target target = two_cores_of("haswell");
    target.l1_bytes = target.l2_bytes = target.l3_bytes = 4096;
    const Schedule schedule = auto_schedule({small.y}, {.target = target, .inexact = false});
    EXPECT_TRUE(contains(schedule.to_cpp(), {"compute_inline"}));
    run_checked(schedule, small.inputs);
  }
}

}  // namespace
}  // namespace weft::testing
