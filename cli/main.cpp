#include <weft/cli/commands.h>
#include <weft/compiler/gpu/passes.h>
#include <weft/compiler/kernel.h>
#include <weft/compiler/lower.h>
#include <weft/runtime/error.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/threads.h>
#include <weft/schedules/machine_file.h>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <iostream>
#include <ranges>

namespace weft::cli {
namespace {

constexpr int exit_error = 1;
constexpr int exit_usage = 2;

/// The whole numbers between the colons, or none if there is anything else.
std::vector<int64_t> extents_in(std::string_view text) {
  std::vector<int64_t> extents;
  for (const auto part : std::views::split(text, ':')) {
    int64_t value = -1;
    if (std::from_chars(part.data(), part.data() + part.size(), value).ptr != part.data() + part.size() || value < 0)
      return {};
    extents.push_back(value);
  }
  return extents;
}

void set_dimensions(const std::vector<std::string>& texts, Arguments& arguments) {
  for (const std::string& text : texts) {
    const size_t equals = text.rfind('=');
    const auto extents = extents_in(equals == std::string::npos ? "" : text.substr(equals + 1));
    if (extents.empty() || extents.size() > 3 || !std::ranges::is_sorted(extents)) {
      throw CLI::ValidationError(
          "--dim", text + " is not a name, '=' and an extent, or a rising range such as 1:512 or 1:128:512");
    }
    const std::string name = text.substr(0, equals);
    arguments.dimensions.erase(name);
    arguments.ranges.erase(name);
    if (extents.front() == extents.back()) {
      arguments.dimensions[name] = extents[0];
    } else {
      arguments.ranges[name] = {extents.front(), extents.size() == 3 ? extents[1] : 0, extents.back()};
    }
  }
}

void add_target(CLI::App& command, Arguments& arguments) {
  command.add_option("--threads", arguments.threads, "Threads to use (default: every core)")
      ->check(CLI::Range(1, limits::threads))
      ->option_text("N");
  command.add_option("--target", arguments.target, "A CPU by LLVM's name for it (default: this machine)")
      ->option_text("CPU");
}

/// A subcommand that compiles the cases of a source.
CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description,
                      void (*action)(const Arguments&), Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("SOURCE", arguments.source, "A workload file or an .onnx model")->required();
  command.add_option("--case", arguments.case_glob, "Only the cases whose names match")->option_text("GLOB");
  command
      .add_option("--input", arguments.inputs,
                  "A .npy or .pb file, once for each input in order (default: random data)")
      ->allow_extra_args(false)
      ->option_text("FILE");
  command
      .add_option_function<std::vector<std::string>>(
          "--dim", [&](const auto& texts) { set_dimensions(texts, arguments); },
          "A model's symbolic dimension: N, or a range LEAST:MOST or LEAST:TYPICAL:MOST")
      ->allow_extra_args(false)
      ->option_text("NAME=N");
  add_target(command, arguments);
  const CLI::Option* machine = command.add_option("--machine")
                                   ->description("Predict times with this model from `weft calibrate`")
                                   ->option_text("FILE");
  command.add_flag_callback("--exact", [&] { arguments.inexact = false; }, "No inexact algorithms, such as Winograd's");
  command.add_option("--log", arguments.log, "Use the best schedules of this tuning log")->option_text("FILE");
  command.callback([action, machine, &arguments] {
    set_thread_count(arguments.threads);
    target_named(arguments.target);  // a wrong name fails here, not once for each case
    if (*machine) arguments.model = load_machine_model(machine->as<std::string>());
    action(arguments);
  });
  return command;
}

void add_seconds(CLI::App& command, const std::string& name, double& value, const std::string& description) {
  const auto in_range = [](const std::string& text) {
    const double seconds = std::strtod(text.c_str(), nullptr);
    return seconds > 0 && seconds <= 1e7 ? "" : text + " is not a number of seconds above 0 and up to 1e7";
  };
  command.add_option(name, value, description)->check(in_range)->option_text("N");
}

void add_cache(CLI::App& command, Arguments& arguments) {
  command.add_option("--cache", arguments.cache, "Keep compiled kernels in this folder, which must be trusted")
      ->check([](const std::string& text) { return text.empty() ? "it needs the name of a folder" : ""; })
      ->option_text("DIR");
}

void add_engine(CLI::App& command, Arguments& arguments, const std::vector<std::string>& engines) {
  command.add_option("--engine", arguments.engine, "What computes it (default: jit). The emulator stands in for a GPU")
      ->check(CLI::IsMember(engines));
}

void add_run(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, "run", "Compute one case and save its outputs", run, arguments);
  command.preparse_callback([&](size_t) { arguments.inexact = false; });
  command.add_flag("--inexact", arguments.inexact, "Allow them; run alone is exact by default")->excludes("--exact");
  command.add_option("--output-dir", arguments.output, "Where to write output_0.npy, ...")->required();
  add_engine(command, arguments, {"jit", "interpreter", "emulator"});
  add_cache(command, arguments);
}

void add_bench(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, "bench", "Compile, verify and time each case", bench, arguments);
  add_seconds(command, "--seconds", arguments.seconds, "How long to time each case (default: 0.3)");
  command.add_flag("--json", arguments.json, "Print a JSON object a line");
  command.add_flag("--speedup", arguments.speedup, "Also time the unscheduled loops");
  command.add_flag("--verify", arguments.verify, "Check even a large model, and fail unless a case is confirmed");
  command.add_flag("--profile", arguments.profile, "Also time each root stage and each compiler pass");
  command.add_flag("--perf-map", arguments.perf_map, "Name the kernels for perf, in /tmp/perf-PID.map");
  add_engine(command, arguments, {"jit", "emulator"});
  add_cache(command, arguments);
}

