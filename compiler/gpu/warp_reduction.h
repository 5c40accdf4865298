#pragma once

#include <weft/schedules/loops.h>

#include <span>

namespace weft::gpu {

/// Whether a block can have a thread for each iteration of those loops that are bound to threads.
bool fits_block(std::span<const Loop> loops);

/// Leaves the total of all lanes in each lane's accumulators. The lanes are a power of two.
Stmt combine_across(const Axis& lane, const Combiner& combiner, const std::vector<Expr>& accumulators);

}  // namespace weft::gpu
