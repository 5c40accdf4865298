#include <weft/compiler/kernel.h>
#include <weft/compiler/lower.h>
#include <weft/ir/definition.h>
#include <weft/ir/signature.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/strides.h>
#include <weft/schedules/graph.h>

#include <fuzz/print_case.h>
#include <fuzz/random_views.h>
#include <fuzz/run_case.h>
#include <support/guarded_buffer.h>
#include <support/guarded_scratch.h>
#include <support/guarded_view.h>

#include <algorithm>
#include <iostream>

namespace weft::fuzz {
namespace {

/// Those that the host can run, and the host as if it had AVX-512's vectors, which LLVM splits if it has not, and Arm's
/// dots of bytes.
const std::vector<Target>& targets() {
  static const std::vector<Target> all = [] {
    std::vector<Target> list = {Target::host(), Target::host()};
    list[1].vector_bytes = 64;
    list[1].vector_registers = 32;
    list[1].lane_masks = true;
    list[1].byte_dots = ByteDots::signed_by_signed;
#ifdef __x86_64__
    for (const char* cpu : {"x86-64", "haswell"}) {
      if (const Target target = target_named(cpu); host_can_run(target)) list.push_back(target);
    }
#endif
    for (Target& target : list) target.threads = 3;
    return list;
  }();
  return all;
}

Target draw_target(Machine machine, Choices& setup) {
  if (machine == Machine::cpu) return setup.among(targets());
  Target target = target_named(setup.among({"sm_80", "sm_90"}));
  target.emulated = machine == Machine::emulator;
  return target.emulated || host_can_run(target) ? target : target_named("sm_80");
}

/// Runs the iterations one by one and backward, as changing workers. Unlike real threads it shows, every time, that
/// one iteration depends on another.
void run_backward(const ThreadPool* pool, int64_t count, ThreadPool::Task task, void* closure) {
  for (int64_t i = count; i > 0; --i) task(closure, i - 1, i, static_cast<int32_t>(i % pool->workers));
}

struct Case {
  explicit Case(const Recipe& recipe)
      : setup(recipe.setup),
        target(draw_target(recipe.machine, setup)),
        side(setup.chance(35) ? testing::Side::start : testing::Side::end),
        binds(setup.chance(50)),
        threaded(setup.chance(30)),
        program(random_program(recipe, setup, is_automatic(recipe) || setup.chance(3) ? Scale::large : Scale::small)),
        guards_scratch(setup.chance(50) && !target.is_gpu()) {
    const Numbers numbers = numbers_for_views(recipe);
    Choices views(numbers);
    if (!guards_scratch && (recipe.family == Family::any || recipe.family == Family::constructs) && views.chance(25))
      add_update(program, views);
    const bool is_strided = !guards_scratch && views.chance(50);
    const auto strides_for = [&](const Buffer& buffer, bool distinct) {
      return is_strided && views.chance(70) ? random_strides(buffer, distinct, views) : buffer.strides();
    };
    Sizes sizes;
    sizes.match(program.inputs, program.buffers, "input");
    for (const Buffer& buffer : program.buffers)
      inputs.push_back(testing::guarded_view(buffer, strides_for(buffer, false), side));
    for (const Tensor& output : program.outputs) {
      const Buffer poisoned = testing::poisoned(output.type(), sizes.shape_of(output));
      results.push_back(testing::guarded_view(poisoned, strides_for(poisoned, true), side));
    }
  }

  static bool is_automatic(const Recipe& recipe) {
    return !recipe.steps.empty() && recipe.steps[0][0] == static_cast<uint32_t>(Move::automatic);
  }

