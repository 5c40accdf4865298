// Results that are easily wrong. Expected values are onnxruntime's, or for integers the exact ones.

#include <weft/compiler/kernel.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <numeric>

#include "interop/onnx_fixture.h"

namespace weft::testing {
namespace {

Buffer int64s(const std::vector<int64_t>& values) {
  Buffer buffer(i64, {std::ssize(values)});
  std::ranges::copy(values, buffer.as<int64_t>().begin());
  return buffer;
}

Buffer ramp(const std::vector<int64_t>& shape) {
  Buffer buffer(f32, shape);
  std::iota(buffer.as<float>().begin(), buffer.as<float>().end(), 0);
  return buffer;
}

TEST_F(Onnx, ResizePicksOnnxruntimesPixels) {
  const auto resize = [](const std::string& attributes, const std::string& scale) {
    return fmt::format("(float[N] x) => (float[?] y) <float[1] s = {{{}}}> {{ y = Resize<{}>(x, , s) }}", scale,
                       attributes);
  };
  const std::string floor = R"(coordinate_transformation_mode = "asymmetric", nearest_mode = "floor")";
  EXPECT_TRUE(gives(resize(floor, "0.33333334"), {ramp({12})}, {list(f32, {0, 3, 6, 9})}));
  EXPECT_TRUE(gives(resize(floor, "0.2"), {ramp({20})}, {list(f32, {0, 5, 10, 15})}));
  EXPECT_TRUE(gives(resize(R"(mode = "linear", coordinate_transformation_mode = "align_corners")", "0.5"), {ramp({7})},
                    {list(f32, {0, 3, 6})}));
  EXPECT_TRUE(refuses(parse(resize(floor, "4194305")), {"limit of 4194304"}, {.dimensions = {{"N", 1}}}));
}

TEST_F(Onnx, AntialiasingCopiesAnAxisThatKeepsItsLength) {
  EXPECT_TRUE(gives(R"((float[3, 1] x) => (float[3, 2] y) <float[2] s = {1.25, 2}> {
      y = Resize<mode = "linear", antialias = 1>(x, , s) })",
                    {ramp({3, 1})}, {Buffer::of(f32, {3, 2}, {0, 0, 1, 1, 2, 2})}));
}

TEST_F(Onnx, ResizeFollowsOnnxruntimeInEveryMode) {
  std::ifstream file(WEFT_SOURCE_DIR "/tests/interop/onnx_resize_cases.jsonl");
  int count = 0;
  for (std::string text; std::getline(file, text); ++count) {
    const auto line = nlohmann::json::parse(text);
    const OnnxModel model = load(parse(line.at("graph"), line.at("opset")));
    const Engine engine = count % 8 == 0 ? Engine::automatic : Engine::interpreter;
    const Buffer y = run(model, {ramp(model.inputs[0].extents())}, engine)[0];
    const std::vector<double> expected = line.at("y");
    EXPECT_TRUE(matches(y, Buffer::of(f32, {1, std::ssize(expected)}, expected), 1e-6, 4e-6)) << line.at("graph");
  }
  EXPECT_GT(count, 200);
}

TEST_F(Onnx, ScansAndScattersAgreeWithOnnxruntime) {
  std::ifstream file(WEFT_SOURCE_DIR "/tests/interop/onnx_scan_cases.jsonl");
  int count = 0;
  for (std::string text; std::getline(file, text); ++count) {
    const auto line = nlohmann::json::parse(text);
    const OnnxModel model = load(parse(line.at("graph")));
    std::vector<Buffer> inputs;
    for (const Tensor& input : std::span(model.inputs).first(model.inputs.size() - model.parameters.size())) {
      const Buffer values(f32, input.extents());
      for (int64_t i = 0; i < values.size(); ++i)
        values.set(i, std::sin(static_cast<double>(std::ssize(inputs) + i * i)));
      inputs.push_back(values);
    }
    for (const Engine engine : {Engine::interpreter, Engine::automatic}) {
      const std::vector<Buffer> results = run(model, inputs, engine);
      for (size_t i = 0; const auto& expected : line.at("outputs")) {
        EXPECT_TRUE(matches(results.at(i++), Buffer::of(f32, expected.at("shape"), expected.at("values")), 2e-5, 2e-5))
            << line.at("graph");
      }
    }
  }
  EXPECT_EQ(count, 33);
}

