#pragma once

#include <weft/compiler/explain/explain.h>
#include <weft/compiler/program.h>
#include <weft/ir/traverse.h>

namespace weft::explanation {

/// Lowers the program for a GPU, and fills in its launches, its memory and the findings, at these sizes.
void explain_launches(Program& program, const ExprMap<Expr>& sizes, Target target, Explanation& result);

}  // namespace weft::explanation
