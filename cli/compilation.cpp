#include <weft/cli/compilation.h>
#include <weft/cli/terminal.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/ir/definition.h>
#include <weft/runtime/fail.h>
#include <weft/tuner/tune.h>

namespace weft::cli {
namespace {

CompileOptions options_to_run(const Arguments& arguments) {
  return {.target = runnable_target(arguments),
          .perf_map = arguments.perf_map,
          .cache = arguments.cache,
          .warn = print_warning};
}

}  // namespace

Target target_of(const Arguments& arguments) {
  Target target = target_named(arguments.target);
  target.model = arguments.model;
  target.emulated = arguments.engine == "emulator";
  if (target.emulated && !target.is_gpu())
    fail("the emulator runs code for a GPU. Add --target sm_80 or --target sm_90.");
  return target;
}

Target runnable_target(const Arguments& arguments) {
  Target target = target_of(arguments);
  if (target.is_gpu()) require_runnable(target);
  if (!host_can_run(target)) {
    fail("this machine cannot run code for '{}'; choose another --target, or see the code with `weft show`",
         arguments.target);
  }
  return target;
}

Schedule choose_schedule(const Workload& workload, const Arguments& arguments) {
  const AutoScheduleOptions options{.target = target_of(arguments), .inexact = arguments.inexact};
  if (arguments.log.empty()) return auto_schedule(workload.outputs, options);
  if (!std::filesystem::exists(arguments.log)) fail("cannot read the log '{}': there is no such file", arguments.log);
  return best_schedule(workload.outputs, arguments.log, options,
                       [&](const std::string& message) { print_warning(workload.name + ": " + message); });
}

Kernel compile_to_run(const Schedule& schedule, const Workload& workload, const Arguments& arguments) {
  return compile(schedule, workload.inputs, options_to_run(arguments));
}

Kernel compile_to_run(const Workload& workload, const Arguments& arguments) {
  if (!arguments.log.empty()) return compile_to_run(choose_schedule(workload, arguments), workload, arguments);
  return auto_compile(workload.outputs, workload.inputs, options_to_run(arguments), arguments.inexact);
}

Call bind_parameters(const Kernel& kernel, std::vector<Buffer> buffers, const BindOptions& options) {
  std::vector<Buffer> parameters, others;
  for (size_t i = 0; i < buffers.size(); ++i) {
    (kernel.inputs()[i]->kind == Definition::Kind::parameter ? parameters : others).push_back(std::move(buffers[i]));
  }
  return {kernel.bind(std::move(parameters), options), others};
}

}  // namespace weft::cli
