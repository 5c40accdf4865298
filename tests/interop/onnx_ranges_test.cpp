// Dimensions that stay symbolic. The oracle is the import at one size, which the published cases check.

#include <weft/weft.h>

#include <fmt/format.h>

#include "interop/onnx_fixture.h"

namespace weft::testing {
namespace {

using Ranges = std::map<std::string, SizeHints>;
using Sizes = std::map<std::string, int64_t>;

class OnnxRanges : public Onnx {
 protected:
  /// One kernel, and the interpreter, give at each of the `calls` what an import for its sizes gives.
  void serves(const std::string& graph, const Ranges& ranges, const std::vector<Sizes>& calls) const {
    const onnx::ModelProto file = parse(graph, 23);
    const OnnxModel model = load(file, {.ranges = ranges});
    const Kernel kernel =
        compile(auto_schedule(model.outputs, {.inexact = false}), model.inputs).bind(model.parameters);
    for (const Sizes& sizes : calls) {
      SCOPED_TRACE(::testing::PrintToString(sizes));
      const OnnxModel fixed = load(file, {.dimensions = sizes});
      std::vector<Buffer> inputs;
      while (inputs.size() + fixed.parameters.size() < fixed.inputs.size())
        inputs.push_back(random_buffer(fixed.inputs[inputs.size()], inputs.size() + 1));
      const std::vector<Buffer> expected = run(fixed, inputs, Engine::interpreter);
      for (const std::vector<Buffer>& results : {run(model, inputs, Engine::interpreter), kernel.run(inputs)}) {
        for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(matches(results[i], expected[i], 1e-5, 1e-5)) << i;
      }
    }
  }

  /// For every `n` of the range.
  void serves(const std::string& graph, int64_t least = 1, int64_t most = 9) const {
    std::vector<Sizes> calls;
    for (int64_t n = least; n <= most; ++n) calls.push_back({{"n", n}});
    serves(graph, {{"n", {.least = least, .most = most}}}, calls);
  }

  ::testing::AssertionResult refuses_range(const std::string& graph, std::string_view node,
                                           std::string_view cause) const {
    return refuses(parse(graph), {node, cause, "dimension 'n' is from 1 to 9", "give one value"},
                   {.ranges = {{"n", {.least = 1, .most = 9}}}});
  }
};

TEST_F(OnnxRanges, ACallOutsideIsAnErrorThatNamesTheRange) {
  const onnx::ModelProto file = parse("(float[length] x) => (float[length] y) { y = Neg(x) }");
  const Ranges ranges = {{"length", {.least = 2, .most = 4}}};
  const OnnxModel model = load(file, {.ranges = ranges});
  EXPECT_TRUE(matches(run(model, {list(f32, {1, 2, 3})})[0], list(f32, {-1, -2, -3})));
  for (const int64_t length : {1, 5}) {
    const Buffer x(f32, {length});
    EXPECT_TRUE(fails_with<CallError>([&] { run(model, {x}); }, {"'length' is from 2 to 4"}));
    EXPECT_TRUE(refuses(file, {"dimension 'length' is from 2 to 4", "input 'x'"}, {.inputs = {x}, .ranges = ranges}));
  }
}

TEST_F(OnnxRanges, OptionsThatMakeNoSenseAreRefused) {
  const onnx::ModelProto file = parse("(float[n] x, float[n] z) => (float[n] y) { y = Add(x, z) }");
  const Ranges good = {{"n", {.least = 1, .most = 4}}};
  EXPECT_TRUE(refuses(file, {"no symbolic dimension 'm'"}, {.ranges = {{"m", {.most = 4}}}}));
  EXPECT_TRUE(refuses(file, {"'n'", "upper end"}, {.ranges = {{"n", {.least = 1}}}}));
  EXPECT_TRUE(refuses(file, {"'n'", ".least = 5"}, {.ranges = {{"n", {.least = 5, .most = 4}}}}));
  EXPECT_TRUE(refuses(file, {"'n'", "both a value and a range"}, {.dimensions = {{"n", 2}}, .ranges = good}));
  EXPECT_TRUE(refuses(file, {"'n' is 2, but 3"}, {.inputs = {Buffer(f32, {2}), Buffer(f32, {3})}, .ranges = good}));
}

TEST_F(OnnxRanges, TheRangeDecidesWhatItCan) {
  const std::string graph = R"((float[n] x) => (float[?] y) <float[4] table = {10, 20, 30, 40}, int64[1] zero = {0}> {
      n = Shape(x) first = Slice(table, zero, n) y = Add(x, first) })";
  const OnnxModel model = load(parse(graph), {.ranges = {{"n", {.least = 1, .most = 4}}}});
  EXPECT_TRUE(model.outputs[0].shape()[0].same_as(model.inputs[0].shape()[0]));
  EXPECT_FALSE(contains(lower(Schedule(model.outputs)), {"out of range"}));
  EXPECT_TRUE(matches(run(model, {list(f32, {1, 2, 3})})[0], list(f32, {11, 22, 33})));
  EXPECT_TRUE(refuses_range(graph, "node 2 (Add)", "don't broadcast"));
}

