#pragma once

#include <weft/schedules/rules/traffic.h>

namespace weft::rules {

/// Predicts the time of one group's plans.
class PlanCost {
 public:
  PlanCost(const Scope& scope, const Group& group);

  /// Fills in the plan's cycles, and whether threads pay. Returns false as soon as it is sure to take `limit` or more.
  /// `block_order` has the dimensions of the loops over blocks, outermost first.
  bool estimate(Plan& plan, const std::vector<size_t>& block_order, double limit) const;

  /// For each operand, the elements of the copy that the microkernel adds at run time.
  std::vector<double> copies(const Microkernel& kernel) const;

 private:
  struct Feeding;

  Feeding feeding(const Plan& plan, const Extents& box) const;
  double tiling(const Plan& plan, double blocks) const;
  double finishing(const Plan& plan) const;

  const Scope* scope_;
  const Group* group_;
  const View* core_;
  Extents extents_;
  double lanes_;
  Traffic traffic_;
};

}  // namespace weft::rules
