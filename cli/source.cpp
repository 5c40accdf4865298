#include <weft/cli/model.h>
#include <weft/cli/source.h>
#include <weft/ir/definition.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>

#include <fmt/format.h>

namespace weft::cli {
namespace {

Buffer read_input(const std::string& path, const Tensor& input) {
  Buffer buffer = read_array(path);
  if (buffer.type() != input.type()) {
    fail("'{}' holds {}, but input '{}' takes {}", path, name_of(buffer.type()), input.name(), name_of(input.type()));
  }
  if (buffer.shape() != input.extents()) {
    fail("'{}' has shape [{}], but input '{}' has shape [{}]", path, fmt::join(buffer.shape(), ", "), input.name(),
         fmt::join(input.extents(), ", "));
  }
  return buffer;
}

Buffer random_input(const Tensor& input, uint64_t seed) {
  std::vector<int64_t> extents;
  for (const Expr& extent : input.shape())
    extents.push_back(at_typical_sizes(extent, limits::elements).as_integer().value_or(0));
  return random_buffer(input.type(), extents, seed);
}

}  // namespace

std::vector<Entry> open_source(const Arguments& arguments) {
  if (is_model(arguments.source)) return {open_model(arguments)};
  if (!arguments.dimensions.empty() || !arguments.ranges.empty())
    fail("--dim is for ONNX models, and '{}' is a workload file", arguments.source);
  std::vector<Entry> entries;
  for (const WorkloadLine& line : read_workloads(arguments.source, arguments.case_glob)) {
    entries.push_back({line.name, [line] { return Case{build_workload(line)}; }});
  }
  return entries;
}

Case only_case(const Arguments& arguments) {
  const std::vector<Entry> entries = open_source(arguments);
  if (entries.size() > 1 && entries[0].name == entries[1].name) {
    fail("several cases of '{}' are named '{}'; give each a \"name\" of its own, and choose one with --case",
         arguments.source, entries[0].name);
  }
  if (entries.size() > 1) {
    fail("{} cases of '{}' are selected ('{}', '{}'{}); choose exactly one with --case", entries.size(),
         arguments.source, entries[0].name, entries[1].name, entries.size() > 2 ? ", ..." : "");
  }
  return entries.front().build();
}

std::vector<Buffer> input_buffers(const Case& chosen, const Arguments& arguments) {
  const auto in_source = [&](const Tensor& input) {
    return input->kind == Definition::Kind::parameter && !chosen.parameter_values.empty();
  };
  std::vector<std::string> wanted;
  for (const Tensor& input : chosen.inputs) {
    if (!in_source(input)) wanted.push_back(input.name());
  }
  if (!arguments.inputs.empty() && arguments.inputs.size() != wanted.size()) {
    fail("'{}' takes {} input{} ({}), but --input gave {}", chosen.name, wanted.size(), wanted.size() == 1 ? "" : "s",
         fmt::join(wanted, ", "), arguments.inputs.size());
  }

  std::vector<Buffer> buffers;
  auto value = chosen.parameter_values.begin();
  auto file = arguments.inputs.begin();
  for (const Tensor& input : chosen.inputs) {
    if (in_source(input)) {
      buffers.push_back(*value++);
    } else if (buffers.size() < chosen.input_values.size()) {
      buffers.push_back(chosen.input_values[buffers.size()]);
    } else {
      buffers.push_back(arguments.inputs.empty() ? random_input(input, buffers.size() + 1)
                                                 : read_input(*file++, input));
    }
  }
  return buffers;
}

}  // namespace weft::cli
