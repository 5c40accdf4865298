#pragma once

#include <weft/schedules/rules/group.h>

// Steps that the plans for a GPU have in common.

namespace weft::rules::gpu {

// Facts of an H100 or an A100, roughly.
inline constexpr double multiprocessors = 128, lanes_of_a_multiprocessor = 128, hertz = 1.5e9, bytes_per_second = 2e12;

inline constexpr int64_t usual_threads = 256;

/// The elements that one wide access moves, but at most four.
int64_t wide_lanes(const Scope& scope, int id);

/// Whether each run of `lanes` along these axes, joined, is read and written as aligned neighbours, under one
/// condition.
bool is_wide(const Scope& scope, int id, const std::vector<Axis>& axes, int64_t lanes);

/// Fuses the loops, which become the stage's outermost, and gives each thread one iteration. Returns the loop over
/// threads.
Axis spread(Scope& scope, int id, const std::vector<Axis>& loops, int64_t threads = usual_threads);

/// A thread for each element of a stage, or for a few neighbours if it is elementwise. Returns the innermost loop.
Axis spread_elements(Scope& scope, int id, bool in_runs);

/// Binds the root's `blocks`, fused, and has the `threads` of each take turns at the iterations of `within`. The last
/// of those is cut into unrolled runs of `lanes`. Returns the loop over blocks, and the one around a thread's run.
std::array<Axis, 2> share_block(Stage root, std::vector<Axis> blocks, std::vector<Axis> within, int64_t lanes,
                                int64_t threads);

/// Has a block's threads compute an elementwise stage together, with neighbours reading neighbours. `is_aligned` says
/// that the block's part starts at a multiple of a wide access, and `is_across` that the source lies along the stage's
/// last axis but one.
void fill_together(Scope& scope, int id, bool is_aligned, bool is_across = false);

/// A copy of weights, made at `bind`, whose last axis is the one that the reader's `dim` runs along. Nothing if the
/// operand is not bound, or needs no copy.
std::optional<Stage> packed_along(Scope& scope, const View& reader, const Reach& reach, size_t dim);

/// Whether a stage is so cheap that each block should compute its own part of it, for its one reader.
bool is_cheap_feeder(const Scope& scope, int id);

void inline_cheap_feeders(Scope& scope, int id);

/// Null if the stage reads nothing.
const AccessPattern* largest_read(const View& view);

/// Unrolls a reduction's innermost loops over terms, as far as they are short.
void unroll_window(Scope& scope, const View& view);

/// Lays out the anchor with the dimensions of each of `sides` joined into one axis, after all others, and fuses the
/// root's loops alike. Only the first dimension of a side may be symbolic. Returns the root's loops, those of the sides
/// last.
std::vector<Axis> join_sides(Scope& scope, const Group& group, const std::vector<std::vector<size_t>>& sides);

/// The last of these dimensions that can be joined.
std::vector<size_t> joinable(const View& view, std::vector<size_t> dims);

}  // namespace weft::rules::gpu
