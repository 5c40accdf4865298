#pragma once

#include <weft/runtime/target.h>
#include <weft/schedules/schedule.h>

#include <fuzz/random_program.h>
#include <fuzz/recipe.h>

#include <array>
#include <string_view>

namespace weft::fuzz {

inline constexpr std::array<std::string_view, 24> primitives = {
    "split",       "tile",       "fuse",         "reorder",          "vectorize",    "unroll",
    "parallel",    "compute_at", "compute_root", "compute_inline",   "compute_with", "cache_read",
    "cache_write", "reindex",    "rfactor",      "transform_layout", "prefetch",     "use_alternative",
    "store_at",    "store_root", "rewrite",      "auto_schedule",    "bind",         "store_in"};

/// The families of algorithms, by the starts of their names, and then the constructs of `random_constructs`.
inline constexpr std::array<std::string_view, 10> algorithms = {
    "winograd", "phases+winograd", "phases", "separable", "blocks", "scan", "scatter", "range", "einsum", "gradient"};

/// What went into one schedule.
struct Coverage {
  std::array<int, primitives.size()> tried{};
  std::array<int, primitives.size()> accepted{};
  std::array<bool, algorithms.size()> uses{};
  bool vector_body_and_tail = false;  ///< a root stage runs at least one full vector and a partial one
  bool compute_at = false;            ///< a stage ends up inside another's loop
  bool slides = false;                ///< fewer elements are computed than without `store_at` and `store_root`
  bool placed_with = false;           ///< a placed stage ends up sharing another's loops
};

/// Tries the recipe's steps, legal or not. Throws if a refusal changes the schedule, or if saving it does.
Schedule random_schedule(const Recipe& recipe, const Program& program, const Target& target, Coverage& coverage);

}  // namespace weft::fuzz
