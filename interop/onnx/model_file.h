#pragma once

#include <weft/ops/registry.h>
#include <weft/runtime/buffer.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace weft::importer {

struct FileNode {
  std::string name;
  std::string op;                   ///< with its domain in front, unless that is ONNX's own
  std::vector<std::string> inputs;  ///< "" for one that is left out
  std::vector<std::string> outputs;
  Attributes attributes;              ///< one that holds a tensor is here too, as an empty string
  std::optional<Buffer> tensor;       ///< of the attribute `value`
  std::vector<std::string> problems;  ///< attributes that have no counterpart here
  /// Of an If, by attribute. Each defines the outputs of the If.
  std::map<std::string, std::vector<FileNode>> branches;
};

/// A graph's input or output.
struct FileValue {
  using Dimension = std::variant<int64_t, std::string>;

  std::string name;
  std::optional<DType> type;
  std::optional<std::vector<Dimension>> shape;
  std::string unsupported_type = {};  ///< of an output that is declared with one
};

/// An integer type of which several elements share a byte, the first in its lowest bits.
struct PackedType {
  int bits;
  bool is_signed;
};

struct PackedTensor : PackedType {
  std::vector<int64_t> shape;
  Buffer bytes;
};

/// A model, free of protobuf.
struct ModelFile {
  int64_t opset = 0;
  std::vector<FileValue> inputs;  ///< those without an initializer
  std::vector<FileValue> outputs;
  std::map<std::string, Buffer> initializers;
  std::map<std::string, PackedTensor> packed;  ///< the other initializers
  std::map<std::string, std::string>
      unsupported;  ///< the inputs and initializers that weft can't hold, with their types
  std::vector<FileNode> nodes;
};

ModelFile read_model_file(const std::filesystem::path& path);

/// The element type with this number in `TensorProto.DataType`, if weft has it.
std::optional<DType> element_type(int64_t number);
std::optional<PackedType> packed_type(int64_t number);

}  // namespace weft::importer
