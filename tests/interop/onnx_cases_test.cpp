#include "interop/onnx_cases.h"

#include <weft/interop/onnx.h>
#include <weft/runtime/error.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "support/engines.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

void check_case(Engine engine, const fs::path& folder) {
  std::vector<Buffer> buffers = tensors_in(folder, "input_");
  const OnnxModel model = import_onnx(folder / "model.onnx", {.inputs = buffers});
  buffers.insert(buffers.end(), model.parameters.begin(), model.parameters.end());
  const std::vector<Buffer> actual = run_on(engine, model.outputs, model.inputs, buffers);
  const std::vector<Buffer> expected = tensors_in(folder, "output_");
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    // ONNX 1.12 truncated to bfloat16 where we round, which is one last place at most.
    EXPECT_TRUE(matches(actual[i], expected[i], expected[i].type() == bf16 ? 0x1p-7 : 1e-3, 1e-7));
  }
}

/// Whether the model is refused for something that docs/onnx.md does not claim.
bool is_unclaimed(const fs::path& folder) {
  try {
    import_onnx(folder / "model.onnx");
    return false;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const auto mentions = [&](std::string_view cause) { return message.find(cause) != std::string_view::npos; };
    return std::ranges::any_of(std::initializer_list<std::string_view>{"the operator is not supported", "type STRING",
                                                                       "sequence, map or optional", "training_mode 1"},
                               mentions);
  }
}

class OnnxCases : public ::testing::TestWithParam<Engine> {};

INSTANTIATE_TEST_SUITE_P(On, OnnxCases, ::testing::Values(Engine::interpreter, Engine::automatic),
                         ::testing::PrintToStringParamName());

TEST_P(OnnxCases, OfARecentReleasePass) {
  if (!fs::is_directory(WEFT_ONNX_CASES))
    GTEST_SKIP() << "no cases at " WEFT_ONNX_CASES "; set WEFT_ONNX_CASES in CMake";
  const std::set<fs::path> cases = cases_in(WEFT_ONNX_CASES);
  EXPECT_FALSE(cases.empty());
  for (const fs::path& folder : cases) {
    SCOPED_TRACE(folder.filename());
    EXPECT_NO_THROW(check_case(GetParam(), folder));
  }
}

TEST_P(OnnxCases, OfDebianPassWhereClaimed) {
  const fs::path root = WEFT_ONNX_TESTDATA;
  if (!fs::is_directory(root)) GTEST_SKIP() << "no cases at " << root << "; install libonnx-testdata";
  const std::set<std::string> left_out = {
      // Random masks.
      "test_training_dropout",
      "test_training_dropout_default",
      "test_training_dropout_default_mask",
      "test_training_dropout_mask",
      // weft follows onnxruntime here.
      "test_resize_downsample_scales_linear_align_corners",
      "test_resize_downsample_scales_cubic_align_corners",
      "test_maxunpool_export_with_output_shape",
      // Their branches make sequences.
      "test_if_opt",
      "test_if_seq",
      // Their data contradicts the shape that their model declares.
      "test_castlike_BFLOAT16_to_FLOAT",
      "test_castlike_BFLOAT16_to_FLOAT_expanded",
      "test_castlike_FLOAT_to_BFLOAT16",
      "test_castlike_FLOAT_to_BFLOAT16_expanded",
  };
  int count = 0;
  for (const char* set : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const fs::path& folder : cases_in(root / set)) {
      if (left_out.contains(folder.filename()) || is_unclaimed(folder)) continue;
      SCOPED_TRACE(folder.filename());
      EXPECT_NO_THROW(check_case(GetParam(), folder));
      ++count;
    }
  }
  EXPECT_EQ(count, 961);
}

}  // namespace
}  // namespace weft::testing
