#include <weft/compiler/explain/findings.h>
#include <weft/compiler/explain/launches.h>
#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>

#include <fmt/format.h>

#include <algorithm>

namespace weft::explanation {
namespace {

// What is worth a finding.
constexpr double least_sector_use = 0.5, most_conflicts = 0.5, much_memory = 1 << 15;
constexpr int64_t least_threads = 1 << 13;

void add_findings(const Explanation::Launch& launch, std::vector<std::string>& findings) {
  if (launch.at_bind || launch.sectors < much_memory) return;
  if (launch.blocks * launch.threads < least_threads) {
    findings.push_back(
        fmt::format("'{}' has only {} threads, in {} blocks, which leaves most of a GPU idle. Bind more of its loops.",
                    launch.name, launch.blocks * launch.threads, launch.blocks));
  }
  if (launch.sector_use < least_sector_use) {
    findings.push_back(
        fmt::format("'{}' uses {} of the memory that its warps request. Let neighbouring threads take neighbouring "
                    "elements, or go through shared memory.",
                    launch.name, percent(launch.sector_use)));
  }
  if (const double conflicts = launch.read_conflicts + launch.write_conflicts;
      conflicts > most_conflicts * launch.shared_accesses) {
    findings.push_back(
        fmt::format("'{}' has {:.1f} bank conflicts for each access to shared memory. Store the axis that its threads "
                    "run along innermost.",
                    launch.name, conflicts / launch.shared_accesses));
  }
}

}  // namespace

void explain_launches(Program& program, const ExprMap<Expr>& sizes, Target target, Explanation& result) {
  const auto value_of = [&](const Expr& expr) { return simplify(expr, {}, sizes).as_integer().value_or(0); };
  std::vector<Timing> timings;
  target.emulated = true;
  run_passes(program, target, timings);
  const MachineCode code = gpu::generate_module(program, target, timings);
  std::vector<std::string> symbols;
  for (const MachineCode::Function& function : code.functions) symbols.push_back(function.symbol);
  const gpu::Emulator emulator(code.objects[0], symbols);
  std::vector<int64_t> size_values;
  for (const Expr& size : program.sizes) size_values.push_back(value_of(size));

  std::map<int, gpu::WarpCounts> by_function;
  for (const Call& call : program.calls) {
    const Function& function = program.functions[call.function];
    std::vector<gpu::Argument> arguments;
    for (const StoragePtr& storage : function.parameters)
      arguments.push_back(
          {nullptr, value_of(storage->size) * byte_size(storage->type), byte_size(storage->type), storage->name});
    arguments.push_back({nullptr, sizeof(gpu::Status), sizeof(int64_t), "status"});
    const int64_t blocks = value_of(function.blocks);
    if (!by_function.contains(call.function)) {
      by_function[call.function] =
          emulator.survey({static_cast<size_t>(call.function), std::min(blocks, gpu::most_blocks), function.threads,
                           arguments, size_values});
    }
    const gpu::WarpCounts& counts = by_function.at(call.function);
    result.launches.push_back(
        {.name = call.name,
         .at_bind = call.at_bind,
         .blocks = blocks,
         .threads = function.threads,
         .shared_bytes = function.shared_bytes,
         .sectors = counts.sectors,
         .sector_use = counts.sectors > 0 ? counts.used_bytes / (gpu::sector_bytes * counts.sectors) : 1,
         .shared_accesses = counts.shared_accesses,
         .read_conflicts = counts.read_conflicts,
         .write_conflicts = counts.write_conflicts});
    add_findings(result.launches.back(), result.findings);
  }
  result.sampled = true;
  result.scratch_bytes = value_of(program.scratch_bytes);
  result.packed_bytes = value_of(program.packed_bytes);
}

}  // namespace weft::explanation
