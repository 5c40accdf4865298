#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace weft {

struct OnnxOptions {
  /// Values of symbolic dimensions. One that the model leaves without a name is called "INPUT.AXIS", as in "image.0".
  std::map<std::string, int64_t> dimensions = {};

  /// Values of the first inputs. They give symbolic dimensions, and an operand that decides a shape is taken from here
  /// once and for all.
  std::vector<Buffer> inputs = {};

  /// Is told what is odd about a model that still runs, such as an output whose declared shape is stale.
  std::function<void(const std::string& message)> warn = {};

  /// Dimensions that stay symbolic, such as {"length", {.least = 1, .most = 512}}. Each becomes a size variable of that
  /// name, so that one kernel serves the range. `most` is required.
  std::map<std::string, SizeHints> ranges = {};
};

/// A node of the model that computes something on each call.
struct OnnxLayer {
  std::string name;
  std::string op;
  /// Of convolutions, pooling and matrix products. A range counts as in the given inputs, or else as its `typical` or
  /// `most`.
  double flops = 0;
  std::vector<Tensor> inputs = {};
  std::vector<Tensor> outputs = {};
};

struct OnnxModel {
  /// What `compile` takes: the model's inputs as placeholders, in order, and then the parameters.
  std::vector<Tensor> inputs;
  std::vector<Buffer> parameters;  ///< their values, as `Kernel::bind` takes them
  std::vector<Tensor> outputs;
  std::vector<OnnxLayer> layers;
};

/// The model as ordinary tensors. If it can't be imported, one error lists every cause with its node.
OnnxModel import_onnx(const std::filesystem::path& path, const OnnxOptions& options = {});

struct LayerTime {
  std::string name;
  std::string op;  ///< "Conv+Relu" for layers that run as one
  double flops = 0;
  double seconds = 0;
};

/// Sums the times of a kernel's root stages, given by name, for each layer. A layer whose result is computed inside
/// a later stage counts with the first layer that reads it.
std::vector<LayerTime> times_by_layer(const std::vector<OnnxLayer>& layers,
                                      const std::multimap<std::string, double>& stage_seconds);

/// A serialized TensorProto, as in the `.pb` files of ONNX's test data.
Buffer read_tensor_proto(const std::filesystem::path& path);

}  // namespace weft
