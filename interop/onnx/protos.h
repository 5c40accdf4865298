#pragma once

#include <weft/interop/onnx/model_file.h>

#include <onnx/onnx_pb.h>

// What the readers of a model's file share.

namespace weft::importer {

/// "FLOAT8E5M2"
std::string type_name(int64_t number);

inline bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// Takes raw data out of `proto`, so that the weights are never held twice. `source` is the file that holds it.
Buffer take_tensor(onnx::TensorProto& proto, const std::filesystem::path& source);
PackedTensor take_packed(onnx::TensorProto& proto, PackedType type, const std::filesystem::path& source);

/// Gives `model` its nodes and initializers. Each call of one of the model's functions is replaced by its body.
void take_graph(onnx::ModelProto& proto, const std::filesystem::path& source, ModelFile& model);

}  // namespace weft::importer
