#pragma once

#include <weft/cli/arguments.h>
#include <weft/compiler/kernel.h>
#include <weft/interop/onnx.h>
#include <weft/ops/workload.h>
#include <weft/runtime/buffer.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace weft::cli {

struct Case : Workload {
  /// The values of the parameters among `inputs`, in order, if the source holds them.
  std::vector<Buffer> parameter_values;

  /// The values of the other inputs, if building the case took them from `--input`.
  std::vector<Buffer> input_values;

  /// The size of each ranged dimension that the outputs depend on, as `input_buffers` has it.
  std::map<std::string, int64_t> sizes;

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
/// In that, a ranged dimension has its typical size, or else its greatest.
std::vector<Buffer> input_buffers(const Case& chosen, const Arguments& arguments);

}  // namespace weft::cli
