#pragma once

#include <weft/ir/bounds.h>
#include <weft/ir/stmt.h>

#include <vector>

namespace weft {

/// Where code runs: a condition on the whole vector, and one on its lanes.
struct Mask {
  Expr uniform = true;
  Expr lanes = true;

  bool is_all() const { return is_true(uniform) && is_true(lanes); }
  bool is_none() const { return is_false(uniform) || is_false(lanes); }
  Mask operator&(const Expr& condition) const;
  Expr expr() const;
};

/// Whether every position in `offsets` from `base` is inside the storage, so that reading there needs no mask.
bool is_inside(const Storage& storage, const Linear& base, const Interval& offsets, const Facts& facts);

/// The position base + offsets[lane], as a vector.
Expr lane_positions(const Linear& base, const std::vector<int64_t>& offsets);

/// Loads the elements at base + offsets[lane] by dense loads and shuffles, touching nothing outside the storage.
/// Lanes that are masked off hold anything.
Expr load_lanes(const StoragePtr& storage, const Linear& base, const std::vector<int64_t>& offsets, Mask mask,
                const Facts& facts);

}  // namespace weft
