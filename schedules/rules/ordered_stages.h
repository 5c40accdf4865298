#pragma once

#include <weft/schedules/rules/counts/counts.h>
#include <weft/schedules/rules/scope.h>

#include <map>
#include <vector>

namespace weft::rules {

// Scans and sparse reductions leave little choice in the order of their loops, so they get no plans.

struct OrderedStages {
  /// What one thread computes of a scan at a time.
  struct Step {
    Extents box;
    double tasks;
  };

  std::vector<Counts> counts;
  std::map<int, Step> steps;  ///< by scan
};

bool has_own_loops(const Formula& formula);

/// Schedules and closes those stages. A scan's steps stay open, and so does the sum of a scatter's private copies.
OrderedStages schedule_ordered_stages(Scope& scope);

/// Each returns how it has divided the stage among the threads.
OrderedStages::Step schedule_scan(Scope& scope, int id);
double schedule_scatter(Scope& scope, int id);
double schedule_rows(Scope& scope, int id);

/// If an elementwise stage is the only reader of a large scan, and takes it row by row, computes the scan a few rows at
/// a time in that stage's loops.
std::optional<double> schedule_reader_of_scan(Scope& scope, int id);

// What these share.

/// A call has to do this many operations on elements for it to be worth waking threads.
inline constexpr double least_threaded_work = 1 << 15;

/// The elements of a stage's widest type in one vector.
int64_t lanes_of(const Scope& scope, int id);

/// Cuts a loop into up to `vectors` unrolled vectors. Returns the loop over these tiles, and then their own loops.
std::vector<Axis> cut_into_vectors(const Scope& scope, int id, const Axis& loop, int64_t vectors);

/// A loop of `count` iterations, each of which stands for a share of `loop`, and the loops within a share. A constant
/// extent is cut into ranges. Over another, the shares take turns at runs, so that their number stays the same.
std::pair<Axis, std::vector<Axis>> cut_into_shares(Stage stage, const Axis& loop, int64_t count, int64_t run);

/// Gives each of `count` shares of a scatter's terms a copy of the result. Returns the stage of these, whose first axis
/// numbers them.
int with_private_copies(Scope& scope, int id, int64_t count, int64_t run_of_all);

/// The estimated iterations of the loops together.
double iterations_of(const Scope& scope, const std::vector<Axis>& loops);

}  // namespace weft::rules
