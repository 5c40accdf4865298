#include <weft/calibration/calibrate.h>
#include <weft/cli/commands.h>
#include <weft/cli/compilation.h>
#include <weft/cli/terminal.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>
#include <weft/schedules/rules/model/model_file.h>

#include <unistd.h>

namespace weft::cli {
namespace {

using calibration::Timings;

/// Minutes of measuring should not end in finding that the result has nowhere to go.
void check_writable(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) fail("cannot write '{}': it is a folder", path.string());
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path() / ".";
  if (access(std::filesystem::exists(path) ? path.c_str() : folder.c_str(), W_OK) != 0)
    fail("cannot write '{}': {}", path.string(), std::generic_category().message(errno));
}

Timings measure(const Arguments& arguments) {
  if (target_of(arguments).is_gpu()) fail("the machine model is for CPUs. `weft tune` measures schedules on a GPU.");
  Target target = runnable_target(arguments);
  // Whatever CPU the code is for, it runs on this one.
  const Target host = Target::host();
  target.l1_bytes = host.l1_bytes;
  target.l2_bytes = host.l2_bytes;
  target.l3_bytes = host.l3_bytes;
  if (target.vector_bytes == host.vector_bytes) target.core = host.core;

  const auto show_progress = [&](const Timings& so_far, double seconds) {
    if (is_terminal())
      show_status(fmt::format("timed {} layers, {:.0f} of {:.0f} s", so_far.layers.size(), seconds, arguments.seconds));
  };
  Timings timings = calibration::measure({target, arguments.seconds, arguments.seed, show_progress});
  if (is_terminal()) show_status("");
  if (!arguments.timings.empty()) write_timings(arguments.timings, timings);
  return timings;
}

}  // namespace

void calibrate(const Arguments& arguments) {
  check_writable(arguments.output);
  if (!arguments.timings.empty()) check_writable(arguments.timings);
  for (const std::string& other : {arguments.timings, arguments.refit}) {
    if (!other.empty() && std::filesystem::weakly_canonical(std::filesystem::absolute(other)) ==
                              std::filesystem::weakly_canonical(std::filesystem::absolute(arguments.output)))
      fail("the model would overwrite the timings in '{}'; give -o another name", other);
  }
  const Timings timings = arguments.refit.empty() ? measure(arguments) : calibration::read_timings(arguments.refit);
  const Target& target = timings.target;
  const calibration::CountedTimings counted = count_timings(timings);
  if (counted.stale > 0)
    print_warning(fmt::format("left out {} schedules whose plans the rules no longer offer", counted.stale));
  if (counted.fitted.empty()) fail("there is no layer with two timed schedules to fit");

  const MachineModel model = fit_model(counted.fitted, target);
  size_t schedules = 0;
  for (const calibration::Samples& layer : counted.fitted) schedules += layer.size();
  const std::string origin =
      fmt::format("{} schedules of {} layers, with {}-bit vectors on {} threads of {}", schedules,
                  counted.fitted.size(), 8 * target.vector_bytes, target.threads, timings.machine);
  write_file(arguments.output, rules::to_json(model, origin));
  print_line(fmt::format("Fitted to {}, and wrote {}.", origin, arguments.output));
  if (counted.held_out.empty()) return;

  print_line(fmt::format("On {} other layers:", counted.held_out.size()));
  const auto print_accuracy = [&](const char* name, const MachineModel& one) {
    const calibration::Accuracy accuracy = accuracy_of(one, counted.held_out, target);
    print_line(
        fmt::format("  {}: its first choice takes {:.3f} times as long as the best; predictions are off by {:.0f}%",
                    name, accuracy.regret, 100 * (accuracy.error - 1)));
  };
  print_accuracy("this model", model);
  print_accuracy("weft's own", rules::model_of(target));
}

}  // namespace weft::cli
