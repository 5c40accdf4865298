#pragma once

#include <cstdint>

/// What weft accepts. Anything past a limit is refused with an error that names it.
namespace weft::limits {

inline constexpr int rank = 32;                             ///< axes of a tensor, and reduction axes of a stage
inline constexpr int64_t elements = int64_t{1} << 46;       ///< elements of a tensor, and terms of a reduction
inline constexpr int expression_depth = 2000;               ///< nested operations in one stage, after inlining
inline constexpr int64_t expression_nodes = 1'000'000;      ///< distinct operations in one stage, after inlining
inline constexpr int stages = 20'000;                       ///< stages of a schedule
inline constexpr int loops = 128;                           ///< nested loops, through every `compute_at`
inline constexpr int vector_lanes = 256;                    ///< extent of a vectorized loop
inline constexpr int unrolled_copies = 1024;                ///< copies of a statement made by unrolling
inline constexpr int64_t stack_bytes = int64_t{16} * 1024;  ///< temporaries on the stack; the rest is scratch memory
inline constexpr int threads = 4096;                        ///< of the default pool

}  // namespace weft::limits
