#pragma once

#include <weft/compiler/kernel.h>
#include <weft/compiler/program.h>

#include <string_view>
#include <vector>

/// Lowering for GPUs. It starts from the same loop nests as a CPU's, in which a bound loop is a parallel one.
namespace weft::gpu {

/// Unrolls vectorized loops, makes parallel ones serial, drops prefetches and spells out packed words.
Stmt make_scalar(const Stmt& stmt);

/// Takes the branches out of register tiles. A guard whose failing elements nobody reads goes, and others become
/// selects.
Stmt flatten_guards(const Stmt& stmt);

/// Puts a barrier wherever threads may touch memory that others have written, or overwrite what others have read.
Stmt place_barriers(const Stmt& stmt);

/// Gives each function one loop over its blocks, around one over all threads of a block, and sets its launch.
void map_threads(Function& function);

/// Moves the locals that shared memory has no room for to scratch memory, and refuses those that no thread can hold.
void place_locals(Program& program);

/// Joins the accesses of one thread to neighbouring elements, where they are aligned.
Stmt widen_accesses(const Stmt& stmt);

/// Computes indices and their comparisons in 32 bits, where their ranges allow.
Stmt narrow_indices(const Stmt& stmt);

/// As `weft::run_passes`.
void run_passes(Program& program, const Target& target, std::vector<Timing>& timings, std::string_view last = {});

std::vector<std::string> pass_names();

// What the passes share.

bool is_thread_loop(const Stmt& stmt);

/// Whether `test` holds for the statement, or for one inside it.
bool contains(const Stmt& stmt, const std::function<bool(const Stmt&)>& test);

/// Whether each thread has a copy of its own.
inline bool is_private(const Storage& storage) {
  return storage.scope == Storage::Scope::local || storage.scope == Storage::Scope::registers;
}

/// Puts another storage in the place of one, with `shift` added to each position. It is allocated where that was,
/// unless it is a slot's.
Stmt replace_storage(const Stmt& stmt, const Storage* old, const StoragePtr& storage, const Expr& shift = 0);

}  // namespace weft::gpu
