#pragma once

#include <weft/cli/arguments.h>
#include <weft/compiler/kernel.h>
#include <weft/interop/onnx.h>
#include <weft/ops/workload.h>
#include <weft/runtime/buffer.h>

#include <functional>
#include <string>
#include <vector>

namespace weft::cli {

struct Case : Workload {
  /// The values of the parameters among `inputs`, in order, if the source holds them.
  std::vector<Buffer> parameter_values;

  /// The values of the other inputs, if building the case took them from `--input`.
  std::vector<Buffer> input_values;

  /// For a model: its profile by layer, given that by root stage.
  std::function<std::vector<LayerTime>(const std::vector<Timing>&)> by_layer;
};

struct Entry {
  std::string name;
  std::function<Case()> build;
};

/// The cases of SOURCE that `--case` selects, at least one. None is built yet.
std::vector<Entry> open_source(const Arguments& arguments);

/// The same for a subcommand that takes exactly one.
Case only_case(const Arguments& arguments);

/// A buffer for each input of the case: from the source, or else from `--input` in order, or else seeded random data.
std::vector<Buffer> input_buffers(const Case& chosen, const Arguments& arguments);

}  // namespace weft::cli
