#pragma once

#include <weft/ir/evaluator.h>
#include <weft/tuner/problem.h>

#include <optional>
#include <string>
#include <vector>

namespace weft {

/// Says whether results are right. The interpreter judges a fixed sample, and in each stretch of an output the element
/// that differs most from the first right results: so a fault in any one element is seen, at the cost of a few.
class Reference {
 public:
  Reference(const Problem& problem, bool always_interpret);

  /// False for a network that would take the interpreter minutes. The first results are then trusted, and later ones
  /// must be close to them in every element.
  bool interprets() const { return evaluator_.has_value(); }

  /// What is wrong with the results, if anything. `error_bound` is that of the schedule's inexact alternatives.
  std::optional<std::string> check(const std::vector<Buffer>& results, double error_bound);

 private:
  std::optional<std::string> compare(const std::vector<Buffer>& results, double error_bound) const;

  const Problem* problem_;
  std::optional<Evaluator> evaluator_;
  int64_t samples_ = 0;
  std::vector<Buffer> first_;
};

}  // namespace weft
