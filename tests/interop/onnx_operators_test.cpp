// Operators against recorded results, and what those can't show: narrow types, functions, branches and refusals.

#include <weft/ir/definition.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <sstream>

#include "interop/onnx_fixture.h"

namespace weft::testing {
namespace {

Buffer buffer_for(const onnx::ValueInfoProto& value) {
  // By their numbers in TensorProto.DataType, from 1 on. 8 is the string.
  constexpr std::array types = {f32, u8, i8, u16, i16, i32, i64, u8, boolean, f16, f64};
  std::vector<int64_t> shape;
  for (const auto& extent : value.type().tensor_type().shape().dim()) shape.push_back(extent.dim_value());
  return {types.at(value.type().tensor_type().elem_type() - 1), shape};
}

double sample(DType type, int64_t number, int64_t i) {
  const double sine = std::sin(static_cast<double>(number + i * i));
  if (type == boolean) return sine > -0.5 ? 1 : 0;
  return is_float(type) ? sine : std::floor(128 * sine) + (is_unsigned_integer(type) ? 128 : 0);
}

}  // namespace

std::vector<RecordedCase> recorded_cases() {
  std::vector<RecordedCase> cases;
  std::ifstream file(WEFT_SOURCE_DIR "/tests/interop/onnx_operator_cases.jsonl");
  for (std::string text; std::getline(file, text);) {
    const auto line = nlohmann::json::parse(text);
    RecordedCase c{line.at("graph"), parse(line.at("graph"), line.at("opset"))};
    for (const auto& input : c.model.graph().input()) {
      const Buffer values = buffer_for(input);
      for (int64_t i = 0; i < values.size(); ++i) values.set(i, sample(values.type(), std::ssize(c.inputs), i));
      c.inputs.push_back(values);
    }
    for (const auto& output : c.model.graph().output()) {
      const Buffer values = buffer_for(output);
      std::istringstream words(line.at("outputs").at(c.outputs.size()).get<std::string>());
      std::string word;
      for (int64_t i = 0; i < values.size() && words >> word; ++i) values.set(i, std::stod(word));
      c.outputs.push_back(values);
    }
    cases.push_back(std::move(c));
  }
  return cases;
}

namespace {

TEST_F(Onnx, OperatorsGiveTheRecordedResults) {
  const std::vector<RecordedCase> cases = recorded_cases();
  EXPECT_GT(cases.size(), 140);
  for (const RecordedCase& c : cases) {
    SCOPED_TRACE(c.graph);
    const auto check = [&] {
      const OnnxModel model = load(c.model);
      for (const Engine engine : {Engine::interpreter, Engine::automatic}) {
        for (size_t i = 0; const Buffer& result : run(model, c.inputs, engine)) {
          EXPECT_TRUE(matches(result, c.outputs.at(i), result.type() == f16 ? 2e-3 : 1e-5, 2e-6)) << i << " " << engine;
          ++i;
        }
      }
    };
    EXPECT_NO_THROW(check());
  }
}

TEST_F(Onnx, TheLogarithmOfANearCertaintyKeepsItsDigits) {
  EXPECT_TRUE(gives("(float[3] x) => (float[3] y) { y = LogSoftmax(x) }", {list(f32, {-20, 0, -20})},
                    {list(f32, {-20, -2 * std::exp(-20), -20})}, 1e-6));
  EXPECT_TRUE(gives("(double[3] x) => (double[3] y) { y = LogSoftmax(x) }", {list(f64, {7, 7, -INFINITY})},
                    {list(f64, {std::log(0.5), std::log(0.5), -INFINITY})}, 1e-15));
}

TEST_F(Onnx, FunctionsNearZeroKeepTheirDigits) {
  for (const char* op : {"Asin", "Asinh", "Atan", "Atanh", "Expm1", "Log1p", "Sinh", "Tan"}) {
    const Buffer x = list(f32, {1e-30, -1e-9});
    EXPECT_TRUE(gives(fmt::format("(float[2] x) => (float[2] y) {{ y = {}(x) }}", op), {x}, {x}, 1e-6)) << op;
  }
}

/// Makes the model's first initializer one of narrower integers, which ONNX's parser may not know.
onnx::ModelProto with_packed(const std::string& graph, int type, const std::string& bytes) {
  onnx::ModelProto model = parse(graph, 25);
  onnx::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
  tensor.clear_int32_data();
  tensor.set_data_type(type);
  tensor.set_raw_data(bytes);
  return model;
}

constexpr int uint4 = 21, int4 = 22, uint2 = 25, int2 = 26;

TEST_F(Onnx, WeightsOfFourAndTwoBitsStayPacked) {
  const std::string graph = R"((float[2] s) => (float[2, 3] y) <int8[2, 3] w = {0}> {
      y = DequantizeLinear<axis = 0>(w, s) })";
  for (const auto& [type, bytes, values] :
       std::vector<std::tuple<int, std::string, std::vector<double>>>{{uint4, "\x21\x87\x0f", {1, 2, 7, 80, 150, 0}},
                                                                      {int4, "\x21\x87\x0f", {1, 2, 7, -80, -10, 0}},
                                                                      {uint2, "\xe4\x07", {0, 1, 2, 30, 30, 10}},
                                                                      {int2, "\xe4\x07", {0, 1, -2, -10, -10, 10}}}) {
    const OnnxModel model = load(with_packed(graph, type, bytes));
    ASSERT_EQ(model.parameters.size(), 1);
    EXPECT_EQ(model.parameters[0].bytes(), bytes.size());
    EXPECT_TRUE(matches(run(model, {list(f32, {1, 10})})[0], Buffer::of(f32, {2, 3}, values))) << type;
  }
  EXPECT_TRUE(refuses(with_packed(graph, int4, "\x21\x87"), {"tensor 'w'", "3 bytes", "holds 2"}));
  EXPECT_TRUE(refuses(with_packed("(int8[2] x) => (int8[2] y) <int8[2] w = {0}> { y = Add(x, w) }", int4, "!"),
                      {"(Add)", "4-bit integers is not supported"}));
}

