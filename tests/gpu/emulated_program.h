#pragma once

#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/compiler/passes.h>

#include "support/engines.h"

namespace weft::testing {

inline Program lowered_for_gpu(const Schedule& schedule) {
  std::vector<Timing> timings;
  return lower_program(schedule, emulated_gpu(), timings);
}

inline std::shared_ptr<const gpu::Emulator> emulator_of(const Program& program) {
  std::vector<Timing> timings;
  const MachineCode code = gpu::generate_module(program, emulated_gpu(), timings);
  std::vector<std::string> symbols;
  for (const MachineCode::Function& function : code.functions) symbols.push_back(function.symbol);
  return std::make_shared<const gpu::Emulator>(code.objects[0], symbols);
}

}  // namespace weft::testing
