#pragma once

#include <weft/ir/traverse.h>
#include <weft/schedules/rules/view.h>

#include <map>
#include <optional>

namespace weft::rules {

/// How the parts of other stages that a box of a root needs move as the box moves through the root.
class Motions {
 public:
  /// An index, as a sum over the root's axes and the size variables.
  struct Motion {
    std::map<const Node*, double> slopes;
    double low = 0;  ///< of what is left, for one element of the root
    double high = 0;
    bool jumps = false;  ///< far, as a lookup or a remainder does
    bool is_whole = false;
  };

  /// Axes up to `short_axis` long are taken to be needed whole.
  Motions(const Graph& graph, int root, int64_t short_axis);

  /// Follows a stage's reads by those of its readers that have been added. Returns whether one box of a bounded size
  /// holds what they need, along each axis that they don't read whole. If not, each box of the root would compute the
  /// axis whole, however long it is.
  bool add(int id);

  /// Its reads then count no more.
  void remove(int id) { stages_.erase(id); }

  /// Whether the region of a stage that has been added moves along an axis of the root.
  bool moves(int id, const Axis& along) const;

  /// The extents that a box of the root needs of such a stage, as `view_of` takes them. The box has 0 where it is
  /// whole.
  Extents region(int id, const Extents& box) const;

  /// The same for what one reader, which has been added, needs of any stage.
  Extents region_for(int reader, int id, const Extents& box) const;

 private:
  Extents region_of(int id, const std::vector<Motion>& motions, const Extents& box) const;
  void add_motion(const Expr& index, double scale, int reader, Motion& motion) const;
  std::optional<Motion> along(int id, size_t axis, const std::vector<std::pair<int, Expr>>& reads) const;

  const Graph* graph_;
  int root_;
  int64_t short_axis_;
  std::map<int, std::vector<Motion>> stages_;
};

}  // namespace weft::rules
