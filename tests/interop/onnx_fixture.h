#pragma once

#include <weft/interop/onnx.h>

#include <gtest/gtest.h>

#include "support/engines.h"
#include "support/errors.h"
#include "support/onnx_text.h"
#include "support/temporary_directory.h"

namespace weft::testing {

/// A line of onnx_operator_cases.jsonl, which record_onnx_operators.py writes.
struct RecordedCase {
  std::string graph;
  onnx::ModelProto model;
  std::vector<Buffer> inputs = {};
  std::vector<Buffer> outputs = {};
};

std::vector<RecordedCase> recorded_cases();

class Onnx : public ::testing::Test {
 protected:
  OnnxModel load(const onnx::ModelProto& model, const OnnxOptions& options = {}) const {
    return import_onnx(folder.write("model/model.onnx", model.SerializeAsString()), options);
  }

  ::testing::AssertionResult refuses(const onnx::ModelProto& model, std::initializer_list<std::string_view> parts,
                                     const OnnxOptions& options = {}) const {
    return fails_with([&] { load(model, options); }, parts);
  }

  static std::vector<Buffer> run(const OnnxModel& model, std::vector<Buffer> buffers,
                                 Engine engine = Engine::automatic) {
    buffers.insert(buffers.end(), model.parameters.begin(), model.parameters.end());
    return run_on(engine, model.outputs, model.inputs, buffers);
  }

  /// Whether the graph has these outputs on the interpreter and on the JIT.
  ::testing::AssertionResult gives(const std::string& graph, const std::vector<Buffer>& inputs,
                                   const std::vector<Buffer>& expected, double relative = 0) const {
    const OnnxModel model = load(parse(graph, 23), {.inputs = inputs});
    for (const Engine engine : {Engine::interpreter, Engine::automatic}) {
      const std::vector<Buffer> results = run(model, inputs, engine);
      for (size_t i = 0; i < results.size(); ++i) {
        auto result = matches(results[i], expected.at(i), relative);
        if (!result) return result << "\nin output " << i << " on " << ::testing::PrintToString(engine);
      }
    }
    return ::testing::AssertionSuccess();
  }

  static Buffer list(DType type, const std::vector<double>& values) {
    return Buffer::of(type, {std::ssize(values)}, values);
  }

  TemporaryDirectory folder;
};

}  // namespace weft::testing