TEST_F(OnnxRanges, SlicesClampAsAtEachSize) {
  for (const std::string arguments :
       {"{2}, int64[1] b = {9223372036854775807}, int64[1] step = {1}", "{-3}, int64[1] b = {6}, int64[1] step = {2}",
        "{-1}, int64[1] b = {-9223372036854775807}, int64[1] step = {-1}",
        "{5}, int64[1] b = {-7}, int64[1] step = {-3}"}) {
    SCOPED_TRACE(arguments);
    serves("(float[n, 2] x) => (float[?, 2] y) <int64[1] axis = {0}, int64[1] a = " + arguments +
               "> { y = Slice(x, a, b, axis, step) }",
           0);
  }
}

TEST_F(OnnxRanges, ShapeArithmeticCarriesExpressions) {
  serves(R"((float[n, 6] x) => (float[?, ?] halves, float[?, ?] tiled, float[?, ?] padded, int64[?] steps, int64 size)
      <int64[1] two = {2}, int64[1] one = {1}, int64[1] zero = {0}, int64[1] five = {5}, int64 down = {-2}, int64 end = {0}> {
      n = Shape<end = 1>(x) half = Div(n, two) rest = Sub(n, half) parts = Concat<axis = 0>(half, rest)
      front, back = Split(x, parts) halves = Concat<axis = 0>(back, front)
      few = Min(n, five) repeats = Concat<axis = 0>(two, few) tiled = Tile(x, repeats)
      missing = Sub(five, few) pads = Concat<axis = 0>(half, zero, missing, one) padded = Pad(x, pads)
      start = Squeeze(n) steps = Range(start, end, down) size = Size(x) })");
}

TEST_F(OnnxRanges, MasksAreBuiltAsExportersBuildThem) {
  serves(R"((float[n] x) => (float[?, ?] y) <int64[1] keep = {-1}, int64[2] keeps = {-1, -1}, int64[2] ones = {1, 1}> {
      n = Shape(x) wanted = Concat<axis = 0>(n, keep) kept = Equal(wanted, keeps) shape = Where(kept, ones, wanted)
      rows = Expand(x, shape) square = Shape(rows) full = ConstantOfShape<value = float[1] {3}>(square)
      mask = Trilu(full) y = Add(rows, mask) })");
}

TEST_F(OnnxRanges, SizesMayPassThroughOtherTypesAndReductions) {
  serves(R"((float[n, 3] x) => (float[?, 3] most, float[?] flat, float[?] positions, float[n, 3] scaled)
      <float[1] share = {0.75}, int64[1] zero = {0}, float start = {0}, float delta = {1}> {
      n = Shape<end = 1>(x) real = Cast<to = 1>(n) part = Mul(real, share) whole = Floor(part) end = Cast<to = 7>(whole)
      most = Slice(x, zero, end)
      shape = Shape(x) narrow = Cast<to = 6>(shape) count = ReduceProd(narrow) wide = Cast<to = 7>(count)
      flat = Reshape(x, wide)
      limit = Squeeze(real) positions = Range(start, limit, delta)
      root = Sqrt(real) scaled = Div(x, root) })");
}