TEST_F(Onnx, ScansAndScattersNameWhatIsWrong) {
  const auto rnn = [](const std::string& attributes, const std::string& w) {
    return parse("(float[3,1,2] x, float[" + w + "] w, float[1,4,4] r) => (float[?,?,?,?] y) { y = RNN<" + attributes +
                 ">(x, w, r) }");
  };
  EXPECT_TRUE(refuses(rnn("hidden_size = 4", "1,4,3"), {"W must have the shape [1, 4, 2]"}));
  EXPECT_TRUE(refuses(rnn(R"(activations = ["Swish"])", "1,4,2"), {"no activation named 'Swish'"}));
  EXPECT_TRUE(
      refuses(parse("(float[3,2] x, int64[4,1] at, float[4,3] u) => (float[?,?] y) { y = ScatterND(x, at, u) }"),
              {"don't fit"}));

  const OnnxModel model =
      load(parse("(float[3] x, int64[1] at, float[1] u) => (float[3] y) { y = ScatterElements(x, at, u) }"));
  EXPECT_TRUE(fails_with<CallError>([&] { run(model, {list(f32, {1, 2, 3}), list(i64, {3}), list(f32, {9})}); },
                                    {"scatters out of range", "is 3"}));
}

TEST_F(Onnx, CumSumOfFloat16RoundsOnce) {
  EXPECT_TRUE(gives("(float16[3] x) => (float16[3] y) <int64 axis = {0}> { y = CumSum(x, axis) }",
                    {list(f16, {2048, 1, 1})}, {list(f16, {2048, 2048, 2050})}));
}

TEST_F(Onnx, RangeCountsInItsOwnType) {
  const auto range = [](const std::string& type, const std::string& attributes = "") {
    return fmt::format("({0} a, {0} b, {0} c) => ({0}[?] y) {{ y = Range{1}(a, b, c) }}", type, attributes);
  };
  EXPECT_TRUE(gives(range("float"), {Buffer::scalar(0.1F), Buffer::scalar(0.6F), Buffer::scalar(0.1F)},
                    {list(f32, {0.1, 0.2, 0.3, 0.4, 0.5})}, 1e-6));
  constexpr int64_t big = int64_t{1} << 60;
  const auto scalar = Buffer::scalar<int64_t>;
  EXPECT_TRUE(gives(range("int64"), {scalar(big), scalar(big + 3), scalar(2)}, {int64s({big, big + 2})}));
  EXPECT_TRUE(gives(range("int64"), {scalar(big + 2), scalar(big), scalar(-1)}, {int64s({big + 2, big + 1})}));
  EXPECT_TRUE(gives(range("int64"), {scalar(0), scalar(2 * big + 1), scalar(big)}, {int64s({0, big, 2 * big})}));
  EXPECT_TRUE(gives(range("int64"), {scalar(3), scalar(1), scalar(1)}, {int64s({})}));
  EXPECT_TRUE(refuses(parse(range("int64")), {"finite range"}, {.inputs = {scalar(0), scalar(1), scalar(0)}}));

  // Past 2,048, float16 can't hold the count itself.
  std::vector<double> steps(3000);
  std::iota(steps.begin(), steps.end(), -2000);
  const auto half = [](double value) { return Buffer::of(f16, {}, {value}); };
  EXPECT_TRUE(gives(range("float16", "<stash_type = 1>"), {half(-2000), half(1000), half(1)}, {list(f16, steps)}));
}

