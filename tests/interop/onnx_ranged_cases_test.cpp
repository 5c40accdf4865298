// Published and recorded cases with an axis made a range. Each is refused, or gives what the import at one size gives.

#include <weft/runtime/error.h>
#include <weft/runtime/files.h>

#include <cstring>
#include <numeric>
#include <optional>

#include "interop/onnx_cases.h"
#include "interop/onnx_fixture.h"

namespace weft::testing {
namespace {

using Axes = std::vector<std::pair<int, int>>;  // each an input and one of its axes

/// With its elements repeated or cut off, so that indices stay valid.
Buffer refilled(const Buffer& data, const std::vector<int64_t>& shape) {
  Buffer result(data.type(), shape);
  for (int64_t at = 0; at < result.bytes(); at += data.bytes())
    std::memcpy(static_cast<char*>(result.data()) + at, data.data(), std::min(data.bytes(), result.bytes() - at));
  return result;
}

/// An axis of the first input, and in each other input of several axes or of floats, the likeliest one to match it.
Axes axes_like(const std::vector<Buffer>& inputs, int axis) {
  Axes axes = {{0, axis}};
  for (int i = 1; i < std::ssize(inputs); ++i) {
    const int rank = inputs[i].rank();
    if (rank <= 1 && !is_float(inputs[i].type()) && inputs[i].shape() != inputs[0].shape()) continue;
    for (const int other : {axis + rank - inputs[0].rank(), axis}) {
      if (other < 0 || other >= rank || inputs[i].shape()[other] != inputs[0].shape()[axis]) continue;
      axes.emplace_back(i, other);
      break;
    }
  }
  return axes;
}

class OnnxRangedCases : public Onnx {
 protected:
  std::optional<std::vector<Buffer>> at_one_size(const onnx::ModelProto& file,
                                                 const std::vector<Buffer>& inputs) const {
    try {
      return run(load(file, {.inputs = inputs}), inputs, Engine::interpreter);
    } catch (const InternalError&) {
      throw;
    } catch (const Error&) {
      return {};
    }
  }

  /// Returns false if the range is refused.
  bool check(onnx::ModelProto file, const std::vector<Buffer>& inputs, int axis, Engine engine) const {
    const Axes axes = axes_like(inputs, axis);
    const int64_t extent = inputs[0].shape()[axis];
    for (const auto& [input, place] : axes) {
      auto* shape = file.mutable_graph()->mutable_input(input)->mutable_type()->mutable_tensor_type()->mutable_shape();
      if (place >= shape->dim_size()) return false;
      shape->mutable_dim(place)->set_dim_param("ranged");
    }
    OnnxModel model;
    try {
      model = load(file, {.inputs = inputs, .ranges = {{"ranged", {.least = 1, .most = extent + 2}}}});
    } catch (const InternalError&) {
      throw;
    } catch (const Error& error) {
      EXPECT_TRUE(contains(error.what(), {"node ", "dimension 'ranged' is from 1 to"}));
      return false;
    }
    for (const int64_t size : {int64_t{1}, extent, extent + 1}) {
      std::vector<Buffer> resized = inputs;
      for (const auto& [input, place] : axes) {
        std::vector<int64_t> shape = inputs[input].shape();
        shape[place] = size;
        resized[input] = refilled(inputs[input], shape);
      }
      const auto expected = at_one_size(file, resized);
      if (!expected) continue;
      const std::vector<Buffer> actual = run(model, resized, size > extent ? engine : Engine::interpreter);
      for (size_t i = 0; i < actual.size(); ++i) {
        const double tolerance = byte_size(actual[i].type()) < 4 ? 1e-2 : 1e-4;
        EXPECT_TRUE(matches(actual[i], (*expected)[i], tolerance, tolerance / 10)) << "at size " << size;
      }
    }
    return true;
  }
};

TEST_F(OnnxRangedCases, RecordedOnesAreRightOrRefused) {
  int served = 0, tried = 0;
  for (const RecordedCase& c : recorded_cases()) {
    if (c.inputs.empty() || c.inputs[0].size() == 0) continue;
    for (int axis = 0; axis < c.inputs[0].rank(); ++axis) {
      SCOPED_TRACE(c.graph + ", axis " + std::to_string(axis));
      const Engine engine = ++tried % 8 == 0 ? Engine::automatic : Engine::interpreter;
      EXPECT_NO_THROW(served += check(c.model, c.inputs, axis, engine) ? 1 : 0);
    }
  }
  EXPECT_GE(served, 0.6 * tried);
  EXPECT_GE(tried, 350);
}

TEST_F(OnnxRangedCases, PublishedOnesAreRightOrRefused) {
  const std::filesystem::path root = std::filesystem::path(WEFT_ONNX_TESTDATA) / "node";
  if (!std::filesystem::is_directory(root)) GTEST_SKIP() << "no cases at " << root << "; install libonnx-testdata";
  int served = 0, tried = 0;
  for (const std::filesystem::path& source : cases_in(root)) {
    onnx::ModelProto file;
    ASSERT_TRUE(file.ParseFromString(read_file(source / "model.onnx")));
    std::vector<Buffer> inputs;
    try {
      inputs = tensors_in(source, "input_");
    } catch (const Error&) {
      continue;  // strings and sequences
    }
    if (inputs.empty() || inputs[0].size() == 0 || inputs[0].size() > 500 || !at_one_size(file, inputs)) continue;
    for (int axis = 0; axis < inputs[0].rank(); ++axis) {
      SCOPED_TRACE(source.filename().string() + ", axis " + std::to_string(axis));
      const Engine engine = ++tried % 16 == 0 ? Engine::automatic : Engine::interpreter;
      EXPECT_NO_THROW(served += check(file, inputs, axis, engine) ? 1 : 0);
    }
  }
  EXPECT_GE(served, 0.8 * tried);
  EXPECT_GE(tried, 1500);
}

}  // namespace
}  // namespace weft::testing
