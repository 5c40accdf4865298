#pragma once

#include <weft/schedules/rules/counts/counts.h>
#include <weft/schedules/rules/scope.h>

namespace weft::rules {

/// Counts what differs between running some groups one after another and running them in a strip: the arithmetic, with
/// what is repeated, and the traffic between the groups. It knows nothing of their plans.
class StripCounter {
 public:
  /// Each group has its root first, and comes after those that read it.
  StripCounter(const Scope& scope, const std::vector<std::vector<int>>& groups);

  /// How many of the groups, from the first, a strip could hold.
  size_t groups() const { return groups_.size(); }

  /// For the first `count` groups.
  Counts apart(size_t count) const;
  double given_bytes(size_t count) const;  ///< of their operands and the root

  /// Of one group's result.
  double stored_bytes(size_t group) const { return bytes_of(groups_[group][0].id); }

  /// For the first group, the first two, and so on.
  std::vector<Counts> together(const Extents& box) const;

 private:
  struct Member {
    int id;
    double operations;  ///< on vectors
  };

  double bytes_of(int id) const;
  double repeats(int id, const Extents& box) const;
  double repeated_reads(int id, const Extents& box) const;

  const Scope* scope_;
  int root_;
  Motions motions_;
  std::vector<std::vector<Member>> groups_;
  std::vector<std::set<int>> operands_;  ///< what the groups up to each one read and do not compute
};

}  // namespace weft::rules