TEST_F(Onnx, RowsAreGatheredFromATableOfFourBits) {
  const OnnxModel model =
      load(with_packed(R"((int64[2] at) => (float[2, 4] y) <int8[2, 4] w = {0}, float[2, 2] s = {1, 2, 3, 4}> {
      y = com.microsoft.GatherBlockQuantized<block_size = 2>(w, at, s) })",
                       int4, "\x21\x43\xef\x87"));
  EXPECT_TRUE(matches(run(model, {list(i64, {-1, 0})})[0], Buffer::of(f32, {2, 4}, {-3, -6, 28, -32, 1, 2, 6, 8})));
  EXPECT_TRUE(fails_with<CallError>([&] { run(model, {list(i64, {0, 2})}); }, {"out of range"}));
}

TEST_F(Onnx, ProductsOfDequantizedBytesAreSummedAsIntegers) {
  const auto product = [&](int64_t terms) {
    return load(parse(fmt::format(R"((uint8[1, {0}] a, int8[{0}, 1] b) => (float[1, 1] y) <float s = {{1}}> {{
        af = DequantizeLinear(a, s) bf = DequantizeLinear(b, s) y = MatMul(af, bf) }})",
                                  terms)));
  };
  const auto sums_integers = [](const OnnxModel& model) {
    return std::ranges::any_of(definitions_of(model.outputs),
                               [](const Tensor& tensor) { return tensor->formula.combiner && tensor.type() == i32; });
  };
  // An int32 holds 65,793 times 255 · -128, and no more.
  for (const int64_t terms : {65'793, 65'794}) {
    const OnnxModel model = product(terms);
    EXPECT_EQ(sums_integers(model), terms == 65'793);
    const std::vector<Buffer> inputs = {Buffer::of(u8, {1, terms}, std::vector<double>(terms, 255)),
                                        Buffer::of(i8, {terms, 1}, std::vector<double>(terms, -128))};
    EXPECT_TRUE(matches(run(model, inputs)[0], Buffer::of(f32, {1, 1}, {-32640.0 * static_cast<double>(terms)}), 1e-6));
  }
}

