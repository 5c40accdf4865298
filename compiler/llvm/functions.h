#pragma once

#include <weft/compiler/llvm/module.h>
#include <weft/compiler/program.h>

namespace weft {

/// Adds the program's function at `index` to the module, as a `NativeFunction` named `symbol_of(index)`.
LLVMValueRef emit_function(Module& module, const Program& program, size_t index);

}  // namespace weft
