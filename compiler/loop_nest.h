#pragma once

#include <weft/compiler/buffers.h>

namespace weft {

/// The loops of a root stage, with its guests and every stage computed inside them. Reads and writes are `Access`
/// nodes. The inner stages' placements are added to `placements`.
Stmt build_loop_nest(const Graph& graph, int root, Placements& placements);

}  // namespace weft
