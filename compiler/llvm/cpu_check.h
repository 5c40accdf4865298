#pragma once

#include <weft/compiler/llvm/routine.h>

namespace weft {

/// Makes the routine fail, naming what is missing, on a machine that lacks instructions of the module's target.
void require_cpu(Routine& routine);

}  // namespace weft
