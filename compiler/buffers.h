#pragma once

#include <weft/compiler/regions.h>
#include <weft/schedules/graph.h>

#include <unordered_map>

namespace weft {

/// Along `axis`, the storage is a ring of `rows`.
struct Fold {
  size_t axis;
  int64_t rows;
};

/// Where a region of one component of a stage is stored.
struct Placement {
  StoragePtr storage;
  std::vector<Expr> mins;
  std::vector<Expr> strides;
  std::optional<Fold> fold = {};
};

/// The placements of a stage's components, by stage.
using Placements = std::unordered_map<int, std::vector<Placement>>;

/// Lays out the box of `region` row-major. In memory of our own, strides that would map rows to the same cache sets
/// or banks are lengthened. `slack` more elements follow the last row.
Placement place(const Graph& graph, int id, int component, const Region& region, Storage::Scope scope,
                int64_t slack = 0);

/// Of an element in the placement's storage, not simplified.
Expr position_in(const Placement& placement, const std::vector<Expr>& indices);

/// Replaces every `Access` by a `Load`.
Stmt flatten_accesses(const Stmt& stmt, const Placements& placements);

}  // namespace weft
