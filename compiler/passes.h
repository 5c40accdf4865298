#pragma once

#include <weft/compiler/kernel.h>
#include <weft/compiler/program.h>
#include <weft/ir/bounds.h>
#include <weft/runtime/target.h>
#include <weft/schedules/graph.h>

namespace weft {

/// Builds each root stage's loop nest, with regions, guards and accumulators, and orders the calls.
Program build_program(const Graph& graph);

/// Simplifies under `facts`, and drops loops and branches that they decide.
Stmt simplify(const Stmt& stmt, const Facts& facts = {});

/// Moves guards out of the loops that they don't depend on, and turns them into the bounds or strides of the others.
Stmt tighten_loops(const Stmt& stmt, const Target& target);

/// Specializes loop bodies for the borders and tails, which leaves the steady state free of tests.
Stmt partition_loops(const Stmt& stmt, const Target& target);

/// Where a whole tile makes the same check of an index, as for a looked-up row, makes it once before the tile.
Stmt hoist_checks(const Stmt& stmt, const Target& target);

Stmt unroll_loops(const Stmt& stmt, const Target& target);

/// Turns vectorized loops into vector operations. From here on `select` is eager, and loads carry masks instead.
Stmt vectorize_loops(const Stmt& stmt, const Target& target);

/// Merges neighbouring strided stores into dense ones, transposing or interleaving in registers.
Stmt merge_stores(const Stmt& stmt, const Target& target);

/// Keeps what one step of a scan passes to the next in registers.
Stmt carry_values(const Stmt& stmt, const Target& target);

/// Places temporaries on the stack or in scratch memory, which is reused once a buffer's last reader has run.
void plan_memory(Program& program);

/// The part of that which places the slots.
void plan_slots(Program& program);

/// A `ScheduleError` if the program has bound loops, which a CPU's passes do not know.
void require_cpu_schedule(const Program& program, const Target& target);

/// Runs the passes in order, and appends their times to `timings`. If `done` is given, it begins after that pass, and
/// if `last` is, it ends after that one.
void run_passes(Program& program, const Target& target, std::vector<Timing>& timings, std::string_view last = {},
                std::string_view done = {});

/// `build_program`, then `run_passes`.
Program lower_program(const Schedule& schedule, const Target& target, std::vector<Timing>& timings,
                      std::string_view last = {});

/// `facts`, and that the loop's variable is within its bounds.
Facts facts_inside(const For& loop, const Facts& facts);

}  // namespace weft
