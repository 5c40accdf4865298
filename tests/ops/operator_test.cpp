#include <weft/ops/col2im.h>
#include <weft/ops/conv.h>
#include <weft/ops/conv_transpose.h>
#include <weft/ops/matmul.h>
#include <weft/ops/paddle.h>
#include <weft/ops/pool.h>

#include <gtest/gtest.h>

#include <cmath>

#include "support/engines.h"
#include "support/errors.h"
#include "support/operator_cases.h"

namespace weft::testing {
namespace {

using List = std::vector<int64_t>;

class Operators : public ::testing::TestWithParam<Engine> {
 protected:
  static Buffer run(const Tensor& output, const std::vector<Tensor>& inputs, const std::vector<Buffer>& buffers) {
    return run_on(GetParam(), {output}, inputs, buffers)[0];
  }

  static void check_cases(const std::string& file, size_t count) {
    const std::vector<OperatorCase> cases = read_operator_cases(file);
    EXPECT_EQ(cases.size(), count);
    for (const OperatorCase& given : cases) {
      SCOPED_TRACE(given.line.name);
      if (given.error) {
        EXPECT_TRUE(fails_with<DefinitionError>([&] { build_workload(given.line); }, {*given.error}));
        continue;
      }
      EXPECT_NO_THROW({
        const Workload workload = build_workload(given.line);
        EXPECT_TRUE(given.is_answered_by(run_on(GetParam(), workload.outputs, workload.inputs, given.inputs)));
      });
    }
  }
};

INSTANTIATE_TEST_SUITE_P(On, Operators, ::testing::ValuesIn(engines), ::testing::PrintToStringParamName());

TEST_P(Operators, GiveTheAnswersOfTheRules) { check_cases("operators.jsonl", 227); }

TEST_P(Operators, GiveTheAnswersOfPaddle) { check_cases("paddle.jsonl", 80); }

TEST_P(Operators, ConvIntegerPadsWithItsZeroPoint) {
  const Tensor x = placeholder("x", u8, {1, 1, 3});
  const Tensor w = parameter("w", i8, {2, 1, 2});
  const Tensor x_zero = parameter("x_zero", u8, {});
  const Tensor w_zero = parameter("w_zero", i8, {2});
  // x - 10 is -10, 245, 1; the rows of w less their zero points are -255, 0 and 1, 2.
  const Buffer y = run(conv_integer(x, w, x_zero, w_zero, {.pads = {1, 0}}), {x, w, x_zero, w_zero},
                       {Buffer::of(u8, {1, 1, 3}, {0, 255, 11}), Buffer::of(i8, {2, 1, 2}, {-128, 127, 0, 1}),
                        Buffer::of(u8, {}, {10}), Buffer::of(i8, {2}, {127, -1})});
  EXPECT_TRUE(matches(y, Buffer::of(i32, {1, 2, 3}, {0, 2550, -62475, -20, 480, 247})));
}

TEST_P(Operators, Bfloat16SumsRoundOnce) {
  const Tensor a = placeholder("a", bf16, {3});
  const Tensor b = placeholder("b", bf16, {3});
  const Buffer y = run(matmul(a, b), {a, b}, {Buffer::of(bf16, {3}, {256, 1, 1}), Buffer::of(bf16, {3}, {1, 1, 1})});
  EXPECT_TRUE(matches(y, Buffer::of(bf16, {}, {258})));
}

TEST_P(Operators, MatMulBroadcastsBatchesAndTakesVectors) {
  const Tensor a = placeholder("a", i32, {2, 1, 1, 2});
  const Tensor b = placeholder("b", i32, {3, 2, 1});
  const Tensor v = placeholder("v", i32, {2});
  const Buffer as = Buffer::of(i32, {2, 1, 1, 2}, {1, 2, 3, 4});
  const Buffer bs = Buffer::of(i32, {3, 2, 1}, {1, 0, 0, 1, 10, 100});
  const Buffer vs = Buffer::of(i32, {2}, {5, 7});
  EXPECT_TRUE(matches(run(matmul(a, b), {a, b}, {as, bs}), Buffer::of(i32, {2, 3, 1, 1}, {1, 2, 210, 3, 4, 430})));
  EXPECT_TRUE(matches(run(matmul(a, v), {a, v}, {as, vs}), Buffer::of(i32, {2, 1, 1}, {19, 43})));
  EXPECT_TRUE(matches(run(matmul(v, b), {v, b}, {vs, bs}), Buffer::of(i32, {3, 1}, {5, 7, 750})));
}

TEST_P(Operators, PoolChannelsLast) {
  const Tensor x = placeholder("x", f32, {1, 2, 2, 2});
  const Buffer data = Buffer::of(f32, {1, 2, 2, 2}, {1, 8, 4, 2, 3, 9, 0, 1});
  const Layout layout = Layout::channels_last;
  EXPECT_TRUE(matches(run(global_max_pool(x, {layout}), {x}, {data}), Buffer::of(f32, {1, 1, 1, 2}, {4, 9})));
  EXPECT_TRUE(matches(run(global_average_pool(x, {layout}), {x}, {data}), Buffer::of(f32, {1, 1, 1, 2}, {2, 5})));
  const Tensor indices = max_pool_with_indices(x, {.kernel_shape = {2, 2}, .layout = layout}).indices;
  EXPECT_TRUE(matches(run(indices, {x}, {data}), Buffer::of(i64, {1, 1, 1, 2}, {1, 6})));
}

TEST_P(Operators, Im2ColListsBlocks) {
  const Tensor x = placeholder("x", f32, {1, 1, 3});
  const Buffer y = run(im2col(x, {.block_shape = {2}, .pads = {1, 0}}), {x}, {Buffer::of(f32, {1, 1, 3}, {1, 2, 3})});
  EXPECT_TRUE(matches(y, Buffer::of(f32, {1, 2, 3}, {0, 1, 2, 1, 2, 3})));
}

TEST_P(Operators, ComposeWithAFormula) {
  const Tensor x = placeholder("x", f32, {1, 1, 5});
  const Tensor w = parameter("w", f32, {1, 1, 2});
  const Tensor steps = conv(x, w);
  const Tensor rises = compute("rises", steps.shape(), [&](Expr n, Expr k, Expr i) { return max(steps(n, k, i), 0); });
  const Buffer y = run(max_pool(rises, {.kernel_shape = {2}, .strides = {2}}), {x, w},
                       {Buffer::of(f32, {1, 1, 5}, {9, 4, 1, 2, 6}), Buffer::of(f32, {1, 1, 2}, {-1, 1})});
  EXPECT_TRUE(matches(y, Buffer::of(f32, {1, 1, 2}, {0, 4})));
}

TEST_P(Operators, TakeSizeVariablesForBatchAndImage) {
  const Tensor w = parameter("w", f32, {2, 2, 3, 2});
  const auto network = [&](const Tensor& x) {
    const Tensor down = conv(x, w, {.strides = {2, 3}, .auto_pad = AutoPad::same_lower});
    const Tensor up = conv_transpose(down, w, {.strides = {2, 2}, .pads = {1, 0, 0, 0}});
    const PoolOptions pool{.kernel_shape = {2, 2}, .strides = {2, 3}, .pads = {1, 0, 0, 1}, .ceil_mode = true};
    return std::vector{max_pool_with_indices(up, pool).indices, average_pool(up, pool), global_max_pool(up)};
  };
  const Tensor open = placeholder("x", f32, {size_var("n"), 2, size_var("h"), size_var("w")});
  for (const Shape& shape : {Shape{1, 2, 5, 7}, Shape{3, 2, 2, 21}}) {
    const Tensor fixed = placeholder("x", f32, shape);
    const std::vector<Buffer> data = {small_integers(fixed, 1), small_integers(w, 2)};
    const auto expected = run_on(Engine::interpreter, network(fixed), {fixed, w}, data);
    const auto actual = run_on(GetParam(), network(open), {open, w}, data);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(matches(actual[i], expected[i]));
  }
}

double dot(const Buffer& a, const Buffer& b) {
  EXPECT_EQ(a.shape(), b.shape());
  double total = 0;
  for (int64_t i = 0; i < a.size(); ++i) total += a.get(i) * b.get(i);
  return total;
}

List spatial_extents(const Tensor& tensor, Layout layout) {
  const List shape = tensor.extents();
  return layout == Layout::channels_first ? List(shape.begin() + 2, shape.end())
                                          : List(shape.begin() + 1, shape.end() - 1);
}

/// Checks <A x, y> = <x, A' y> in float64, where small integers make it exact. `adjoin` turns A's call into that of A'.
template <class Adjoin>
void check_adjoints(Engine engine, const std::string& op, const Adjoin& adjoin) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    OperatorCall call = random_operator(op, seed).call;
    call.attrs.erase("output_shape");
    call.inputs.resize(std::min<size_t>(call.inputs.size(), 2));
    std::vector<Buffer> data;
    for (Tensor& input : call.inputs) {
      input = placeholder(input.name(), f64, input.shape());
      data.push_back(small_integers(input, seed + data.size()));
    }
    const Tensor forward = call_operator(call).outputs[0];
    const double left = dot(run_on(engine, {forward}, call.inputs, data)[0], small_integers(forward, 99));

