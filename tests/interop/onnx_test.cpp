#include <weft/interop/onnx.h>
#include <weft/ir/definition.h>
#include <weft/ir/shape.h>
#include <weft/ops/volume.h>
#include <weft/runtime/files.h>

#include <fmt/format.h>

#include <random>

#include "interop/onnx_fixture.h"

namespace weft::testing {
namespace {

/// Each BatchNormalization multiplies its channels by 2 and 3, after taking 1 and 0 off, and adds 10 and 20.
const std::string norm_operands =
    "float[2] s = {4, 9}, float[2] b = {10, 20}, float[2] m = {1, 0}, float[2] v = {3, 8}";

const std::string network = R"((float[N, 2, 4, 4] x) => (float[N, 3] y)
    <float[2, 1, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[3, 4] fc = {1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 0},
     float[4] scales = {1, 1, 2, 2}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1},
     int64[2] plane = {2, 3}, int64[8] pads = {0, 0, 1, 0, 0, 0, 0, 1}, )" +
                            norm_operands + R"(> {
  c = Conv<group = 2, pads = [1, 1, 0, 0], strides = [1, 1]>(x, w)
  n = BatchNormalization<epsilon = 1.0>(c, s, b, m, v)
  r = Relu(n)
  p, where = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
  u = Resize<mode = "linear">(p, , scales)
  t = ConvTranspose<group = 2, pads = [1, 0, 0, 1]>(u, w)
  left, right = Split<axis = 1>(t)
  j = Concat<axis = 1>(left, x, right)
  q = Pad<mode = "reflect">(j, pads)
  f = Transpose<perm = [0, 1, 3, 2]>(q)
  a = ReduceMean(f, plane)
  shape = Shape(a)
  batch = Slice(shape, zero, one)
  flat = Concat<axis = 0>(batch, rest)
  rows = Reshape(a, flat)
  g = Gemm<transB = 1, alpha = 0.01>(rows, fc)
  y = Softmax(g)
})";

TEST_F(Onnx, ANetworkGivesTheSameOnBothEngines) {
  const Buffer x = random_buffer(f32, {3, 2, 4, 4}, 1);
  const OnnxModel model = load(parse(network), {.inputs = {x}});
  EXPECT_TRUE(matches(run(model, {x})[0], run(model, {x}, Engine::interpreter)[0], 1e-4));
  // The weights, the four of the batch norm, and the last layer's: shapes and scales leave no trace.
  EXPECT_EQ(model.parameters.size(), 6);
  EXPECT_EQ(model.layers.front().op, "Conv+BatchNormalization");
  EXPECT_EQ(std::ranges::count(model.layers, "Slice", &OnnxLayer::op), 0);
}

TEST_F(Onnx, BatchNormFoldsIntoWeightsThatNothingElseNeeds) {
  const Buffer x = Buffer::of(f32, {1, 2, 1}, {1, 2});
  for (const std::string op : {"Conv", "ConvTranspose"}) {
    const std::string body = "<float[2, 1, 1] w = {3, 4}, float[2] bias = {1, -1}, " + norm_operands + "> { c = " + op +
                             "<group = 2>(x, w, bias) y = BatchNormalization<epsilon = 1.0>(c, s, b, m, v) }";
    const OnnxModel folded = load(parse("(float[1, 2, 1] x) => (float[1, 2, 1] y)" + body));
    EXPECT_EQ(folded.layers.size(), 1);
    EXPECT_TRUE(matches(run(folded, {x})[0], Buffer::of(f32, {1, 2, 1}, {16, 41})));

    const OnnxModel shared = load(parse("(float[1, 2, 1] x) => (float[1, 2, 1] y, float[1, 2, 1] c)" + body));
    EXPECT_EQ(shared.layers.size(), 2);
    EXPECT_TRUE(matches(run(shared, {x})[0], Buffer::of(f32, {1, 2, 1}, {16, 41})));
    EXPECT_TRUE(matches(run(shared, {x})[1], Buffer::of(f32, {1, 2, 1}, {4, 7})));
  }
}