TEST_F(Onnx, IntegerGemmTakesAnyFactors) {
  const auto gemm = [&](const std::string& factors, double expected) {
    return gives("(int32[1, 2] a, int32[1] c) => (int32[1, 1] y) { y = Gemm<transB = 1, " + factors + ">(a, a, c) }",
                 {Buffer::of(i32, {1, 2}, {2, 4}), list(i32, {10})}, {Buffer::of(i32, {1, 1}, {expected})});
  };
  EXPECT_TRUE(gemm("alpha = 0.5, beta = 0.5", 15));
  EXPECT_TRUE(gemm("alpha = 0.125, beta = 0.25", 5));
  EXPECT_TRUE(gemm("alpha = -1.0, beta = 0.25", -17));
  EXPECT_TRUE(gemm("alpha = 2.0, beta = -3.0", 10));
}

TEST_F(Onnx, Int64GemmKeepsTheDigitsOfATermWithAWholeFactor) {
  const auto gemm = [&](const std::string& factors, int64_t a, int64_t c, int64_t expected) {
    return gives("(int64[1] v, int64[1] c) => (int64[1] y) <int64[1] one = {1}> { a = Flatten(v) g = Gemm<" + factors +
                     ">(a, a, c) y = Reshape(g, one) }",
                 {int64s({a}), int64s({c})}, {int64s({expected})});
  };
  EXPECT_TRUE(gemm("beta = 0.5", 1000000007, 10, 1000000014000000054));
  EXPECT_TRUE(gemm("beta = 0.5", 1000000007, -3, 1000000014000000047));
  EXPECT_TRUE(gemm("alpha = -1.0, beta = 0.5", 1000000007, 3, -1000000014000000047));
  EXPECT_TRUE(gemm("alpha = 0.5", 3, -1000000014000000049, -1000000014000000044));
}

TEST_F(Onnx, AHugeOddPowerKeepsItsSign) {
  constexpr int64_t odd = (int64_t{1} << 53) + 1;
  const Buffer exponents = int64s({(1 << 24) + 1, odd, odd + 1, 3, -odd});
  for (const auto& [name, type] : {std::pair("float", f32), {"double", f64}, {"float16", f16}, {"int64", i64}}) {
    EXPECT_TRUE(gives(fmt::format("({0}[5] a, int64[5] b) => ({0}[5] y) {{ y = Pow(a, b) }}", name),
                      {list(type, {-1, -1, -1, -2, 1}), exponents}, {list(type, {-1, -1, 1, -8, 1})}, 1e-6));
  }
}

TEST_F(Onnx, IntegerPowersAreExact) {
  EXPECT_TRUE(gives("(int64[8] a, int64[8] b) => (int64[8] y) { y = Pow(a, b) }",
                    {int64s({1000003, 3, -7, 0, 2, -1, -1, 5}), int64s({3, 39, 21, 0, -1, -3, 101, 0})},
                    {int64s({1000009000027000027, 4052555153018976267, -558545864083284007, 1, 0, -1, -1, 1})}));
  EXPECT_TRUE(gives("(int64[2] a, float[2] b) => (int64[2] y) { y = Pow(a, b) }",
                    {int64s({1000003, 17}), list(f32, {3, 0.5})}, {int64s({1000009000027000027, 4})}));
  EXPECT_TRUE(gives("(int32[1] a) => (int32[1] y) <int32 b = {3}> { y = Pow(a, b) }", {list(i32, {2000})},
                    {list(i32, {8e9 - 0x1p33})}));
}

TEST_F(Onnx, AnIntegerMeanDoesNotOverflow) {
  EXPECT_TRUE(gives("(int32[3] x) => (int32[1] y) { y = ReduceMean(x) }", {list(i32, {-2e9, -2e9, -1})},
                    {list(i32, {-1333333333})}));
  constexpr int64_t big = int64_t{1} << 62;
  const std::string mean = "(int64[3] x) => (int64[1] y) { y = ReduceMean(x) }";
  EXPECT_TRUE(gives(mean, {int64s({big, big, big})}, {int64s({big})}));
  EXPECT_TRUE(gives(mean, {int64s({-big, -big - 1, -big - 4})}, {int64s({-big - 1})}));
  EXPECT_TRUE(gives(mean, {int64s({-2, 1, 0})}, {int64s({0})}));
  EXPECT_TRUE(gives("(uint64[2] x) => (uint64[1] y) { y = ReduceMean(x) }", {list(u64, {0x1p63, 0x3p62})},
                    {list(u64, {0x5p61})}));
}