    const Buffer x = std::exchange(data[0], small_integers(forward, 99));
    adjoin(call, spatial_extents(call.inputs[0], call.layout), spatial_extents(forward, call.layout));
    call.inputs[0] = placeholder("y", f64, forward.shape());
    EXPECT_EQ(left, dot(x, run_on(engine, call_operator(call).outputs, call.inputs, data)[0]));
  }
}

TEST_P(Operators, ConvTransposeIsTheAdjointOfConv) {
  check_adjoints(GetParam(), "Conv", [](OperatorCall& call, const List& input, const List& output) {
    call.op = "ConvTranspose";
    const auto* mode = call.attrs.contains("auto_pad") ? &std::get<std::string>(call.attrs["auto_pad"]) : nullptr;
    if (mode != nullptr && *mode != "VALID") {
      call.attrs["output_shape"] = input;
      return;
    }
    // The rows that the last window leaves over.
    List extra;
    for (size_t i = 0; i < input.size(); ++i) {
      const auto at = [&](const char* name, size_t j) {
        return call.attrs.contains(name) ? std::get<List>(call.attrs[name])[j] : 0;
      };
      const int64_t span = (call.inputs[1].extents()[2 + i] - 1) * at("dilations", i) + 1;
      extra.push_back(input[i] + at("pads", i) + at("pads", input.size() + i) - span -
                      (output[i] - 1) * at("strides", i));
    }
    call.attrs["output_padding"] = extra;
  });
}