TEST_F(Onnx, OperandsThatDontFitAreNamed) {
  const std::string attention = "com.microsoft.GroupQueryAttention<num_heads = 3, kv_num_heads = 1>";
  for (const auto& [inputs, node, cause] : std::vector<std::array<std::string, 3>>{
           {"float[1,3,2,4] q, float[1,2,2,4] k", "Attention(q, k, k)", "don't fit"},
           {"float[1,1,2,4] q, float[2,3] m", "Attention(q, q, q, m)", "don't broadcast"},
           {"float[1,1,2,4] q", "Attention(q, q, q, , q)", "must be given together"},
           {"float[1,2,8] q, int32[1] n", attention + "(q, q, q, , , n, n)", "3 heads must divide the 8 elements"},
           {"float[1,1,2,4] x, float[1,2,3] c", "RotaryEmbedding(x, c, c)", "must end in 2 angles"},
           {"float[1,4,2] x, float[4] s", "GroupNormalization<num_groups = 3>(x, s, s)", "must divide the 4 channels"},
           {"float[1,1,2,2] x", "GridSample(x, x, x)", "takes at most 2"},
           {"float[1,1,2,3] x", "GridSample(x, x)", "the grid must have the shape [1, 1, 2, 2]"},
           {"float[2,3] x, int64[3] t", "NegativeLogLikelihoodLoss(x, t)", "the labels must have the shape [2]"},
           {"float[1,4,3] x", "DFT(x)", "must end in 1 or 2"},
           {"float[2] x", "CenterCropPad(x)", "input 1 is missing"},
           {"float[2,3] x, float[2] s", "QuantizeLinear(x, s)", "does not fit axis 1"},
           {"int8[2,5] x, float[2,2] s", "DequantizeLinear<block_size = 2>(x, s)", "of shape [2, 3], not [2, 2]"},
           {"int8[2] x, float s, uint8 z", "DequantizeLinear(x, s, z)", "the zero point must hold int8"},
           {"float[2,2] x", "MatMulInteger(x, x)", "must hold quantized integers"},
           {"float[2,3,2] x, float[2,2] w", "Gemm(x, w)", "A must have rank 2"}}) {
    const std::string op = "(" + node.substr(0, node.find_first_of("<(")) + ")";
    EXPECT_TRUE(refuses(parse(fmt::format("({}) => (float y) {{ y = {} }}", inputs, node), 23), {op, cause}));
  }
}

std::string function(const std::string& text) { return R"( <domain: "local", opset_import: ["": 18]> )" + text; }

const std::string call = "(float[1] x) => (float[1] y) { y = local.F(x) }";

TEST_F(Onnx, FunctionsHaveDefaultsAndOverloads) {
  onnx::ModelProto model = parse(R"((float[1] x) => (float[1] a, float[1] b, float[1] c) {
      a = local.F(x) b = local.F<slope = 3.0>(x) c = local.F(x) })" +
                                 function("F(x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }") +
                                 function("F(x) => (y) { y = Abs(x) }"));
  // By their numbers, since ONNX's classes may not know these fields.
  const auto add_field = [](google::protobuf::MessageLite& message, int number, const std::string& value) {
    EXPECT_TRUE(message.MergeFromString(
        std::string{static_cast<char>(8 * number + 2), static_cast<char>(value.size())} + value));
  };
  onnx::AttributeProto slope = model.graph().node(1).attribute(0);
  slope.set_f(0.5);
  add_field(*model.mutable_functions(0), 11, slope.SerializeAsString());
  EXPECT_TRUE(refuses(model, {"two functions are called 'local.F'"}));
  add_field(*model.mutable_functions(1), 13, "other");
  add_field(*model.mutable_graph()->mutable_node(2), 8, "other");
  const std::vector<Buffer> results = run(load(model), {list(f32, {-2})});
  for (size_t i = 0; const double expected : {-1, -6, 2}) EXPECT_TRUE(matches(results[i++], list(f32, {expected})));
}