TEST_F(Onnx, StageTimesAddUpByLayer) {
  const OnnxModel model = load(parse(R"((float[1, 1, 4] x) => (float[1, 1, 3] y) <float[1, 1, 2] w = {1, 2}> {
      c = Conv<pads = [1, 0]>(x, w) r = Relu(c) y = MaxPool<kernel_shape = [2]>(r) })"));
  const auto rows = times_by_layer(
      model.layers, {{"x.pad.packed", 0.5}, {"Conv_0", 0.5}, {"Relu_1", 2}, {"MaxPool_2", 4}, {"other", 8}});
  ASSERT_EQ(rows.size(), 4);
  for (size_t i = 0; i < 4; ++i) EXPECT_EQ(rows[i].seconds, 1 << i);

  const auto fused = times_by_layer(model.layers, {{"Relu_1", 2}, {"Conv_0.input", 1}, {"MaxPool_2", 4}});
  ASSERT_EQ(fused.size(), 2);
  EXPECT_EQ(fused[0].name, "Conv_0");
  EXPECT_EQ(fused[0].op, "Conv+Relu");
  EXPECT_EQ(fused[0].flops, 16);
  EXPECT_EQ(fused[0].seconds, 3);
}

TEST_F(Onnx, OutputsMayBeInputsConstantsOrRepeated) {
  const OnnxModel model = load(parse(R"((float[2] x) => (float[2] x, int64[1] n, float[2] a, float[2] b, float[2] w)
      <float[2] w = {5, 6}> { n = Shape(x) a = Neg(x) b = Identity(a) })"));
  const std::vector<Buffer> results = run(model, {Buffer::of(f32, {2}, {1, 2})});
  EXPECT_TRUE(matches(results[0], Buffer::of(f32, {2}, {1, 2})));
  EXPECT_TRUE(matches(results[1], Buffer::of(i64, {1}, {2})));
  EXPECT_TRUE(matches(results[3], Buffer::of(f32, {2}, {-1, -2})));
  EXPECT_TRUE(matches(results[4], Buffer::of(f32, {2}, {5, 6})));
}

TEST_F(Onnx, FormsThatDebiansCasesPredate) {
  const auto result = [&](const std::string& rest) {
    const OnnxModel model = load(parse("(float[1, 5] x) => (float[?, ?] y)" + rest, 21));
    return run(model, {Buffer::of(f32, {1, 5}, {1, 2, 3, 4, 5})})[0];
  };
  const auto row = [](const std::vector<double>& values) { return Buffer::of(f32, {1, std::ssize(values)}, values); };
  EXPECT_TRUE(matches(result("{ a, b, y = Split<axis = 1, num_outputs = 3>(x) }"), row({5})));
  EXPECT_TRUE(matches(result(R"(<int64[2] p = {2, -1}, int64[1] a = {-1}> { y = Pad<mode = "wrap">(x, p, , a) })"),
                      row({3, 4, 1, 2, 3, 4})));
  EXPECT_TRUE(matches(result("<int64[1] a = {1}> { y = ReduceMean(x, a) }"), row({3})));
  EXPECT_TRUE(matches(result("{ y = ReduceMean<noop_with_empty_axes = 1>(x) }"), row({1, 2, 3, 4, 5})));
  EXPECT_TRUE(matches(result("<int64[1] n = {2}> { y = Resize<axes = [1]>(x, , , n) }"), row({2, 4})));
  EXPECT_TRUE(
      matches(result(R"(<int64[2] n = {1, 10}> { y = Resize<keep_aspect_ratio_policy = "not_larger">(x, , , n) })"),
              row({1, 2, 3, 4, 5})));
  EXPECT_TRUE(matches(result(R"(<float[2] s = {1, 0.5}> {
      y = Resize<mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric">(x, , s) })"),
                      row({2, 4})));
  // One output at position 2, under weights 1 - |distance|/5 with the edge repeated or left out.
  const std::string squares = R"(<int64[2] n = {1, 1}> { q = Mul(x, x) y = Resize<mode = "linear", antialias = 1)";
  EXPECT_TRUE(
      matches(result(squares + ">(q, , , n) }"), row({(6 * 1 + 4 * 4 + 5 * 9 + 4 * 16 + 6 * 25) / 25.0}), 1e-6));
  EXPECT_TRUE(matches(result(squares + ", exclude_outside = 1>(q, , , n) }"),
                      row({(3 * 1 + 4 * 4 + 5 * 9 + 4 * 16 + 3 * 25) / 19.0}), 1e-6));
  EXPECT_TRUE(matches(result("<float t = {4}> { a = Greater(x, t) b = ReduceMax(a) y = Cast<to = 1>(b) }"), row({1})));
  EXPECT_TRUE(matches(result("{ y = Gelu(x) }"), row({0.841345, 1.954500, 2.995950, 3.999873, 4.999999}), 1e-5));
  EXPECT_TRUE(matches(result(R"({ y = Gelu<approximate = "tanh">(x) })"),
                      row({0.841192, 1.954598, 2.996363, 3.999930, 5}), 1e-5));
  EXPECT_TRUE(matches(result("{ y = Mish(x) }"), row({0.865098, 1.943959, 2.986535, 3.997413, 4.999552}), 1e-5));
  EXPECT_TRUE(matches(result("{ y = Swish(x) }"), row({0.731059, 1.761594, 2.857722, 3.928055, 4.966536}), 1e-5));
}

TEST_F(Onnx, IntegerDivisionRoundsTowardZero) {
  const OnnxModel model = load(parse("(int32[4] x) => (int32[4] y) <int32[4] d = {2, -2, 2, -2}> { y = Div(x, d) }"));
  EXPECT_TRUE(matches(run(model, {Buffer::of(i32, {4}, {7, 7, -7, -7})})[0], Buffer::of(i32, {4}, {3, -3, -3, 3})));
}

TEST_F(Onnx, SymbolicDimensionsComeFromInputsOrByName) {
  const auto model = parse("(float[N, ?] a, float[N, 1] b) => (float[N, M] y) { y = Add(a, b) }");
  const std::vector<int64_t> shape = {5, 7};
  EXPECT_EQ(load(model, {.dimensions = {{"N", 5}, {"a.1", 7}}}).outputs[0].extents(), shape);
  EXPECT_EQ(load(model, {.inputs = {Buffer(f32, shape)}}).outputs[0].extents(), shape);
  EXPECT_TRUE(refuses(model, {"input 'a'", "dimension 'N' has no value"}));
  EXPECT_TRUE(refuses(model, {"no symbolic dimension 'batch'", "N, a.1"}, {.dimensions = {{"batch", 1}}}));
  EXPECT_TRUE(refuses(model, {"'N' is 5, but 4"}, {.inputs = {Buffer(f32, shape), Buffer(f32, {4, 1})}}));
  EXPECT_TRUE(refuses(model, {"float32 [N, a.1]", "float64 [5, 7]"}, {.inputs = {Buffer(f64, shape)}}));
}

TEST_F(Onnx, AnInputThatDecidesAShapeMustBeGiven) {
  const auto model = parse("(float[6] x, int64[2] s) => (float[?, ?] y) { t = Abs(s) y = Reshape(x, t) }");
  EXPECT_TRUE(refuses(model, {"node 1 (Reshape)", "input 's'", "must be given"}));
  EXPECT_EQ(load(model, {.inputs = {Buffer(f32, {6}), Buffer::of(i64, {2}, {-2, 3})}}).outputs[0].extents(),
            (std::vector<int64_t>{2, 3}));
}

onnx::ModelProto with_data(const std::string& location, const std::string& offset = "4") {
  auto model = parse("(uint8[2] x) => (uint8[2] y) <uint8[2] w = {0, 0}> { y = Add(x, w) }");
  onnx::TensorProto& w = *model.mutable_graph()->mutable_initializer(0);
  w.clear_int32_data();
  w.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair("location", location), std::pair("offset", offset)}) {
    auto& entry = *w.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model;
}