TEST_F(Onnx, CeluTakesANegativeAlpha) {
  EXPECT_TRUE(gives("(float[5] x) => (float[5] y) { y = Celu<alpha = -1.0>(x) }", {list(f32, {-16, -20, -1e-6, -1, 3})},
                    {list(f32, {-8886110, -4.851652e8, -1e-6, -1.7182817, 3})}, 1e-6));
}

TEST_F(Onnx, SixteenBitModelsWorkInFloat32) {
  const std::string layer_norm = R"( <float two = {2}, float small = {0.00001}> {
      e = CastLike(two, x) epsilon = CastLike(small, x)
      mean = ReduceMean(x) d = Sub(x, mean) squares = Pow(d, e) variance = ReduceMean(squares)
      shifted = Add(variance, epsilon) deviation = Sqrt(shifted) y = Div(d, deviation) })";
  const Buffer x = list(f16, {300, -300, 0, 0});
  const Buffer y = list(f16, {1.4142, -1.4142, 0, 0});
  EXPECT_TRUE(gives("(float16[4] x) => (float16[4] y)" + layer_norm, {x}, {y}));
  EXPECT_TRUE(gives("(float16[4] x) => (float16[4] y, float16[4] squares)" + layer_norm, {x},
                    {y, list(f16, {INFINITY, INFINITY, 0, 0})}));
  EXPECT_TRUE(gives("(bfloat16[1] a, bfloat16[1] b) => (bfloat16[1] y) { s = Add(a, b) y = Sub(s, a) }",
                    {list(bf16, {1024}), list(bf16, {1})}, {list(bf16, {1})}));

  // Through products, windows, maxima and rearrangements.
  EXPECT_TRUE(gives(R"((float16[1, 2, 1] x, float16[1, 2, 1] w) => (float16[1, 1, 1] y, int64[1, 1, 1] at) {
      t = Transpose<perm = [0, 2, 1]>(x) m = MatMul(x, t) c = Conv<pads = [1, 0]>(m, w)
      p = MaxPool<kernel_shape = [3]>(c) y = Sqrt(p) at = ArgMax<axis = 2>(c) })",
                    {Buffer::of(f16, {1, 2, 1}, {300, 400}), Buffer::of(f16, {1, 2, 1}, {0, 4})},
                    {Buffer::of(f16, {1, 1, 1}, {800}), Buffer::of(i64, {1, 1, 1}, {2})}));
  // The last stage is a maximum, with an alternative.
  const OnnxModel pool = load(parse(R"((float16[1, 1, 2, 2] x) => (float16[1, 1, 1, 1] y) {
      s = Mul(x, x) r = Sqrt(s) y = MaxPool<kernel_shape = [2, 2]>(r) })"));
  Schedule separable(pool.outputs);
  separable[pool.outputs[0]].use_alternative("separable");
  EXPECT_TRUE(matches(compile(separable, pool.inputs).run({Buffer::of(f16, {1, 1, 2, 2}, {1, -400, 300, 2})})[0],
                      Buffer::of(f16, {1, 1, 1, 1}, {400})));
}

