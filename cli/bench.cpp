#include <weft/cli/commands.h>
#include <weft/cli/compilation.h>
#include <weft/cli/source.h>
#include <weft/cli/terminal.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/stopwatch.h>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace weft::cli {
namespace {

/// Verifying a larger model takes more than a few seconds.
constexpr double most_flops_to_verify = 3e8;

struct Result {
  std::string op;
  double flops = 0;
  double compile_seconds = 0;
  bool is_from_cache = false;
  std::map<std::string, int64_t> sizes;
  double bind_seconds = 0;
  double seconds = 0;
  double unscheduled_seconds = 0;
  int64_t scratch_bytes = 0;
  int64_t packed_bytes = 0;
  Verdict verdict{.ok = false, .first_mismatch = "a model this large needs --verify"};
  std::vector<LayerTime> layers;
  std::vector<Timing> stages;
  std::vector<Timing> passes;
};

std::vector<Timing> median_profile(const Call& call, const std::vector<Buffer>& outputs, double budget) {
  std::vector<Timing> stages;
  std::vector<std::vector<double>> times;
  const Stopwatch total;
  do {
    stages = call.kernel.profile(call.inputs, outputs);
    times.resize(stages.size());
    for (size_t i = 0; i < stages.size(); ++i) times[i].push_back(stages[i].seconds);
  } while (total.seconds() < budget);
  for (size_t i = 0; i < stages.size(); ++i) stages[i].seconds = median(times[i]);
  return stages;
}

Result measure(const Entry& entry, const Arguments& arguments) {
  const Stopwatch compiling;
  Case chosen = entry.build();
  const Kernel kernel = compile_to_run(chosen, arguments);
  Result result{.op = chosen.op,
                .flops = chosen.flops,
                .compile_seconds = compiling.seconds(),
                .is_from_cache = kernel.is_from_cache(),
                .sizes = chosen.sizes};

  std::vector<Buffer> buffers = input_buffers(chosen, arguments);
  chosen.parameter_values.clear();
  const std::vector<Buffer> for_unscheduled = arguments.speedup ? buffers : std::vector<Buffer>();
  const bool verifies = !chosen.by_layer || chosen.flops <= most_flops_to_verify || arguments.verify;
  if (const Target target = target_of(arguments); target.is_gpu() && !target.emulated) {
    for (Buffer& buffer : buffers) buffer = buffer.to_device(target.device);
  }
  const Stopwatch binding;
  const Call call = bind_parameters(kernel, std::move(buffers), {.keep_parameters = verifies});
  result.bind_seconds = binding.seconds();

  if (verifies) result.verdict = verify(call.kernel, call.inputs);
  const Verdict& verdict = result.verdict;
  if (verdict.outcome() == Verdict::Outcome::wrong)
    fail("wrong in {} of {} elements checked: {}", verdict.mismatches, verdict.checked, verdict.first_mismatch);
  if (!verdict.ok && arguments.verify) fail("not checked: {}", verdict.first_mismatch);

  const std::vector<Buffer> outputs = call.kernel.run(call.inputs);
  const auto time = [&](const Call& timed) {
    return median_seconds([&] { timed.kernel.run(timed.inputs, outputs); }, arguments.seconds);
  };
  result.seconds = time(call);
  result.scratch_bytes = call.kernel.scratch_bytes(call.inputs);
  result.packed_bytes = call.kernel.packed_bytes();
  if (chosen.by_layer) result.layers = chosen.by_layer(median_profile(call, outputs, arguments.seconds));
  if (arguments.profile) {
    result.stages = median_profile(call, outputs, arguments.seconds);
    result.passes = kernel.compile_times();
  }
  if (arguments.speedup) {
    result.unscheduled_seconds =
        time(bind_parameters(compile_to_run(Schedule(chosen.outputs), chosen, arguments), for_unscheduled));
  }
  return result;
}

using Json = nlohmann::ordered_json;

double rounded(double value) { return std::round(value * 1e3) / 1e3; }

void print_json(const Json& object) { fmt::print("{}\n", object.dump(-1, ' ', false, Json::error_handler_t::replace)); }

Json to_json(const std::string& name, const Result& result, const Arguments& arguments) {
  Json object = {{"name", name},
                 {"op", result.op},
                 {"median_us", rounded(result.seconds * 1e6)},
                 {"compile_ms", rounded(result.compile_seconds * 1e3)},
                 {"bind_ms", rounded(result.bind_seconds * 1e3)},
                 {"gflops", rounded(result.flops / result.seconds / 1e9)},
                 {"scratch_bytes", result.scratch_bytes},
                 {"packed_bytes", result.packed_bytes},
                 {"threads", thread_count()},
                 {"target", arguments.target},
                 {"verified", result.verdict.ok},
                 {"checked", result.verdict.checked},
                 {"elements", result.verdict.elements}};
  if (arguments.engine == "emulator") object["emulated"] = true;
  if (!result.sizes.empty()) object["sizes"] = result.sizes;
  if (!arguments.cache.empty()) object["cached"] = result.is_from_cache;
  if (!result.verdict.ok) object["not_checked"] = result.verdict.first_mismatch;
  if (arguments.speedup) object["speedup"] = rounded(result.unscheduled_seconds / result.seconds);
  for (const LayerTime& layer : result.layers) {
    object["layers"].push_back(
        {{"name", layer.name}, {"op", layer.op}, {"median_us", rounded(layer.seconds * 1e6)}, {"flops", layer.flops}});
  }
  for (const Timing& stage : result.stages) {
    object["stages"].push_back({{"name", stage.name}, {"median_us", rounded(stage.seconds * 1e6)}});
  }
  for (const Timing& pass : result.passes) {
    object["passes"].push_back({{"name", pass.name}, {"ms", rounded(pass.seconds * 1e3)}});
  }
  return object;
}

void print_heading(size_t width, const Arguments& arguments) {
  fmt::print("{:<{}}  compile ms   median us  GFLOP/s{}  scratch KiB  packed KiB  verdict\n", "name", width,
             arguments.speedup ? "  speed-up" : "");
}

void print_layers(const std::vector<LayerTime>& layers) {
  if (layers.empty()) return;
  size_t width = 5;
  double total = 0;
  for (const LayerTime& layer : layers) {
    width = std::max(width, layer.name.size());
    total += layer.seconds;
  }
  fmt::print("\n  {:<{}}   median us   share  GFLOP/s  operators\n", "layer", width);
  for (const LayerTime& layer : layers) {
    const std::string rate =
        layer.flops > 0 && layer.seconds > 0 ? fmt::format("{:.1f}", layer.flops / layer.seconds / 1e9) : "";
    fmt::print("  {:<{}}  {:10.1f}  {:5.1f}%  {:>7}  {}\n", layer.name, width, layer.seconds * 1e6,
               100 * layer.seconds / total, rate, layer.op);
  }
}

void print_row(const std::string& name, size_t width, const Result& result, const Arguments& arguments) {
  fmt::print("{:<{}}  {:10.0f}  {:10.1f}  {:7.1f}", name, width, result.compile_seconds * 1e3, result.seconds * 1e6,
             result.flops / result.seconds / 1e9);
  if (arguments.speedup) fmt::print("  {:7.1f}x", result.unscheduled_seconds / result.seconds);
  fmt::print("  {:11}  {:10}  {}\n", (result.scratch_bytes + 1023) / 1024, (result.packed_bytes + 1023) / 1024,
             result.verdict.ok ? fmt::format("ok ({} of {})", result.verdict.checked, result.verdict.elements)
                               : fmt::format("not checked ({})", result.verdict.first_mismatch));
  print_layers(result.layers);

  double total = 0;
  for (const Timing& stage : result.stages) total += stage.seconds;
  for (const Timing& stage : result.stages) {
    fmt::print("  stage {:<{}}  {:10.1f}  {:6.1f}%\n", stage.name, width + 4, stage.seconds * 1e6,
               100 * stage.seconds / total);
  }
  for (const Timing& pass : result.passes) {
    fmt::print("  pass {:<{}}  {:5.1f}\n", pass.name, width - 2, pass.seconds * 1e3);
  }
}

}  // namespace

void bench(const Arguments& arguments) {
  const std::vector<Entry> entries = open_source(arguments);
  size_t width = arguments.profile ? 28 : 4;
  for (const Entry& entry : entries) width = std::max(width, entry.name.size());
  if (arguments.engine == "emulator") print_warning("these are the emulator's times, which say nothing of a GPU's");
  if (!arguments.json) print_heading(width, arguments);

  // One bad case doesn't cost the others their figures.
  std::vector<std::string> failures;
  for (const Entry& entry : entries) {
    try {
      const Result result = measure(entry, arguments);
      if (arguments.json) {
        print_json(to_json(entry.name, result, arguments));
      } else {
        print_row(entry.name, width, result, arguments);
      }
    } catch (const Error& error) {
      failures.push_back(fmt::format("{}: {}", entry.name, error.what()));
      if (!arguments.json) fmt::print("{:<{}}  FAILED\n", entry.name, width);
    }
    std::fflush(stdout);
  }
  if (!failures.empty()) fail("{} of {} cases failed\n{}", failures.size(), entries.size(), fmt::join(failures, "\n"));
}

}  // namespace weft::cli
