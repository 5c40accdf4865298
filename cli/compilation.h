#pragma once

#include <weft/cli/arguments.h>
#include <weft/compiler/kernel.h>
#include <weft/ops/workload.h>

#include <vector>

namespace weft::cli {

/// The CPU of `--target`, with the model of `--machine`.
Target target_of(const Arguments& arguments);

/// The same, for code that is to run here.
Target runnable_target(const Arguments& arguments);

/// The schedule that the command line asks for.
Schedule choose_schedule(const Workload& workload, const Arguments& arguments);

/// Compiles for `--target`, which this machine must be able to run, or takes the kernel from `--cache`.
Kernel compile_to_run(const Schedule& schedule, const Workload& workload, const Arguments& arguments);

/// The same with the schedule that the command line asks for.
Kernel compile_to_run(const Workload& workload, const Arguments& arguments);

/// A kernel with its parameters bound, and the buffers that are left to pass to it.
struct Call {
  Kernel kernel;
  std::vector<Buffer> inputs;
};

/// `buffers` has one for each input of `kernel`.
Call bind_parameters(const Kernel& kernel, std::vector<Buffer> buffers, const BindOptions& options = {});

}  // namespace weft::cli