TEST_F(Onnx, ReadersOfASixteenBitOutputGetItUnrounded) {
  // A reducer.
  EXPECT_TRUE(gives(R"((float16[1, 1, 4] x) => (float16[1, 1, 4] y, bool[1, 1, 4] peak) {
      p = Sigmoid(x) y = MaxPool<kernel_shape = [3], pads = [1, 1]>(p) peak = Equal(p, y) })",
                    {Buffer::of(f16, {1, 1, 4}, {0.3, 0.7, 0.1, 0.9})},
                    {Buffer::of(f16, {1, 1, 4}, {0.66823, 0.66823, 0.71093, 0.71093}),
                     Buffer::of(boolean, {1, 1, 4}, {0, 1, 0, 1})}));
  EXPECT_TRUE(gives("(float16[2] x) => (float16[1] y, float16[1] z) { p = Mul(x, x) y = ReduceMin(p) z = Sqrt(y) }",
                    {list(f16, {400, 300})}, {list(f16, {INFINITY}), list(f16, {300})}));

  // A tuple: both squares round to infinity, but the second is greater.
  const auto image = [](DType type, const std::vector<double>& row) {
    return Buffer::of(type, {1, 1, std::ssize(row)}, row);
  };
  const std::string pool = "{ p = Mul(x, x) y, at = MaxPool<kernel_shape = [2]>(p) z = Sqrt(y) }";
  const std::vector<Buffer> pooled = {image(f16, {INFINITY}), image(i64, {1}), image(f16, {400})};
  for (const char* last : {") ", ", float16[1, 1, 1] z) "}) {
    EXPECT_TRUE(gives("(float16[1, 1, 2] x) => (float16[1, 1, 1] y, int64[1, 1, 1] at" + (last + pool),
                      {image(f16, {300, 400})}, pooled));
  }
}

TEST_F(Onnx, ReadersOfAnAlternativeGetItUnrounded) {
  const OnnxModel model = load(parse(R"((float16[1, 1, 2, 2] x) => (float16[1, 1, 1, 1] y, float16[1, 1, 1, 1] z) {
      p = Mul(x, x) y = MaxPool<kernel_shape = [2, 2]>(p) z = Sqrt(y) })"));
  for (const bool is_separable : {false, true}) {
    Schedule schedule(model.outputs);
    if (is_separable) schedule[model.outputs[0]].use_alternative("separable");
    const auto results = compile(schedule, model.inputs).run({Buffer::of(f16, {1, 1, 2, 2}, {1, -400, 300, 2})});
    EXPECT_TRUE(matches(results[0], Buffer::of(f16, {1, 1, 1, 1}, {INFINITY}))) << is_separable;
    EXPECT_TRUE(matches(results[1], Buffer::of(f16, {1, 1, 1, 1}, {400}))) << is_separable;
  }
}

TEST_F(Onnx, SixteenBitArithmeticAgreesWithTheShapesThatItDecides) {
  // 30 times the float16 nearest to 0.1 is 2.9993, which rounds to 3 in float16.
  const std::string rest = R"( c = Cast<to = 10>(s) p = Mul(c, k) n = Cast<to = 7>(p) y = Slice(x, zero, n) })";
  const std::string results = " => (float[?] y, int64[1] n) <int64[1] zero = {0}, float tenth = {0.1}> {";
  const std::vector<Buffer> expected = {ramp({3}), int64s({3})};
  EXPECT_TRUE(
      gives("(float[30] x)" + results + " k = Cast<to = 10>(tenth) s = Shape(x)" + rest, {ramp({30})}, expected));
  EXPECT_TRUE(gives("(float[30] x, float16[1] k)" + results + " s = Shape(x)" + rest, {ramp({30}), list(f16, {0.1})},
                    expected));
}

TEST_F(Onnx, AModelsOwnCastsRound) {
  const Buffer x = list(f32, {1.0001, 9e4});
  EXPECT_TRUE(gives("(float[2] x) => (float[2] y) { h = Cast<to = 10>(x) y = Cast<to = 1>(h) }", {x},
                    {list(f32, {1, INFINITY})}));
  EXPECT_TRUE(gives("(float16[1] x) => (float[1] y) { s = Mul(x, x) y = Cast<to = 1>(s) }", {list(f16, {300})},
                    {list(f32, {9e4})}));
  // Constants are folded at import, in float32 too.
  EXPECT_TRUE(gives(R"((float16[1] x) => (float16[1] y) <float c = {300.01}> {
      h = Cast<to = 10>(c) s = Mul(h, h) r = Sqrt(s) y = Sub(r, x) })",
                    {list(f16, {299})}, {list(f16, {1})}));
}