TEST_F(OnnxRanges, AnExpressionOfASizeMayPassThroughFloats) {
  serves(R"((float[n] x) => (float[?] y, float[?] z) <float[1] share = {0.75}, int64[2] pads = {1, 2}> {
      padded = Pad(x, pads) y = Resize(padded, , share)
      n = Shape(padded) real = Cast<to = 1>(n) part = Mul(real, share) whole = Cast<to = 7>(part) z = ConstantOfShape(whole) })");
}

TEST_F(OnnxRanges, AFixedAxisOfARangedShapeIsAConstant) {
  const OnnxModel model = load(parse(R"((float[n, 16] x) => (float[n, 16] y) <int64 last = {-1}> {
      shape = Shape(x) width = Gather(shape, last) real = Cast<to = 1>(width) root = Sqrt(real) y = Div(x, root) })"),
                               {.ranges = {{"n", {.most = 9}}}});
  EXPECT_FALSE(contains(to_string(model.outputs), {"sqrt"}));
  ASSERT_EQ(model.layers.size(), 1);
  EXPECT_EQ(model.layers[0].op, "Div");
}

TEST_F(OnnxRanges, BatchAndLengthMergeAndPartAgain) {
  const std::string graph = R"((float[b, n, 4] x, float[4, 4] w) => (float[?, ?, ?, ?] y)
      <int64[2] rows = {-1, 4}, int64[2] heads = {-1, 2}, int64[3] flat = {0, 0, -1}> {
      matrix = Reshape(x, rows) product = Gemm(matrix, w)
      both = Shape<end = 2>(x) shape = Concat<axis = 0>(both, heads) parted = Reshape(product, shape)
      q = Transpose<perm = [0, 2, 1, 3]>(parted) k = Transpose<perm = [0, 2, 3, 1]>(parted)
      scores = MatMul(q, k) shares = Softmax(scores) y = MatMul(shares, q) })";
  const Ranges ranges = {{"b", {.least = 1, .most = 4}}, {"n", {.least = 1, .most = 40}}};
  serves(graph, ranges, {{{"b", 1}, {"n", 1}}, {{"b", 3}, {"n", 7}}, {{"b", 4}, {"n", 40}}});
  EXPECT_FALSE(contains(lower(Schedule(load(parse(graph), {.ranges = ranges}).outputs)), {"out of range"}));
}

TEST_F(OnnxRanges, AnImageMayVaryInBatchHeightAndWidth) {
  serves(R"((float[b, 2, h, w] x, float[3, 2, 3, 3] weights) => (float[?, ?] all, float[?, ?, ?, ?] means) {
      c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, weights) p = MaxPool<kernel_shape = [2, 2], ceil_mode = 1>(c)
      all = Flatten(p) means = GlobalAveragePool(p) })",
         {{"b", {.least = 1, .most = 3}}, {"h", {.least = 4, .most = 32}}, {"w", {.least = 4, .most = 32}}},
         {{{"b", 1}, {"h", 4}, {"w", 4}}, {{"b", 3}, {"h", 9}, {"w", 32}}});
}

TEST_F(OnnxRanges, ResizeTakesARangedBatchInEveryMode) {
  serves(R"((float[n, 1, 2, 3] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z)
      <float[4] scales = {1, 1, 2, 1.5}, int64[3] rest = {1, 3, 2}> {
      y = Resize<mode = "cubic">(x, , scales)
      n = Shape<end = 1>(x) sizes = Concat<axis = 0>(n, rest) z = Resize<mode = "linear", antialias = 1>(x, , , sizes) })",
         1, 3);
}

