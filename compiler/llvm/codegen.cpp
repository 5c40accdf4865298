#include <weft/compiler/laps.h>
#include <weft/compiler/llvm/functions.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/runtime/memory.h>

#include <algorithm>
#include <exception>

namespace weft {
namespace {

/// One module's share of a program's functions.
struct Part {
  std::vector<size_t> functions;
  int64_t statements = 0;
  std::string object;
  std::vector<Timing> timings;
  std::exception_ptr failure;
};

struct Job {
  const Program* program;
  const Target* target;
  std::vector<Part> parts;
};

int64_t count_statements(const Stmt& stmt) {
  int64_t count = 1;
  for_each_child(stmt, [&](const Stmt& child) { count += count_statements(child); });
  return count;
}

void compile_parts(void* closure, int64_t begin, int64_t end, int32_t /*worker*/) {
  Job& job = *static_cast<Job*>(closure);
  for (Part& part : std::span(job.parts).subspan(begin, end - begin)) {
    try {
      Laps laps(part.timings);
      Module module(*job.target);
      for (const size_t index : part.functions) emit_function(module, *job.program, index);
      laps.finish("llvm.emit");
      module.optimize();
      laps.finish("llvm.optimize");
      part.object = module.emit(CodeForm::object);
      laps.finish("llvm.generate");
    } catch (...) {
      part.failure = std::current_exception();
    }
  }
}

}  // namespace

std::string generate(const Program& program, const Target& target, CodeForm form) {
  if (target.is_gpu()) return gpu::generate_kernels(program, target, form);
  Module module(target);
  for (size_t index = 0; index < program.functions.size(); ++index) emit_function(module, program, index);
  module.optimize();
  return module.emit(form);
}

MachineCode generate_objects(const Program& program, const Target& target, std::vector<Timing>& timings) {
  if (target.is_gpu()) return gpu::generate_module(program, target, timings);
  // A module costs about as much as a hundred statements, and its memory grows with its size.
  constexpr int64_t least_statements = 100, most_statements = 4000;
  std::vector<std::pair<int64_t, size_t>> by_size;
  int64_t total = 0;
  for (size_t index = 0; index < program.functions.size(); ++index) {
    total += by_size.emplace_back(count_statements(program.functions[index].body), index).first;
  }
  std::ranges::sort(by_size, std::greater());
  // Threads that compile at once could each find the same memory free, so where it is short they take turns.
  constexpr int64_t ample_bytes_per_thread = 512 << 20;
  ThreadPool pool = default_pool();
  if (!has_address_space(pool.workers * ample_bytes_per_thread)) pool.workers = 1;
  const int64_t wanted =
      std::max(std::min<int64_t>(pool.workers, total / least_statements + 1), total / most_statements);
  Job job{&program, &target, std::vector<Part>(std::min(wanted, std::ssize(by_size)))};
  for (const auto& [statements, index] : by_size) {
    Part& lightest = *std::ranges::min_element(job.parts, {}, &Part::statements);
    lightest.functions.push_back(index);
    lightest.statements += statements;
  }
  if (job.parts.empty()) return {};
  pool.parallel_for(&pool, std::ssize(job.parts), compile_parts, &job);

  MachineCode code{.functions = std::vector<MachineCode::Function>(program.functions.size())};
  std::vector<Timing> phases = job.parts[0].timings;
  for (Part& part : job.parts) {
    if (part.failure) std::rethrow_exception(part.failure);
    for (size_t i = 0; !code.objects.empty() && i < phases.size(); ++i) phases[i].seconds += part.timings[i].seconds;
    for (const size_t index : part.functions)
      code.functions[index] = {program.functions[index].name, static_cast<int>(code.objects.size()), symbol_of(index)};
    code.objects.push_back(std::move(part.object));
  }
  timings.insert(timings.end(), phases.begin(), phases.end());
  return code;
}

}  // namespace weft