TEST_F(Onnx, ExternalDataComesOnlyFromTheModelsFolder) {
  folder.write("model/weights/w.bin", "....AB");
  EXPECT_TRUE(matches(load(with_data("weights/w.bin")).parameters[0], Buffer::of(u8, {2}, {'A', 'B'})));
  EXPECT_TRUE(refuses(with_data("weights/w.bin", "5"), {"tensor 'w'", "2 bytes at offset 5", "only 6"}));
  EXPECT_TRUE(refuses(with_data("weights/w.bin", "-1"), {"offset '-1'"}));
  EXPECT_TRUE(refuses(with_data("absent.bin"), {"absent.bin", "No such file"}));

  const std::string outside = folder.write("model-other/w.bin", "....AB");
  std::filesystem::create_symlink(outside, folder / "model/link.bin");
  for (const std::string& location : {outside, std::string("../model-other/w.bin"), std::string("link.bin")}) {
    EXPECT_TRUE(refuses(with_data(location), {"within the model's folder"}));
  }
}

TEST_F(Onnx, AModelThatIsALinkMayKeepItsDataBesideItsTarget) {
  folder.write("blobs/1", with_data("weights").SerializeAsString());
  folder.write("blobs/2", "....AB");
  folder.write("elsewhere", "....CD");
  const std::filesystem::path snapshot = folder / "snapshots/main";
  std::filesystem::create_directories(snapshot);
  std::filesystem::create_symlink("../../blobs/1", snapshot / "model.onnx");
  const auto weights = [&] { return import_onnx(snapshot / "model.onnx").parameters[0]; };

  std::filesystem::create_symlink("../../blobs/2", snapshot / "weights");
  EXPECT_TRUE(matches(weights(), list(u8, {'A', 'B'})));
  std::filesystem::remove(snapshot / "weights");
  folder.write("blobs/weights", "....EF");
  EXPECT_TRUE(matches(weights(), list(u8, {'E', 'F'})));
  std::filesystem::create_symlink("../../elsewhere", snapshot / "weights");
  EXPECT_TRUE(fails_with(weights, {"within the model's folder"}));
}

