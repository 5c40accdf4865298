#pragma once

#include <weft/schedules/graph.h>

namespace weft {

/// Whether the stage is computed inside a loop that is bound to threads, so that each thread has a copy of its own.
bool is_in_thread(const Graph& graph, int id);

/// Throws a `ScheduleError` unless a GPU can run the stage's bound loops where they are, and store it as it asks.
void check_bindings(const Graph& graph, int id);

}  // namespace weft
