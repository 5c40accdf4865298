#include <weft/cli/commands.h>
#include <weft/cli/compilation.h>
#include <weft/cli/source.h>
#include <weft/ir/interpreter.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/npy.h>

#include <fmt/format.h>

#include <filesystem>

namespace weft::cli {
namespace {

std::vector<Buffer> compute_outputs(Case chosen, const Arguments& arguments) {
  std::vector<Buffer> buffers = input_buffers(chosen, arguments);
  if (arguments.engine == "interpreter") return interpret(chosen.outputs, chosen.inputs, buffers);
  chosen.parameter_values.clear();
  const Call call = bind_parameters(compile_to_run(chosen, arguments), std::move(buffers), {.keep_parameters = false});
  return call.kernel.run(call.inputs);
}

}  // namespace

void run(const Arguments& arguments) {
  const std::vector<Buffer> outputs = compute_outputs(only_case(arguments), arguments);

  const std::filesystem::path folder = arguments.output;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create the folder '{}': {}", arguments.output, error.message());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::filesystem::path file = folder / fmt::format("output_{}.npy", i);
    write_npy(file, outputs[i]);
    fmt::print("{}: {}[{}]\n", file.string(), name_of(outputs[i].type()), fmt::join(outputs[i].shape(), ", "));
  }
}

}  // namespace weft::cli