TEST_F(OnnxRanges, ResizePicksThePixelsThatItPicksAtEachSize) {
  const std::vector<std::string> kinds = {R"(mode = "linear")", R"(nearest_mode = "floor")", R"(nearest_mode = "ceil")",
                                          R"(mode = "nearest")", R"(nearest_mode = "round_prefer_ceil")"};
  for (const std::string coordinates : {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn"}) {
    for (const std::string& kind : kinds) {
      const std::string op = fmt::format(R"(Resize<{}, coordinate_transformation_mode = "{}">)", kind, coordinates);
      SCOPED_TRACE(op);
      serves(fmt::format(R"((float[n] x) => (float[?] a, float[?] b, float[?] c, float[?] d, float[?] e)
          <float[1] three = {{3}}, float[1] more = {{1.25}}, float[1] less = {{0.4}}, int64[1] five = {{5}}> {{
          a = {0}(x, , three) b = {0}(x, , more) c = {0}(x, , less) d = {0}(x, , , five)
          n = Shape(x) twice = Add(n, n) e = {0}(x, , , twice) }})",
                         op));
    }
  }
  EXPECT_TRUE(refuses_range(R"((float[n] x) => (float[?] y) <float[1] s = {2}> { y = Resize<mode = "cubic">(x, , s) })",
                            "(Resize)", "of a ranged axis is not supported"));
}

TEST_F(OnnxRanges, ADimensionThatIsNamedAsASumIsThatSum) {
  onnx::ModelProto file = parse(R"((float[past] a, float[n] b, float[total] mask) => (float[?] y) {
      joined = Concat<axis = 0>(a, b, b) y = Mul(joined, mask) })");
  auto* shape = file.mutable_graph()->mutable_input(2)->mutable_type()->mutable_tensor_type()->mutable_shape();
  shape->mutable_dim(0)->set_dim_param("past + 2*n");
  const std::vector<Buffer> inputs = {list(f32, {5}), list(f32, {7}), list(f32, {1, 0, 2})};
  const Ranges ranges = {{"past", {.most = 9}}};
  for (const OnnxOptions& options : std::vector<OnnxOptions>{{.dimensions = {{"past", 1}, {"n", 1}}},
                                                             {.dimensions = {{"n", 1}}, .ranges = ranges},
                                                             {.inputs = inputs, .ranges = ranges}}) {
    EXPECT_TRUE(matches(run(load(file, options), inputs)[0], list(f32, {5, 0, 14})));
  }
  const OnnxModel model = load(file, {.inputs = inputs, .ranges = ranges});
  EXPECT_TRUE(matches(run(model, {list(f32, {}), inputs[1], list(f32, {1, 2})})[0], list(f32, {7, 14})));
  EXPECT_TRUE(fails_with<CallError>([&] { run(model, {list(f32, {}), inputs[1], inputs[2]}); }, {"'mask'"}));

  shape->mutable_dim(0)->set_dim_param("past + 1");
  EXPECT_TRUE(matches(run(load(file, {.inputs = inputs}), inputs)[0], list(f32, {5, 0, 14})));
}

TEST_F(OnnxRanges, ACacheOfKeysGrowsByAnyNumberOfTokens) {
  serves(
      R"((float[1, 2, n, 2] q, float[1, 1, n, 2] k, float[1, 1, past, 2] cache, float[1, n, 4] tokens, float[1, n, 2] keys)
      => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] sum, float[?, ?, ?] z) <int64 axis = {2}, int32 one = {1}> {
      y, present = Attention<is_causal = 1>(q, k, k, , cache, cache)
      shape = Shape(present) length = Gather(shape, axis) total = Cast<to = 6>(length) last = Sub(total, one)
      z, written = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(tokens, keys, keys, cache, cache, last, total)
      sum = Add(present, written) })",
      {{"n", {.least = 1, .most = 8}}, {"past", {.most = 20}}},
      {{{"n", 5}, {"past", 0}}, {{"n", 1}, {"past", 20}}, {{"n", 3}, {"past", 2}}});
}

