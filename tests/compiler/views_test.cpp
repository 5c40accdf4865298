// Kernels on strided buffers.

#include <weft/compiler/passes.h>
#include <weft/compiler/pitched_calls.h>
#include <weft/runtime/dlpack.h>
#include <weft/weft.h>

#include <support/errors.h>
#include <support/guarded_view.h>
#include <support/run_schedule.h>

#include <thread>

namespace weft::testing {
namespace {

using Strides = std::vector<int64_t>;

/// Dense, with pitches that end at unmapped pages, upside down, mirrored, and transposed.
std::vector<Strides> layouts_of(const Buffer& buffer) {
  const Strides paged = strides_by_pages(buffer, buffer.rank() - 1);
  std::vector<Strides> layouts = {buffer.strides(), strides_by_pages(buffer, 1), paged, paged, paged, paged};
  layouts[3][buffer.rank() - 2] *= -1;
  layouts[4].back() = -1;
  for (int64_t axis = 0, stride = 1; axis < buffer.rank(); stride *= buffer.shape()[axis++]) layouts[5][axis] = stride;
  return layouts;
}

/// Runs with the first input and the output in every pair of layouts, and compares with the interpreter.
void check_layouts(const Schedule& schedule, const std::vector<Tensor>& inputs, std::vector<Buffer> buffers = {}) {
  for (size_t i = buffers.size(); i < inputs.size(); ++i) buffers.push_back(small_integers(inputs[i], i + 1));
  const Buffer data = buffers[0], expected = interpret(schedule.outputs(), inputs, buffers)[0];
  for (const Target& target : test_targets()) {
    const Kernel kernel = compile(schedule, inputs, {.target = target});
    int turn = 0;
    for (const Strides& of_input : layouts_of(data)) {
      for (const Strides& of_output : layouts_of(expected)) {
        const Side side = turn++ % 5 < 3 ? Side::end : Side::start;
        buffers[0] = guarded_view(data, of_input, side);
        const Buffer result = guarded_view(poisoned(expected.type(), expected.shape()), of_output, side);
        kernel.run(buffers, {result});
        ASSERT_EQ(values_of(result), values_of(expected)) << "turn " << turn << " on " << target.cpu;
        ASSERT_TRUE(gaps_intact(result)) << "turn " << turn << " on " << target.cpu;
      }
    }
  }
}

/// How many run-time strides each argument gets, if all but the last axis want one.
std::vector<int> pitched_axes_in(const Schedule& schedule, Fewer fewer = Fewer::refuse) {
  std::vector<Timing> timings;
  const Program program = lower_program(schedule, Target::host(), timings);
  std::vector<int> wanted, axes;
  for (const Slot& slot : program.slots) {
    const bool is_argument = slot.storage->scope == Storage::Scope::argument;
    wanted.push_back(is_argument ? static_cast<int>(schedule.graph()[slot.storage->stage].shape.size()) - 1 : 0);
  }
  const PitchedCalls calls = lower_pitched(schedule.graph(), program, wanted, fewer, Target::host());
  for (size_t slot = 0; slot < wanted.size(); ++slot) {
    if (wanted[slot] > 0) axes.push_back(calls.pitches[slot].axes);
  }
  return axes;
}

Tensor blur_of(const Tensor& x) {
  const Tensor padded = pad(x, {1, 1}, {1, 1});
  return compute("y", x.shape(), [&](Expr i, Expr j) {
    return padded(i, j + 1) + padded(i + 1, j) + padded(i + 1, j + 2) + padded(i + 2, j + 1);
  });
}

Schedule fused(const Tensor& y, int64_t lanes) {
  Schedule schedule({y});
  Axis all = schedule[y].axes()[0];
  for (int axis = 1; axis < y.rank(); ++axis) all = schedule[y].fuse(all, schedule[y].axes()[axis]);
  schedule[y].vectorize(schedule[y].split(all, lanes)[1]);
  return schedule;
}

TEST(Views, StencilsUseRowsWhereTheyLie) {
  for (const DType type : {u8, f32}) {
    const Tensor x = placeholder("x", type, {13, 75});
    const Schedule schedule = auto_schedule({blur_of(x)});
    EXPECT_EQ(pitched_axes_in(schedule), (std::vector{1, 1}));
    check_layouts(schedule, {x});
  }
  const Tensor x = placeholder("x", f32, {size_var("height"), size_var("width")});
  check_layouts(auto_schedule({blur_of(x)}), {x}, {Buffer::of(f32, {9, 37}, values_of(random_buffer(i8, {9, 37}, 1)))});
}

TEST(Views, ClampedReadsStayWholeVectors) {
  const Tensor x = placeholder("x", f32, {5, 70});
  const Tensor y =
      compute("y", x.shape(), [&](Expr i, Expr j) { return x(max(i - 1, 0), max(j - 1, 0)) + x(i, min(j + 1, 69)); });
  const Schedule schedule = auto_schedule({y});
  std::vector<Timing> timings;
  const Program program = lower_program(schedule, Target::host(), timings);
  const PitchedCalls calls = lower_pitched(schedule.graph(), program, {1, 1}, Fewer::refuse, Target::host());
  ASSERT_EQ(calls.program.functions.size(), 1);
  for_each_expr(calls.program.functions[0].body, [](const Expr& expr) {
    for (const Expr& load : collect<Load>(expr)) EXPECT_EQ(load->args[0]->lanes, 1) << "a gather: " << load;
  });
  check_layouts(schedule, {x});
}

TEST(Views, ConvolutionsTakeEveryLayout) {
  const Tensor x = placeholder("x", f32, {2, 3, 7, 19}), w = parameter("w", f32, {18, 3, 3, 3});
  check_layouts(auto_schedule({conv(x, w, {.strides = {1, 2}, .pads = {1, 1, 1, 1}})}, {.inexact = false}), {x, w});
  const Tensor pointwise = parameter("w", f32, {5, 3, 1, 1});
  check_layouts(auto_schedule({conv(x, pointwise)}), {x, pointwise});
}

TEST(Views, VectorsOfAFusedLoopMayLieInTwoRows) {
  const auto doubled = [](const Tensor& x) {
    return fused(compute("y", x.shape(), [&](Expr c, Expr i, Expr j) { return 2 * x(c, i, j); }), 8);
  };
  const Tensor x = placeholder("x", i16, {2, 3, 11}), any = placeholder("x", i16, {2, 3, size_var("width")});
  EXPECT_EQ(pitched_axes_in(doubled(x)), (std::vector{2, 2}));
  check_layouts(doubled(x), {x});
  for (const int64_t width : {3, 8, 21}) check_layouts(doubled(any), {any}, {random_buffer(i16, {2, 3, width}, 1)});

  const Tensor narrow = placeholder("x", i16, {2, 5, 3});
  EXPECT_EQ(pitched_axes_in(doubled(narrow)), (std::vector{0, 0}));
  EXPECT_EQ(pitched_axes_in(doubled(narrow), Fewer::accept), (std::vector{1, 1}));
}

TEST(Views, ScansAndScattersReadTheirOwnStridedElements) {
  const Tensor x = placeholder("x", i32, {5, 3, 19});
  const Tensor totals = scan("totals", i32, x.shape(), 0, [&](const Tensor& own, Expr t, Expr i, Expr j) {
    return select(t > 0, own(t - 1, i, j), 0) + x(t, i, j);
  });
  check_layouts(auto_schedule({totals}), {x});
  const Axis t = reduce_axis("t", 5), j = reduce_axis("j", 19);
  check_layouts(auto_schedule({scatter("bins", {4, 19}, {x(t, 0, 0) & 3, j}, sum(x(t, 1, j), {t, j}))}), {x});
}

TEST(Views, AnInputThatVectorsWouldGatherIsCopied) {
  const Tensor x = placeholder("x", f32, {20, 17});
  const Tensor y = compute("y", {17, 20}, [&](Expr i, Expr j) { return x(j, i); });
  Schedule schedule({y});
  schedule[y].vectorize(schedule[y].split(schedule[y].axes()[1], 8)[1]);
  EXPECT_EQ(pitched_axes_in(schedule), (std::vector{0, 1}));
  check_layouts(schedule, {x});
}

TEST(Views, ARepeatedRowIsNotCopied) {
  // A copy would take 64 TiB.
  constexpr int64_t rows = int64_t{1} << 40;
  const Tensor x = placeholder("x", f32, {rows, 16});
  const Tensor y = compute("y", {2, 16}, [&](Expr i, Expr j) { return x(i * (rows - 1), j) + 1; });
  const Buffer row = Buffer::of(f32, {16}, Values(16, 4));
  EXPECT_EQ(values_of(compile(auto_schedule({y}), {x}).run({Buffer::view(row.data(), f32, {rows, 16}, {0, 1})})[0]),
            Values(32, 5));
}

TEST(Views, AStrideMayBeLongerThan32Bits) {
  const Tensor x = placeholder("x", u8, {2, 40}), y = blur_of(x);
  const Buffer data = small_integers(x, 1), far = guarded_view(data, {int64_t{5} << 30, 1}, Side::end);
  EXPECT_EQ(values_of(compile(auto_schedule({y}), {x}).run({far})[0]), values_of(interpret({y}, {x}, {data})[0]));
}

TEST(Views, ServeParametersDLPackAndVerify) {
  const Tensor x = placeholder("x", f32, {9, 21}), w = parameter("w", f32, {21, 18});
  const Kernel kernel = compile(auto_schedule({matmul(x, w)}), {x, w});
  const Buffer weights = guarded_view(random_buffer(w, 1), {1, 22}, Side::end);
  for (const Strides& strides : {Strides{30, 1}, {-30, 1}, {0, 1}, {1, 0}, {1, 1}, {2, 18}}) {
    const Buffer input = from_dlpack(to_dlpack(guarded_view(random_buffer(x, 2), strides, Side::end)));
    EXPECT_TRUE(verify(kernel, {input, weights}).ok);
    EXPECT_TRUE(verify(kernel.bind({weights}), {input}).ok);
  }
}

TEST(Views, ManyThreadsMayBringMorePatternsThanAKernelKeeps) {
  std::vector<Tensor> inputs;
  for (int i = 0; i < 5; ++i) inputs.push_back(placeholder("x", i32, {3, 5}));
  const Tensor y = compute("y", {3, 5}, [&](Expr i, Expr j) {
    Expr total = cast(i32, 0);
    for (const Tensor& input : inputs) total = 9 * total + input(i, j);
    return total;
  });
  const Kernel kernel = compile(Schedule({y}), inputs);
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([&] {
      for (int pattern = 0; pattern < 32; ++pattern) {
        std::vector<Buffer> buffers;
        for (int i = 0; i < 5; ++i)
          buffers.push_back(
              guarded_view(small_integers(inputs[i], i), {5 + (pattern >> i & 1) * (i + 1), 1}, Side::end));
        EXPECT_EQ(values_of(kernel.run(buffers)[0]), values_of(interpret({y}, inputs, buffers)[0]));
      }
    });
  }
}

TEST(Views, AnOutputsElementsMustBeDistinct) {
  const Tensor y = compute("y", {3, 2}, [](Expr i, Expr j) { return cast(i32, 1 + 2 * i + j); });
  const Kernel kernel = compile(Schedule({y}), {});
  const Buffer memory(i32, {8});
  const auto run = [&](const Strides& strides) { kernel.run({}, {Buffer::view(memory.data(), i32, {3, 2}, strides)}); };
  EXPECT_TRUE(fails_with<CallError>([&] { run({0, 1}); }, {"'y'", "strides [0, 1]", "the same element"}));
  EXPECT_TRUE(fails_with<CallError>([&] { run({1, 2}); }, {"'y'", "strides [1, 2]", "the same element"}));
  run({2, 3});
  EXPECT_EQ(values_of(memory), (Values{1, 0, 3, 2, 5, 4, 0, 6}));
}

}  // namespace
}  // namespace weft::testing