void add_show(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, "show", "Print each case at a stage of compilation", show, arguments);
  std::vector<std::string> stages = {"definition", "schedule"};
  std::ranges::copy(pass_names(), std::back_inserter(stages));
  std::ranges::copy_if(gpu::pass_names(), std::back_inserter(stages),
                       [&](const std::string& name) { return std::ranges::count(stages, name) == 0; });
  stages.insert(stages.end(), {"llvm", "asm"});
  command.add_option("--stage", arguments.stage, "What to print")->required()->check(CLI::IsMember(stages));
}

void add_explain(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, "explain", "Say where each case spends its time, without running it", explain, arguments);
  command.add_flag("--json", arguments.json, "Print a JSON object a line");
}

void set_shard(const std::string& text, Arguments& arguments) {
  const char* last = text.data() + text.size();
  const auto [slash, error] = std::from_chars(text.data(), last, arguments.shard);
  arguments.shards = 0;
  if (error != std::errc() || *slash != '/' || std::from_chars(slash + 1, last, arguments.shards).ptr != last ||
      arguments.shard < 1 || arguments.shard > arguments.shards) {
    throw CLI::ValidationError("--shard", text + " is not K/N with K from 1 to N");
  }
}

void add_tune(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, "tune", "Search for faster schedules, and log them", tune, arguments);
  command.preparse_callback([&](size_t) { arguments.seconds = 0; });
  command.get_option("--log")->required()->description("The log to resume from and append to");
  add_seconds(command, "--seconds", arguments.seconds, "How long to tune each case (default: 20, without --trials)");
  command.add_option("--trials", arguments.trials, "How many candidates to try for each case")
      ->check(CLI::Range(1, 1'000'000'000))
      ->option_text("N");
  command.add_option("--strategy", arguments.strategy, "How to search (default: guided)")
      ->check(CLI::IsMember({"guided", "random", "exhaustive"}));
  command.add_option("--seed", arguments.seed, "The strategy's seed (default: 0)")->option_text("N");
  add_seconds(command, "--timeout", arguments.timeout, "Seconds for one call (default: 2, more for a slow case)");
  add_seconds(command, "--compile-timeout", arguments.compile_timeout,
              "Seconds to compile one candidate (default: 10, more for a large case)");
  command
      .add_option_function<std::string>(
          "--shard", [&](const std::string& text) { set_shard(text, arguments); },
          "Only every Nth of the cases, from the Kth on")
      ->option_text("K/N");
  command.add_flag("--verify", arguments.verify, "Has no effect: every candidate is verified");
  add_engine(command, arguments, {"jit", "emulator"});
}

void add_report(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("report", "Draw tuning logs as one HTML page");
  command.add_option("LOG", arguments.logs, "One log, or several to compare")->required();
  command.add_option("-o,--output", arguments.output, "The page to write")->required()->option_text("FILE.html");
  command.callback([&] { report(arguments); });
}

void add_export(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, "export", "Write one case as an object file with a C header", export_case, arguments);
  command.add_option("-o,--output", arguments.output, "Write PREFIX.o and PREFIX.h")->required()->option_text("PREFIX");
  command.add_option("--name", arguments.name, "The start of the C names (default: the last part of PREFIX)");
  command.add_flag("--shared", arguments.shared, "Also link PREFIX.so");
  command.add_option("--linker", arguments.linker, "The C compiler that links it (default: cc)")->needs("--shared");
}

void add_calibrate(CLI::App& app, Arguments& arguments) {
  CLI::App& command = *app.add_subcommand("calibrate", "Time drawn schedules, and fit the model that ranks them");
  command.preparse_callback([&](size_t) { arguments.seconds = 480; });
  command.add_option("-o,--output", arguments.output, "The model to write")->required()->option_text("FILE");
  add_seconds(command, "--seconds", arguments.seconds, "How long to measure (default: 480)");
  add_target(command, arguments);
  command.add_option("--seed", arguments.seed, "Of the drawn layers (default: 0)")->option_text("N");
  command.add_option("--timings", arguments.timings, "Also write what was measured")->option_text("FILE");
  command.add_option("--refit", arguments.refit, "Measure nothing, and fit to these timings")
      ->excludes("--seconds", "--threads", "--target", "--seed", "--timings")
      ->option_text("FILE");
  command.callback([&] {
    set_thread_count(arguments.threads);
    calibrate(arguments);
  });
}

int execute(int count, char** words) {
  CLI::App app("A tensor-expression compiler: from formulas to verified machine code.", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1);  // with a minimum of 1, a misspelt name would be reported as a missing one
  Arguments arguments;
  add_run(app, arguments);
  add_bench(app, arguments);
  add_show(app, arguments);
  add_explain(app, arguments);
  add_tune(app, arguments);
  add_report(app, arguments);
  add_export(app, arguments);
  add_calibrate(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : exit_usage;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << "A subcommand is required.\n" << app.help();
    return exit_usage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace weft::cli

int main(int count, char** words) {
  try {
    return weft::cli::execute(count, words);
  } catch (const std::bad_alloc&) {
    std::cerr << "weft: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << "weft: " << error.what() << '\n';
  }
  return weft::cli::exit_error;
}