TEST_P(Operators, Col2ImIsTheAdjointOfIm2Col) {
  check_adjoints(GetParam(), "im2col", [](OperatorCall& call, const List& input, const List& /*output*/) {
    call.op = "Col2Im";
    call.attrs["image_shape"] = input;
  });
}

TEST(Operator, SchedulesAgreeWithTheInterpreterOnRandomCalls) {
  for (const std::string& op : operator_names()) {
    for (uint64_t draw = 2; draw < 11; ++draw) {
      const uint64_t seed = first_seed(op) + draw;
      SCOPED_TRACE(op + " " + std::to_string(seed));
      const auto [call, outputs, data] = random_operator(op, seed);
      const auto expected = run_on(Engine::interpreter, outputs, call.inputs, data);
      const auto actual = run_on(seed % 3 == 0 ? Engine::plain_loops : Engine::automatic, outputs, call.inputs, data);
      // Only Paddle's int31 mode has sums that are not exact.
      const double tolerance = op.starts_with("paddle") ? 1e-12 : 0;
      for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(matches(actual[i], expected[i], 0, tolerance));
    }
  }
}

TEST(Operator, PadTuplesFollowTvm) {
  using Four = std::array<int64_t, 4>;
  EXPECT_EQ(get_pad_tuple(0, {3, 3}), (Four{0, 0, 0, 0}));
  EXPECT_EQ(get_pad_tuple(2, {3, 3}), (Four{2, 2, 2, 2}));
  EXPECT_EQ(get_pad_tuple({1, 2}, {3, 3}), (Four{1, 2, 1, 2}));
  EXPECT_EQ(get_pad_tuple({1, 2, 3, 4}, {3, 3}), (Four{1, 2, 3, 4}));
  EXPECT_EQ(get_pad_tuple("VALID", {3, 3}), (Four{0, 0, 0, 0}));
  EXPECT_EQ(get_pad_tuple("SAME", {2, 4}), (Four{1, 2, 0, 1}));
  EXPECT_EQ(get_pad_tuple1d({1, 2}, {3}), (std::array<int64_t, 2>{1, 2}));
  EXPECT_EQ(get_pad_tuple3d({1, 2, 3}, {3, 3, 3}), (std::array<int64_t, 6>{1, 2, 3, 1, 2, 3}));
  EXPECT_EQ(get_pad_tuple_generic("SAME", {1, 2, 3, 4}), (List{0, 1, 1, 2, 0, 0, 1, 1}));

  EXPECT_TRUE(fails_with([] { get_pad_tuple("FULL", {3, 3}); }, {"padding 'FULL'"}));
  EXPECT_TRUE(fails_with([] { get_pad_tuple({1, 2, 3}, {3, 3}); }, {"padding [1, 2, 3]"}));
  EXPECT_TRUE(fails_with([] { get_pad_tuple(-1, {3, 3}); }, {"padding [-1]", "at least 0"}));
  EXPECT_TRUE(fails_with([] { get_pad_tuple("SAME", {3}); }, {"kernel [3]", "2 numbers"}));
  EXPECT_TRUE(fails_with([] { get_pad_tuple("SAME", {3, 0}); }, {"kernel [3, 0]", "at least 1"}));
}

