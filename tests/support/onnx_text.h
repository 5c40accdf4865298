#pragma once

#include <gtest/gtest.h>
#include <onnx/defs/parser.h>

#include <string>

namespace weft::testing {

/// A model from a graph in ONNX's text syntax, starting at its inputs.
inline onnx::ModelProto parse(const std::string& graph, int opset = 18) {
  onnx::ModelProto model;
  const std::string text = "<ir_version: 8, opset_import: [\"\": " + std::to_string(opset) + "]> g " + graph;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  EXPECT_TRUE(status.IsOK()) << status.ErrorMessage();
  return model;
}

}  // namespace weft::testing
