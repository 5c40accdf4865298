#pragma once

#include <weft/ir/expr.h>

#include <string>
#include <vector>

namespace weft {

class Graph;

/// One call of a primitive, in terms that hold in any schedule of the same definition after the same earlier steps.
struct Step {
  std::string primitive;
  int stage = 0;
  std::vector<int> stages = {};       ///< other stages
  std::vector<int> loops = {};        ///< by their position at the time, in the stage that `Primitive` says
  std::vector<int64_t> numbers = {};  ///< factors, distances, digits
  std::string text = {};
  double fill = 0;

  // Set when the step is applied, and not saved.
  std::vector<Axis> used_loops = {};
  std::vector<Axis> new_loops = {};
  int new_stage = -1;
};

struct Primitive {
  static constexpr int list = -1;

  std::string_view name;
  void (*apply)(Graph&, Step&);
  int stages;  ///< how many of each kind of argument it takes, or a `list`
  int loops;
  int numbers;
  bool loops_of_other = false;  ///< the loops are those of `stages[0]`
};

/// An unknown name is a `ScheduleError`.
const Primitive& primitive_named(std::string_view name);

/// Applies the step and records it, or throws a `ScheduleError` and changes nothing.
const Step& apply_step(Graph& graph, Step step);

}  // namespace weft
