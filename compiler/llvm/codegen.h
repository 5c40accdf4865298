#pragma once

#include <weft/compiler/kernel.h>
#include <weft/compiler/machine_code.h>
#include <weft/compiler/program.h>

#include <string>
#include <vector>

namespace weft {

enum class CodeForm : uint8_t { llvm, bitcode, assembly, object };

/// The symbol of the program's function at `index`.
std::string symbol_of(size_t index);

/// All the program's functions, optimized, as one module.
std::string generate(const Program& program, const Target& target, CodeForm form);

/// The same as several object files, made on as many threads.
MachineCode generate_objects(const Program& program, const Target& target, std::vector<Timing>& timings);

/// LLVM's name for the target's CPU, which for "native" is the host's.
std::string cpu_name(const Target& target);

}  // namespace weft
