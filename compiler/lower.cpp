#include <weft/compiler/gpu/passes.h>
#include <weft/compiler/laps.h>
#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/lower.h>
#include <weft/compiler/passes.h>
#include <weft/ir/print.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace weft {
namespace {

struct Pass {
  std::string_view name;
  Stmt (*run)(const Stmt&, const Target&);
};

constexpr std::string_view first_pass = "loops", last_pass = "memory";

constexpr std::array<Pass, 7> statement_passes = {{
    {"tighten", tighten_loops},
    {"partition", partition_loops},
    {"checks", hoist_checks},
    {"unroll", unroll_loops},
    {"vectorize", vectorize_loops},
    {"merge_stores", merge_stores},
    {"carry", carry_values},
}};

}  // namespace

void require_cpu_schedule(const Program& program, const Target& target) {
  if (program.is_for_gpus)
    fail<ScheduleError>("the schedule has steps for a GPU, but the target is the CPU '{}'. Name one such as sm_90.",
                        target.cpu);
}

void run_passes(Program& program, const Target& target, std::vector<Timing>& timings, std::string_view last,
                std::string_view done) {
  if (target.is_gpu()) return gpu::run_passes(program, target, timings, last);
  require_cpu_schedule(program, target);
  Laps laps(timings);
  const auto* first =
      done.empty() ? statement_passes.begin() : std::ranges::find(statement_passes, done, &Pass::name) + 1;
  for (const Pass& pass : std::span(first, statement_passes.end())) {
    for (Function& function : program.functions) function.body = pass.run(function.body, target);
    laps.finish(pass.name);
    if (last == pass.name) return;
  }
  plan_memory(program);
  laps.finish(last_pass);
}

Program lower_program(const Schedule& schedule, const Target& target, std::vector<Timing>& timings,
                      std::string_view last) {
  Laps laps(timings);
  Program program = build_program(schedule.graph());
  laps.finish(first_pass);
  if (last != first_pass) run_passes(program, target, timings, last);
  return program;
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names = {std::string(first_pass)};
  for (const Pass& pass : statement_passes) names.emplace_back(pass.name);
  names.emplace_back(last_pass);
  return names;
}

std::string to_string(const Program& program) {
  std::string text;
  for (const Slot& slot : program.slots) {
    const Storage& storage = *slot.storage;
    if (storage.scope != Storage::Scope::packed && storage.scope != Storage::Scope::scratch) continue;
    text += fmt::format("{} {}: {}[{}]{}\n", storage.scope == Storage::Scope::packed ? "packed" : "scratch",
                        storage.name, name_of(storage.type), to_string(storage.size),
                        slot.offset.defined() ? " at byte " + to_string(slot.offset) : "");
  }
  std::vector<bool> printed(program.functions.size());
  for (const Call& call : program.calls) {
    const Function& function = program.functions[call.function];
    text += fmt::format("{} {}:", call.at_bind ? "bind" : "compute", call.name);
    text += printed[call.function] ? fmt::format(" as {}\n", function.name) : "\n" + Printer().print(function.body, 1);
    printed[call.function] = true;
  }
  return text;
}

std::string lower(const Schedule& schedule, const LowerOptions& options) try {
  const StandardFloats floats;
  std::vector<std::string> known = options.target.is_gpu() ? gpu::pass_names() : pass_names();
  known.insert(known.end(), {"llvm", "asm"});
  if (std::ranges::count(known, options.after) == 0)
    fail("there is no pass named '{}'. Choose one of: {}.", options.after, fmt::join(known, ", "));
  std::vector<Timing> timings;
  const Program program = lower_program(schedule, options.target, timings, options.after);
  if (options.after == "llvm") return generate(program, options.target, CodeForm::llvm);
  return options.after == "asm" ? generate(program, options.target, CodeForm::assembly) : to_string(program);
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

}  // namespace weft