TEST_F(Onnx, GitLfsPointersAreNamed) {
  const std::string pointer =
      folder.write("model/big", "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n");
  EXPECT_TRUE(fails_with([&] { import_onnx(pointer); }, {"Git LFS pointer", "git lfs pull"}));
  EXPECT_TRUE(fails_with([&] { read_tensor_proto(pointer); }, {"Git LFS pointer"}));
  EXPECT_TRUE(refuses(with_data("big"), {"'big' is a Git LFS pointer"}));
}

TEST_F(Onnx, StaleShapesAndNewerOpsetsRunWithAWarning) {
  std::string warnings;
  const auto extents = [&](const std::string& graph, int opset) {
    warnings.clear();
    const auto warn = [&](const std::string& message) { warnings += message + "\n"; };
    return load(parse(graph, opset), {.warn = warn}).outputs[0].extents();
  };
  EXPECT_EQ(extents("(float[10] x) => (float[6] y) <float[1] s = {0.7}> { y = Resize(x, , s) }", 18),
            std::vector<int64_t>{7});
  EXPECT_EQ(warnings, "output 'y' is declared as float32 [6], but is float32 [7]; the declared shape is ignored\n");
  EXPECT_EQ(extents(R"((float[1, 1, 13, 17] x) => (float[1, 1, 8, 10] y) {
      y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x) })",
                    18),
            (std::vector<int64_t>{1, 1, 7, 9}));
  EXPECT_TRUE(contains(warnings, {"[1, 1, 8, 10]", "[1, 1, 7, 9]"}));

  const std::string relu = "(float[2] x) => (float[2] y) { y = Relu(x) }";
  extents(relu, 99);
  EXPECT_TRUE(contains(warnings, {"opset 99", "the newest that weft knows"}));
  extents(relu, 23);
  EXPECT_EQ(warnings, "");
}

TEST_F(Onnx, NodesWithOneCauseShareALine) {
  std::string nodes;
  for (int i = 0; i < 60; ++i) nodes += fmt::format("a{0} = Loop(x) b{0} = Relu<leak = 1>(x) ", i);
  try {
    load(parse("(float[2] x) => (float[2] y) { " + nodes + "y = Scan(x) }"));
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_TRUE(std::string_view(error.what())
                    .ends_with("model:\n  60 nodes, from node 0 (Loop): the operator is not supported"
                               "\n  60 nodes, from node 1 (Relu): attribute 'leak' is not supported"
                               "\n  node 120 (Scan): the operator is not supported"))
        << error.what();
  }
}

TEST_F(Onnx, OneMessageListsEverythingUnsupported) {
  auto model = parse(R"((float[1, 1, 2] x, string[1] words, int32[1, 1, 2] whole) => (float[?] y) {
    a = Loop(x)
    b = Resize<mode = "area", nearest_mode = "up">(a)
    c = Relu<leak = 1>(b)
    d = Identity(words)
    e = Cast<to = 17>(c)
    f = Conv(whole, whole)
    y = com.example.Relu(e)
  })");
  model.mutable_graph()->mutable_node(0)->set_name("memory");
  EXPECT_TRUE(refuses(model, {"node 'memory' (Loop): the operator is not supported", "node 1 (Resize): mode area",
                              "node 1 (Resize): nearest_mode up", "node 2 (Relu): attribute 'leak'",
                              "node 3 (Identity): type STRING of 'words'", "node 4 (Cast): type FLOAT8E4M3FN",
                              "node 5 (Conv): the input", "floats, not int32", "node 6 (com.example.Relu)"}));
}