TEST(Operator, ErrorsNameWhatClashes) {
  const auto floats = [](const Shape& shape) { return placeholder("t", f32, shape); };
  const Tensor x = floats({1, 4, 5, 5});
  const Tensor w = floats({2, 4, 3, 3});
  EXPECT_TRUE(fails_with([&] { conv(floats({4, 5}), w); }, {"spatial axis", "[4, 5]"}));
  EXPECT_TRUE(fails_with([&] { conv(x, floats({2, 4, 3})); }, {"weights", "rank 4"}));
  EXPECT_TRUE(fails_with([&] { conv(x, Tensor()); }, {"weights", "missing"}));
  EXPECT_TRUE(fails_with([&] { conv(x, placeholder("w", f64, w.shape())); }, {"float32", "float64"}));
  EXPECT_TRUE(fails_with([&] { conv(x, w, floats({3}), {}); }, {"bias", "[2]", "[3]"}));
  EXPECT_TRUE(fails_with([&] { conv(x, w, {.group = 0}); }, {"group 0"}));
  EXPECT_TRUE(fails_with([&] { conv(x, w, {.dilations = {1, 0}}); }, {"dilations [1, 0]"}));
  EXPECT_TRUE(fails_with([&] { conv(x, w, {.dilations = {1, 3}}); }, {"axis 1", "spans 7", "5 elements"}));
  EXPECT_TRUE(fails_with([&] { conv_transpose(x, floats({4, 1, 1, 1}), {.strides = {1, INT64_MAX}}); },
                         {"strides", "at most"}));
  EXPECT_TRUE(fails_with([&] { conv_integer(x, w, {}, {}); }, {"int8 or uint8", "float32"}));
  EXPECT_TRUE(fails_with([&] { paddle_depthwise_conv2d_transpose(x, w, {.groups = 2}); }, {"groups 2", "4 input"}));
  EXPECT_TRUE(fails_with([&] { average_pool(placeholder("x", i8, x.shape()), {{2, 2}}); }, {"floats", "int8"}));
  EXPECT_TRUE(fails_with([&] { max_pool(x, {}); }, {"kernel_shape is required"}));
  EXPECT_TRUE(fails_with([&] { col2im(floats({1, 5, 4}), {3, 3}, {{2, 2}}); }, {"5 channels", "block_shape [2, 2]"}));
  EXPECT_TRUE(fails_with([&] { matmul(floats({2, 3}), floats({4, 2})); }, {"[2, 3]", "[4, 2]"}));
  EXPECT_TRUE(fails_with([&] { matmul(floats({2, 1, 1}), floats({3, 1, 1})); }, {"broadcast"}));
}

}  // namespace
}  // namespace weft::testing