  Choices setup;
  Target target;
  testing::Side side;
  bool binds;
  bool threaded;
  Program program;
  bool guards_scratch;  ///< such a run bypasses `Kernel`, so its buffers are dense and separate
  std::vector<Buffer> inputs;
  std::vector<Buffer> results;
};

/// Makes an output the buffer of an input, trying each pair that fits until the kernel accepts one. Returns the
/// outputs.
std::vector<Buffer> run_in_place_if_possible(const Kernel& kernel, const std::vector<Buffer>& inputs,
                                             const std::vector<Buffer>& separate, const ThreadPool& pool,
                                             Outcome& outcome) {
  for (size_t input = inputs.size(); input-- > 0;) {
    const Buffer& old = inputs[input];
    if (kernel.inputs()[input]->kind != Definition::Kind::placeholder || old.size() == 0 ||
        repeats_elements(old) != false)
      continue;
    for (size_t output = 0; output < separate.size(); ++output) {
      const DType type = separate[output].type();
      if (separate[output].shape() != old.shape() || byte_size(type) != byte_size(old.type())) continue;
      std::vector<Buffer> results = separate;
      results[output] = Buffer::view(old.data(), type, old.shape(), old.strides());
      try {
        kernel.run(inputs, results, pool);
        outcome.in_place = true;
        return results;
      } catch (const CallError& error) {
        if (std::string_view(error.what()).find("cannot update it in place") == std::string_view::npos) throw;
        ++outcome.refused_updates;
      }
    }
  }
  kernel.run(inputs, separate, pool);
  return separate;
}

std::vector<Buffer> run_as_users_do(const Schedule& schedule, const Case& drawn, const ThreadPool& pool,
                                    Outcome& outcome) {
  Kernel kernel = compile(schedule, drawn.program.inputs, {.target = drawn.target});
  std::vector<Buffer> parameters, arguments;
  for (size_t i = 0; i < drawn.inputs.size(); ++i) {
    const bool bound = drawn.binds && drawn.program.inputs[i]->kind == Definition::Kind::parameter;
    (bound ? parameters : arguments).push_back(drawn.inputs[i]);
  }
  if (!parameters.empty()) kernel = kernel.bind(parameters);
  return run_in_place_if_possible(kernel, arguments, drawn.results, pool, outcome);
}

void run_and_compare(const Recipe& recipe, const Case& drawn, Outcome& outcome) {
  const Program& program = drawn.program;
  const Schedule schedule = random_schedule(recipe, program, drawn.target, outcome.coverage);

  if (drawn.target.is_gpu()) {
    const std::string loops = lower(schedule, {.target = drawn.target});
    outcome.shares_memory = loops.find("for the block") != std::string::npos;
    outcome.shuffles = loops.find(".other") != std::string::npos;
  }

  std::vector<Buffer> given, results = drawn.results;
  for (const Buffer& input : drawn.inputs) given.push_back(input.copy());
  const ThreadPool pool = drawn.threaded ? default_pool() : ThreadPool{.parallel_for = run_backward, .workers = 3};
  if (drawn.guards_scratch) {
    testing::run_with_guarded_scratch(schedule, drawn.target, program.inputs, drawn.inputs, results, pool, drawn.side);
  } else {
    results = run_as_users_do(schedule, drawn, pool, outcome);
  }
  outcome.strided =
      !std::ranges::all_of(drawn.inputs, &Buffer::is_dense) || !std::ranges::all_of(results, &Buffer::is_dense);

  if (!std::ranges::all_of(results, testing::gaps_intact)) fail("the kernel wrote beside an output");
  const Verdict verdict =
      verify_results(program.outputs, results, program.inputs, given, {}, schedule.graph().error_bound());
  if (verdict.outcome() == Verdict::Outcome::wrong)
    fail("{} elements differ: {}", verdict.mismatches, verdict.first_mismatch);
  outcome.confirmed = verdict.ok;
  outcome.guarded_scratch = drawn.guards_scratch;
  outcome.checked = verdict.checked;
  outcome.elements = verdict.elements;
}

}  // namespace

Outcome run_case(const Recipe& recipe) {
  const Case drawn(recipe);
  Outcome outcome;
  try {
    run_and_compare(recipe, drawn, outcome);
  } catch (const CallError& error) {
    // Which elements are computed depends on the schedule, so a bad index need only be harmless.
    if (!drawn.program.has_bad_index || std::string_view(error.what()).find("out of range") == std::string_view::npos)
      throw;
    outcome.bad_index = true;
  } catch (const ScheduleError& error) {
    const std::string_view message = error.what();
    outcome.too_large =
        std::ranges::any_of(std::array{"there is room for", "iterations to", "cannot stay in registers"},
                            [&](const char* words) { return message.find(words) != message.npos; });
    if (!outcome.too_large || Case::is_automatic(recipe)) throw;
  }
  return outcome;
}

void print_case(const Recipe& recipe) {
  const Case drawn(recipe);
  const Target& target = drawn.target;
  std::cout << to_cpp(drawn.program)
            << fmt::format(
                   "Target target = target_named(\"{}\");\n"
                   "target.vector_bytes = {}, target.vector_registers = {}, target.lane_masks = {};\n"
                   "target.byte_dots = ByteDots{{{}}};\n",
                   target.cpu, target.vector_bytes, target.vector_registers, target.lane_masks,
                   static_cast<int>(target.byte_dots))
            << (target.emulated ? "target.emulated = true;\n" : "") << "Schedule schedule(outputs);\n"
            << std::flush;
  for (const auto& [role, buffers] : {std::pair("input", &drawn.inputs), std::pair("output", &drawn.results)}) {
    for (size_t i = 0; i < buffers->size(); ++i) {
      if ((*buffers)[i].is_dense()) continue;
      std::cout << fmt::format("// The case gives {} {} the strides [{}].\n", role, i,
                               fmt::join((*buffers)[i].strides(), ", "))
                << std::flush;
    }
  }
  Coverage coverage;
  std::cout << random_schedule(recipe, drawn.program, target, coverage)
            << "std::cout << verify(compile(schedule, inputs, {.target = target}), buffers);\n";
}

}  // namespace weft::fuzz