TEST_F(Onnx, InconsistentModelsNameTheCause) {
  const std::string head = "(float[2] x) => (float[2] y) ";
  EXPECT_TRUE(refuses(parse(head + "{ y = Add(x, z) }"), {"node 0 (Add)", "'z'"}));
  EXPECT_TRUE(refuses(parse(head + "{ y = Add(x, y) }"), {"node 0 (Add)", "'y'"}));
  EXPECT_TRUE(refuses(parse(head + "{ y = Neg(x) y = Abs(x) }"), {"'y' is defined twice"}));
  EXPECT_TRUE(refuses(parse(head + "{ z = Neg(x) }"), {"output 'y'", "nothing defines it"}));
  EXPECT_TRUE(refuses(parse(head + "{ y = Add(x) }"), {"input 1 is missing"}));
  EXPECT_TRUE(refuses(parse(head + "{ y = Cast<to = 6>(x) }"), {"output 'y'", "float32 [2]", "int32 [2]"}));
  EXPECT_TRUE(refuses(parse(head + "<float[2] w = {1}> { y = Add(x, w) }"), {"tensor 'w'", "2 elements", "holds 1"}));
  EXPECT_TRUE(refuses(parse(head + "<float[3] w = {1, 2, 3}> { y = Add(x, w) }"), {"[2] and [3]"}));
  EXPECT_TRUE(fails_with([&] { import_onnx(folder / "absent.onnx"); }, {"absent.onnx", "No such file"}));
  EXPECT_TRUE(fails_with([&] { read_tensor_proto(folder.write("x.pb", "\x93NUMPY")); }, {"x.pb", "TensorProto"}));
}

TEST_F(Onnx, AFileCutAtAnyByteIsRefused) {
  const std::string bytes = parse(network).SerializeAsString();
  for (size_t size = 0; size < bytes.size(); ++size) {
    const std::string path = folder.write("cut.onnx", bytes.substr(0, size));
    EXPECT_TRUE(fails_with([&] { import_onnx(path, {.dimensions = {{"N", 1}}}); }, {"cut short"})) << size;
  }
}

/// Changes one thing that a writer could get wrong, and leaves the file well-formed.
void mutate(onnx::ModelProto& model, std::mt19937_64& random) {
  const auto below = [&](int count) { return static_cast<int>(random() % count); };
  constexpr std::array<int64_t, 12> numbers = {0,         1,        2, 3, 5, -1, -2, -9, INT32_MAX, int64_t{1} << 40,
                                               INT64_MAX, INT64_MIN};
  const int64_t number = numbers[below(numbers.size())];
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& node = *graph.mutable_node(below(graph.node_size()));
  const onnx::NodeProto other = graph.node(below(graph.node_size()));
  onnx::TensorProto spare;
  onnx::TensorProto& tensor =
      graph.initializer().empty() ? spare : *graph.mutable_initializer(below(graph.initializer_size()));
  const auto change = [&](auto& field, auto value) {
    if (field.empty() || below(4) == 0) return field.Resize(below(field.size() + 2), value);
    field.Set(below(field.size()), value);
  };
  switch (below(12)) {
    case 0:
      node.set_op_type(other.op_type());
      *node.mutable_attribute() = other.attribute();
      break;
    case 1:
      if (node.input_size() > 0)
        node.set_input(below(node.input_size()), below(2) == 0 ? tensor.name() : other.output(0));
      break;
    case 2:
      if (node.input_size() > 0) node.mutable_input()->RemoveLast();
      break;
    case 3:
      node.add_input(below(2) == 0 ? tensor.name() : "");
      break;
    case 4:
      change(*tensor.mutable_dims(), number);
      break;
    case 5:
      change(*tensor.mutable_int64_data(), number);
      break;
    case 6:
      change(*tensor.mutable_float_data(), below(4) == 0 ? NAN : static_cast<float>(number));
      break;
    case 7:
      tensor.set_data_type(below(20));
      break;
    case 8:
      model.mutable_opset_import(0)->set_version(below(30));
      break;
    case 9:
    case 10: {
      if (graph.input().empty()) break;
      auto& type = *graph.mutable_input(below(graph.input_size()))->mutable_type()->mutable_tensor_type();
      auto& extents = *type.mutable_shape()->mutable_dim();
      if (below(4) == 0) {
        type.set_elem_type(below(17));
      } else if (!extents.empty() && below(3) == 0) {
        extents.RemoveLast();
      } else {
        (extents.empty() || below(4) == 0 ? extents.Add() : extents.Mutable(below(extents.size())))
            ->set_dim_value(number);
      }
      break;
    }
    default:
      if (node.attribute_size() == 0) break;
      onnx::AttributeProto& attribute = *node.mutable_attribute(below(node.attribute_size()));
      attribute.set_i(number);
      change(*attribute.mutable_ints(), number);
  }
}

