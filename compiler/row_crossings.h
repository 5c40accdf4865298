#pragma once

#include <weft/ir/stmt.h>

#include <map>
#include <vector>

// A fused loop runs through a plane as if it were one row, so with a pitch, some of its vectors lie in two rows. Such
// planes are lowered as if they were dense, and their rows are found just before the loops become vectors.

namespace weft {

/// Where the rows of an argument's planes lie.
struct PitchedRows {
  StoragePtr storage;
  Shape shape;                ///< of a plane
  std::vector<Expr> strides;  ///< of its axes that number the rows
  std::vector<Expr> between;  ///< the strides from plane to plane, which tell their terms in a position from the others
};

/// By the storage with dense planes that stands for the argument.
using CrossedRows = std::map<StoragePtr, PitchedRows>;

/// Whether the position grows by 1 from each lane to the next.
bool is_consecutive(const Expr& position, const Axis& lane);

/// Replaces the accesses of those storages. Rows must be as long as vectors, or have dense strides.
Stmt find_rows(const Stmt& stmt, const CrossedRows& crossed);

}  // namespace weft
