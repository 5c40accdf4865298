#include <weft/cli/model.h>
#include <weft/cli/terminal.h>
#include <weft/ir/definition.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/npy.h>

#include <fnmatch.h>
#include <strings.h>

#include <fstream>

namespace weft::cli {
namespace {

bool has_extension(const std::filesystem::path& path, const char* extension) {
  return strcasecmp(path.extension().c_str(), extension) == 0;
}

#ifdef WEFT_WITH_ONNX

Buffer read_proto(const std::filesystem::path& path) { return read_tensor_proto(path); }

std::map<std::string, int64_t> sizes_of(const OnnxModel& model, const std::vector<Buffer>& given) {
  std::map<std::string, int64_t> sizes;
  for (const Tensor& tensor : definitions_of(model.outputs)) {
    for (const Expr& extent : tensor.shape()) {
      for (const Expr& size : sizes_in(extent)) sizes[as<Variable>(size)->name] = typical_of(size, limits::elements);
    }
  }
  for (size_t i = 0; i < given.size(); ++i) {
    for (int axis = 0; axis < given[i].rank(); ++axis) {
      const auto* size = as<Variable>(model.inputs[i].shape()[axis]);
      if (size != nullptr && sizes.contains(size->name)) sizes[size->name] = given[i].shape()[axis];
    }
  }
  return sizes;
}

Case build_model(const std::string& name, const Arguments& arguments) {
  OnnxOptions options{.dimensions = arguments.dimensions,
                      .warn = [&](const std::string& message) { print_warning(arguments.source + ": " + message); },
                      .ranges = arguments.ranges};
  for (const std::string& path : arguments.inputs) options.inputs.push_back(read_array(path));
  const OnnxModel model = import_onnx(arguments.source, options);
  Case built{{name, "model", model.inputs, model.outputs}, model.parameters, options.inputs};
  built.sizes = sizes_of(model, options.inputs);
  for (const OnnxLayer& layer : model.layers) built.flops += layer.flops;
  built.by_layer = [layers = model.layers](const std::vector<Timing>& stages) {
    std::multimap<std::string, double> seconds;
    for (const Timing& stage : stages) seconds.emplace(stage.name, stage.seconds);
    return times_by_layer(layers, seconds);
  };
  return built;
}

#else

[[noreturn]] Buffer read_proto(const std::filesystem::path& path) {
  fail("cannot read '{}': this weft was built without its ONNX component", path.string());
}

Case build_model(const std::string& /*name*/, const Arguments& arguments) { read_proto(arguments.source); }

#endif

}  // namespace

bool is_model(const std::filesystem::path& source) {
  if (has_extension(source, ".onnx")) return true;
  // Looking into a pipe would take its bytes.
  std::error_code error;
  if (!std::filesystem::is_regular_file(source, error)) return false;
  std::string head(8, ' ');
  std::ifstream(source, std::ios::binary).read(head.data(), std::ssize(head));
  // A model opens with the tag of its `ir_version`. A Git LFS pointer is left to the importer, which explains it.
  return head[0] == '\x08' || head == "version ";
}

Entry open_model(const Arguments& arguments) {
  const std::string name = std::filesystem::path(arguments.source).stem();
  if (fnmatch(arguments.case_glob.c_str(), name.c_str(), 0) != 0) {
    fail("a model is one case, here '{}', which does not match '{}'", name, arguments.case_glob);
  }
  return {name, [name, arguments] { return build_model(name, arguments); }};
}

Buffer read_array(const std::filesystem::path& path) {
  return has_extension(path, ".pb") ? read_proto(path) : read_npy(path);
}

}  // namespace weft::cli
