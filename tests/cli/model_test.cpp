#include <weft/runtime/files.h>
#include <weft/runtime/npy.h>

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "support/engines.h"
#include "support/errors.h"
#include "support/onnx_text.h"

namespace weft::testing {
namespace {

class Model : public Command {
 protected:
  std::string save(const std::string& graph) const {
    return folder.write("net.onnx", parse(graph).SerializeAsString());
  }

  std::string layers = R"((float[N, 1, 4] x) => (float[N, 1, 2] y) <float[1, 1, 2] w = {1, 2}> {
      c = Conv(x, w) y = MaxPool<kernel_shape = [2]>(c) })";
};

TEST_F(Model, RunTakesShapesFromNpyAndPbFiles) {
  const std::string model =
      save("(float[N] x, int64[2] s) => (float[?, ?] y) <float[1] w = {10}> { t = Mul(x, w) y = Reshape(t, s) }");
  write_npy(folder / "x.npy", Buffer::of(f32, {4}, {1, 2, 3, 4}));
  onnx::TensorProto shape;
  shape.set_data_type(onnx::TensorProto::INT64);
  shape.add_dims(2);
  shape.add_int64_data(2);
  shape.add_int64_data(-1);
  const std::string x = folder / "x.npy";
  const std::string s = folder.write("s.pb", shape.SerializeAsString());

  for (const std::string engine : {"jit", "interpreter"}) {
    const Outcome outcome =
        weft({"run", model, "--input", x, "--input", s, "--engine", engine, "--output-dir", folder / engine});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(matches(read_npy(folder / engine + "/output_0.npy"), Buffer::of(f32, {2, 2}, {10, 20, 30, 40})));
  }
  EXPECT_TRUE(
      contains(weft({"show", model, "--input", x, "--input", s, "--stage", "definition"}).out, {"float32[2, 2]"}));
  const Outcome swapped = weft({"run", model, "--input", s, "--input", x, "--output-dir", folder / "none"});
  EXPECT_EQ(swapped.status, 1);
  EXPECT_TRUE(contains(swapped.err, {"input 'x'", "float32", "int64"}));
}

TEST_F(Model, BenchGivesTheTotalAndEachLayer) {
  const Outcome outcome = weft({"bench", save(layers), "--dim", "N=3", "--seconds", "0.001", "--json"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto line = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(line["name"], "net");
  EXPECT_EQ(line["checked"], 6);
  std::string operators;
  for (const auto& layer : line["layers"]) operators += layer["op"].get<std::string>() + "+";
  EXPECT_EQ(operators, "Conv+MaxPool+");
  EXPECT_TRUE(contains(weft({"bench", save(layers), "--dim", "N=1", "--seconds", "0.001"}).out, {"share", "Conv_0"}));
}

TEST_F(Model, EveryCommandTakesARange) {
  const std::string model = save(layers), two = folder / "two.npy", five = folder / "five.npy";
  write_npy(two, Buffer::of(f32, {2, 1, 4}, {1, 2, 3, 4, 0, 0, 1, 0}));
  write_npy(five, Buffer(f32, {5, 1, 4}));
  const auto with_range = [&](std::vector<std::string> words, const std::string& range = "N=1:4") {
    words.insert(words.begin() + 1, {model, "--dim", range});
    const Outcome outcome = weft(words);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  };
  with_range({"run", "--input", two, "--output-dir", folder / "out"});
  EXPECT_TRUE(matches(read_npy(folder / "out/output_0.npy"), Buffer::of(f32, {2, 1, 2}, {8, 11, 2, 2})));
  EXPECT_TRUE(contains(with_range({"show", "--input", two, "--stage", "definition"}), {"float32[N, 1, 2]"}));
  EXPECT_TRUE(contains(with_range({"bench", "--seconds", "0.001", "--json"}), {R"("checked":8)", R"({"N":4})"}));
  EXPECT_TRUE(contains(with_range({"explain"}, "N=1:3:4"), {"N = 3"}));
  EXPECT_TRUE(contains(with_range({"explain", "--input", two, "--json"}), {R"({"N":2})"}));
  with_range({"export", "-o", folder / "k"});
  EXPECT_TRUE(contains(read_file(folder / "k.h"), {"1 <= N <= 4"}));
  with_range({"tune", "--trials", "2", "--log", folder / "log"});
  EXPECT_TRUE(contains(with_range({"tune", "--trials", "1", "--log", folder / "log"}), {"from the log"}));

  const Outcome outside = weft({"bench", model, "--dim", "N=1:4", "--input", five});
  EXPECT_EQ(outside.status, 1);
  EXPECT_TRUE(contains(outside.err, {"dimension 'N' is from 1 to 4, but 5"}));
}

TEST_F(Model, IsKnownByItsContentsAndItsWarningsArePrinted) {
  const std::string bytes = parse("(float[2] x) => (float[12800, 1] y) { y = Relu(x) }").SerializeAsString();
  for (const std::string name : {"model", "m.onnx.1"}) {
    const Outcome outcome = weft({"run", folder.write(name, bytes), "--output-dir", folder / "out"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(contains(outcome.out, {"float32[2]"}));
    EXPECT_TRUE(contains(outcome.err, {"warning", name, "[12800, 1]"}));
  }
  const Outcome pointer = weft({"bench", folder.write("model", "version https://git-lfs.github.com/spec/v1\n")});
  EXPECT_EQ(pointer.status, 1);
  EXPECT_TRUE(contains(pointer.err, {"Git LFS pointer"}));
}

TEST_F(Model, DimensionsMustBeGivenAndWellFormed) {
  const Outcome missing = weft({"bench", save(layers)});
  EXPECT_EQ(missing.status, 1);
  EXPECT_TRUE(contains(missing.err, {"dimension 'N' has no value"}));
  for (const std::string text : {"N", "N=", "N=-1", "N=2x", "N=1:", "N=:4", "N=4:2", "N=1:9:4", "N=1:2:3:4"}) {
    const Outcome outcome = weft({"bench", save(layers), "--dim", text});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_TRUE(contains(outcome.err, {"--dim", text}));
  }
}

}  // namespace
}  // namespace weft::testing