class OnnxMutants : public Onnx {
 protected:
  /// Counts those that run and those that are refused.
  std::pair<int, int> try_mutants(const std::vector<onnx::ModelProto>& models, size_t trials,
                                  const OnnxOptions& options) const {
    std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
    int ran = 0;
    int refused = 0;
    for (size_t trial = 0; trial < trials; ++trial) {
      const onnx::ModelProto& original = models[trial % models.size()];
      onnx::ModelProto model = original;
      for (uint64_t count = random() % 3; count > 0; --count) mutate(model, random);
      std::string bytes = model.SerializeAsString();
      if (bytes == original.SerializeAsString()) bytes[random() % bytes.size()] = static_cast<char>(random());
      try {
        const OnnxModel imported = import_onnx(folder.write("mutant.onnx", bytes), options);
        double work = 0;
        for (const Tensor& tensor : definitions_of(imported.outputs))
          work += volume(tensor.shape()) * (1 + volume(extents_of(tensor->formula.reduce_axes)));
        for (const Tensor& input : imported.inputs) work += volume(input.shape());
        if (work > 1e5) continue;
        std::vector<Buffer> inputs;
        while (inputs.size() + imported.parameters.size() < imported.inputs.size()) {
          inputs.push_back(random_buffer(imported.inputs[inputs.size()], 1));
        }
        run(imported, inputs, ++ran % 40 == 0 ? Engine::automatic : Engine::interpreter);
      } catch (const InternalError& error) {
        ADD_FAILURE() << "trial " << trial << ": " << error.what();
      } catch (const Error&) {
        ++refused;
      }
    }
    return {ran, refused};
  }
};

TEST_F(OnnxMutants, OfTwoNetworksRunOrAreRefused) {
  auto open = parse(network);
  open.mutable_graph()->mutable_output(0)->clear_type();
  const std::vector<onnx::ModelProto> models = {open, parse(R"((float[N, 4, 2, 2] x) => (float[?, ?] y)
      <int64[2] at = {0, -1}, int64[4] times = {1, 2, 1, 1}, int64[1] axis = {0}, int64[2] image = {3, 3},
       int64[2] block = {2, 2}, int64[3] columns = {1, 4, 4}, float[4] s = {1, 2, 3, 4}, int64 lo = {0}, int64 hi = {2}> {
    a = InstanceNormalization(x, s, s)
    b = LRN<size = 3>(a)
    c = DepthToSpace<blocksize = 2>(b)
    d = Reshape(c, columns)
    e = Col2Im(d, image, block)
    f = Tile(e, times)
    g = AveragePool<kernel_shape = [2, 2], ceil_mode = 1, dilations = [1, 1]>(f)
    h = Gather<axis = 2>(g, at)
    i = Squeeze(h, axis)
    j = Unsqueeze(i, axis)
    k = Expand(j, times)
    l = Slice(k, at, image, at, block)
    m = ConstantOfShape(block)
    n = MatMul(k, m)
    o = Range(lo, hi, hi)
    p = ArgMax<axis = 1>(n)
    y = Flatten<axis = 2>(n)
  })")};
  const auto [ran, refused] = try_mutants(models, 2000, {.dimensions = {{"N", 1}}});
  EXPECT_GT(ran, 100);
  EXPECT_GT(refused, 1000);
}

TEST_F(OnnxMutants, OfTheRecordedCasesRunOrAreRefused) {
  std::vector<onnx::ModelProto> models;
  for (RecordedCase& c : recorded_cases()) {
    for (auto& output : *c.model.mutable_graph()->mutable_output()) output.clear_type();
    models.push_back(c.model);
  }
  const auto [ran, refused] = try_mutants(models, 3000, {});
  EXPECT_GT(ran, 300);
  EXPECT_GT(refused, 1500);
}

}  // namespace
}  // namespace weft::testing
