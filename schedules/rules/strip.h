#pragma once

#include <weft/schedules/bind_stages.h>
#include <weft/schedules/rules/motion.h>

#include <set>

namespace weft::rules {

/// How many times over a stage may be computed inside another's loops.
inline constexpr double most_recomputed = 2.5;

/// Groups that run together, a part of the last one's root at a time. Each is planned for one thread and for its
/// region alone.
///
///     for each box of the root, in parallel:
///       each group, over what the box needs     scores, their softmax, and the product with the values
struct Strip {
  int root;
  Extents box;  ///< of the root's axes, with 0 for those that stay whole
  std::set<int> members;
  std::vector<size_t> order = {};  ///< of those axes in the loop over boxes, outermost first
};

/// How many boxes cover a root, with the last ones counted as the parts that they are.
double count_strips(const Graph& graph, int root, const Extents& box);

/// The elements of a region as `Motions` gives it, estimated.
double region_size(const Graph& graph, int id, const Extents& region);

/// How many strips need each element of a stage.
double count_repeats(const Graph& graph, const Motions& motions, int root, const Extents& box, int id);

/// What one box of a strip needs of each stage, while steps add stages and lay them out anew.
class StripRegions {
 public:
  struct Need {
    Extents region;
    double repeats = 1;
    bool is_inside = true;  ///< computed for each box, and not once before them all
    size_t steps = 0;       ///< that the graph had taken
  };

  StripRegions(const Graph& graph, const BindStages& bound, Strip strip);

  const Strip& strip() const { return strip_; }
  const Need& need(int id);

  /// The stage will change no more.
  void settle(int id);

 private:
  const Graph* graph_;
  const BindStages* bound_;
  Strip strip_;
  int first_new_;
  Motions motions_;
  std::map<int, Need> needs_;
};

}  // namespace weft::rules