TEST_F(OnnxRanges, TopKPicksNoMoreThanThereAre) {
  const std::string head = "(float[n] x) => (float[?] y, int64[?] at) <int64[1] three = {3}> ";
  serves(head + "{ n = Shape(x) k = Min(n, three) y, at = TopK(x, k) }");
  EXPECT_TRUE(refuses_range(head + "{ y, at = TopK(x, three) }", "(TopK)", "k 3 is out of range"));
}

TEST_F(OnnxRanges, IfNeedsAConditionThatTheRangeDecides) {
  const std::string graph = R"((float[n] x) => (float[n] y) <int64[1] one = {1}> { n = Shape(x) c = Equal(n, one)
      y = If<then_branch = g() => (float[n] r) { r = Neg(x) }, else_branch = g() => (float[n] r) { r = Exp(x) }>(c) })";
  serves(graph, 2, 4);
  EXPECT_TRUE(refuses_range(graph, "(If)", "must be a constant"));
}

TEST_F(OnnxRanges, ARecurrentLayerTakesAnyNumberOfSteps) {
  serves(R"((float[n, 2, 3] x, float[2, 4, 3] w, float[2, 4, 4] r) => (float[?, ?, ?, ?] y, float[?, ?, ?] h) {
      y, h = RNN<direction = "bidirectional">(x, w, r) })",
         0, 3);
}

TEST_F(OnnxRanges, WhatCannotStaySymbolicIsRefused) {
  EXPECT_TRUE(refuses_range("(float[n] x) => (float[?, 2] y) <int64[2] s = {-1, 2}> { y = Reshape(x, s) }", "(Reshape)",
                            "[n] cannot become [-1, 2]"));
  EXPECT_TRUE(refuses_range("(float[n, 1] x) => (float[?] y) { y = Squeeze(x) }", "(Squeeze)", "rank would vary"));
  EXPECT_TRUE(refuses_range("(float[n] x) => (float[?, ?] y) { n = Shape(x) y = Unsqueeze(x, n) }", "(Unsqueeze)",
                            "must be a constant, not n"));
  EXPECT_TRUE(refuses_range("(int64[n] x) => (float[?] y) { y = ConstantOfShape(x) }", "(ConstantOfShape)", "not n"));
  EXPECT_TRUE(refuses_range(R"((float[n] x) => (float[?] y) {
      n = Shape(x) real = Cast<to = 1>(n) area = Mul(real, real) side = Cast<to = 7>(area) y = ConstantOfShape(side) })",
                            "(ConstantOfShape)", "not a whole expression"));
}

TEST_F(OnnxRanges, TheElementsOfARangedInputDecideNoShape) {
  EXPECT_TRUE(refuses(parse("(int64[n] x) => (float[?] y) { top = ReduceMax(x) y = ConstantOfShape(top) }"),
                      {"(ConstantOfShape)", "needed before compiling"},
                      {.inputs = {list(i64, {2, 3})}, .ranges = {{"n", {.least = 1, .most = 9}}}}));
}

TEST_F(OnnxRanges, ArithmeticIsCountedAtTheGivenOrTypicalOrGreatestSize) {
  const onnx::ModelProto file = parse("(float[n, 3] a, float[3, n] b) => (float[n, n] y) { y = MatMul(a, b) }");
  const auto flops = [&](const OnnxOptions& options) { return load(file, options).layers.at(0).flops; };
  EXPECT_EQ(flops({.ranges = {{"n", {.most = 10}}}}), 2 * 10 * 10 * 3);
  EXPECT_EQ(flops({.ranges = {{"n", {.typical = 4, .most = 10}}}}), 2 * 4 * 4 * 3);
  EXPECT_DOUBLE_EQ(flops({.inputs = {Buffer(f32, {5, 3})}, .ranges = {{"n", {.most = 10}}}}), 2 * 5 * 5 * 3);
}

}  // namespace
}  // namespace weft::testing
