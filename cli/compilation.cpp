#include <weft/cli/compilation.h>
#include <weft/ir/definition.h>
#include <weft/runtime/fail.h>
#include <weft/schedules/auto_schedule.h>

namespace weft::cli {

Schedule choose_schedule(const Workload& workload, const Arguments& arguments) {
  return auto_schedule(workload.outputs, {.target = target_named(arguments.target), .inexact = arguments.inexact});
}

Kernel compile_to_run(const Schedule& schedule, const Workload& workload, const Arguments& arguments) {
  const Target target = target_named(arguments.target);
  if (!host_can_run(target)) {
    fail("this machine cannot run code for '{}'; choose another --target, or see the code with `weft show`",
         arguments.target);
  }
  return compile(schedule, workload.inputs, {.target = target, .perf_map = arguments.perf_map});
}

Call bind_parameters(const Kernel& kernel, const std::vector<Buffer>& buffers) {
  std::vector<Buffer> parameters, others;
  for (size_t i = 0; i < buffers.size(); ++i) {
    (kernel.inputs()[i]->kind == Definition::Kind::parameter ? parameters : others).push_back(buffers[i]);
  }
  return {kernel.bind(parameters), others};
}

}  // namespace weft::cli