TEST_F(Onnx, SixteenBitWeightsStayNarrow) {
  const OnnxModel model = load(parse(R"((float16[2, 3] x, float16[5, 3] w) => (float16[2, 5] y) {
      a = Exp(x) t = Transpose(w) y = MatMul(a, t) })"));
  EXPECT_EQ(model.layers.at(0).outputs[0].type(), f32);
  EXPECT_EQ(model.layers.at(1).outputs[0].type(), f16);
  EXPECT_EQ(model.layers.at(2).outputs, model.outputs);
}

TEST_F(Onnx, NanAndInfinityAreDetected) {
  EXPECT_TRUE(gives(R"((float[4] x) => (bool[4] a, bool[4] b, bool[4] c, bool[4] d) {
      a = IsNaN(x) b = IsInf(x) c = IsInf<detect_negative = 0>(x) d = IsInf<detect_positive = 0>(x) })",
                    {list(f32, {NAN, INFINITY, -INFINITY, 3e38})},
                    {list(boolean, {1, 0, 0, 0}), list(boolean, {0, 1, 1, 0}), list(boolean, {0, 1, 0, 0}),
                     list(boolean, {0, 0, 1, 0})}));
}

TEST_F(Onnx, AFullyMaskedRowOfAttentionIsZero) {
  // The first row weighs 1 and 3 as e to e³, and the second sees only the 3.
  const std::vector<Buffer> inputs = {Buffer::of(f32, {1, 1, 3, 1}, {1, 3, 2}),
                                      Buffer::of(boolean, {3, 3}, {1, 1, 0, 0, 1, 0, 0, 0, 0})};
  const Buffer y = Buffer::of(f32, {1, 1, 3, 1}, {2.7615942, 3, 0});
  const std::string head = "(float[1, 1, 3, 1] x, bool[3, 3] mask) => (float[1, 1, 3, 1] y)";
  EXPECT_TRUE(gives(head + R"(<float zero = {0}> {
      t = Transpose<perm = [0, 1, 3, 2]>(x) scores = MatMul(x, t) hidden = Log(zero) bias = Where(mask, zero, hidden)
      logits = Add(scores, bias) p = Softmax(logits) empty = IsNaN(p) weights = Where(empty, zero, p)
      y = MatMul(weights, x) })",
                    inputs, {y}, 1e-6));
  EXPECT_TRUE(gives(head + "{ y = Attention(x, x, x, mask) }", inputs, {y}, 1e-6));
}

TEST_F(Onnx, AttentionSharesHeadsAndLooksBack) {
  EXPECT_TRUE(gives(R"((float[1, 2, 8] q, float[1, 3, 4] k, float[1, 3, 2] v, float[2, 3] bias) => (float[1, 2, 4] y) {
      y = Attention<q_num_heads = 4, kv_num_heads = 2, is_causal = 1, scale = 0.01, softcap = 2.0>(q, k, v, bias) })",
                    {ramp({1, 2, 8}), ramp({1, 3, 4}), ramp({1, 3, 2}), ramp({2, 3})},
                    {Buffer::of(f32, {1, 2, 4}, {0, 0, 1, 1, 1.6761961, 1.7100505, 2.7000306, 2.710355})}, 1e-6));
}

TEST_F(Onnx, DegenerateFormsRun) {
  const Buffer x = list(f32, {0, 1, 2});
  EXPECT_TRUE(gives(R"((float[3] x) => (float[3] y) <float[1] s = {2}, float[1] m = {3}, float[1] v = {15}> {
      y = BatchNormalization<epsilon = 1.0>(x, s, s, m, v) })",
                    {x}, {list(f32, {0.5, 1, 1.5})}));
  for (const std::string node : {"Unsqueeze(x, none)", "Pad(x, none, , none)", "Slice(x, none, none, none)"}) {
    EXPECT_TRUE(gives("(float[3] x, int64[0] none) => (float[3] y) { y = " + node + " }", {x, int64s({})}, {x}));
  }
  EXPECT_TRUE(refuses(parse("(float[3] x) => (float[3] y) { y = Unsqueeze(x) }"), {"axes are missing"}));
}

}  // namespace
}  // namespace weft::testing