TEST_F(Onnx, ACallMayLeaveOutResults) {
  EXPECT_TRUE(
      gives(call + function("F(x) => (y, t) { t = Neg(x) y = Add(t, t) }"), {list(f32, {2})}, {list(f32, {-4})}));
}

TEST_F(Onnx, FunctionsThatNeverEndAreRefused) {
  EXPECT_TRUE(
      refuses(parse(call + function("F(x) => (y) { y = local.G(x) }") + function("G(x) => (y) { y = local.F(x) }")),
              {"function 'local.F' calls itself"}));
  const auto chain = [](int depth) {
    std::string text = call + function("F(x) => (y) { y = local.F0(x) }");
    for (int i = 0; i < depth; ++i)
      text += function(fmt::format("F{0}(x) => (y) {{ t = local.F{1}(x) y = local.F{1}(t) }}", i, i + 1));
    return parse(text);
  };
  EXPECT_TRUE(refuses(chain(40), {"function 'local.F'", "expand past the limit"}));
  EXPECT_TRUE(refuses(chain(200), {"nest past the limit of 100"}));
}

TEST_F(Onnx, AFaultInAFunctionIsNamedWithItsCall) {
  EXPECT_TRUE(refuses(parse(call + function("F(x) => (y) { y = Loop(x) }")), {"node 'F_0/Loop_0' (Loop)"}));
  EXPECT_TRUE(refuses(parse(call + function("F(a) => (y) { y = Add(a, x) }")), {"(Add)", "nothing before it defines"}));
  EXPECT_TRUE(
      refuses(parse("(float[1] x) => (float[1] y) { y = local.F(x, x) }" + function("F(x) => (y) { y = Neg(x) }")),
              {"has 2 inputs", "function 'local.F' has 1"}));
  EXPECT_TRUE(refuses(parse("(float[1] x) => (float[1] y) { y = local.F<a = 1, a = 2>(x) }" +
                            function("F<a>(x) => (y) { y = Neg(x) }")),
                      {"(local.F)", "attribute 'a' is given twice"}));
}

TEST_F(Onnx, IfImportsOnlyTheBranchThatItTakes) {
  const onnx::ModelProto model = parse(R"((float[1] x, bool c) => (float[1] y) {
      y = If<then_branch = g() => (float[1] r) <float[1] w = {3}> { r = Mul(x, w) },
             else_branch = g() => (float[1] r) { r = Loop(x) }>(c) })");
  const std::vector<Buffer> inputs = {list(f32, {2}), Buffer::of(boolean, {}, {1})};
  std::string warning;
  const OnnxModel taken = load(model, {.inputs = inputs, .warn = [&](const std::string& text) { warning = text; }});
  EXPECT_TRUE(matches(run(taken, inputs)[0], list(f32, {6})));
  EXPECT_TRUE(contains(warning, {"always takes the branch", "input 'c'"}));
  EXPECT_TRUE(refuses(model, {"(Loop): the operator is not supported"}, {.inputs = {inputs[0], Buffer(boolean, {})}}));
  EXPECT_TRUE(refuses(model, {"(If)", "input 'c' is needed before compiling"}));
}

TEST_F(Onnx, BatchNormFoldsWithinABranch) {
  const OnnxModel model = load(parse(R"((float[1, 1, 1] x) => (float[1, 1, 1] y)
      <bool c = {1}, float[1, 1, 1] w = {3}, float[1] one = {1}, float[1] four = {4}> {
      y = If<then_branch = g() => (float[1, 1, 1] r) { t = Conv(x, w) r = BatchNormalization<epsilon = 0.0>(t, one, one, four, four) },
             else_branch = g() => (float[1, 1, 1] r) { r = Neg(x) }>(c) })"));
  ASSERT_EQ(model.layers.size(), 1);
  EXPECT_TRUE(matches(run(model, {Buffer::of(f32, {1, 1, 1}, {4})})[0], Buffer::of(f32, {1, 1, 1}, {5})));
}

}  // namespace
}  // namespace weft::testing
