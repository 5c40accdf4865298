#pragma once

#include <weft/schedules/option.h>

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

/// One settled decision, in the terms that the surrogate compares.
struct Coordinate {
  Coordinate(const std::string& name, const std::vector<Option>& options, size_t pick);

  uint64_t decision;
  uint64_t option;
  std::vector<double> features;  ///< mapped so that the smaller of two over the greater is their likeness
  double least_seconds;          ///< predicted for the decision's first option
  double extra_seconds;          ///< predicted for this one, beyond that
  size_t pick;
  size_t count;  ///< of options
};

using Point = std::vector<Coordinate>;

struct Observation {
  Point point;
  double cost;  ///< the logarithm of its time
};

/// A Gaussian process over candidates. Its prior mean is the cost model's prediction, so it learns the model's errors.
class Surrogate {
 public:
  /// `seconds` is the predicted time of the first candidate, or 0 if nothing is predicted.
  Surrogate(std::vector<Observation> observations, double seconds);

  /// By how much the point's cost is expected to fall below `cost`.
  double expected_improvement(const Point& point, double cost) const;

 private:
  double prior(const Point& point) const;
  double weight(const Coordinate& coordinate) const;
  double covariance(const Point& a, double a_prior, const Point& b, double b_prior) const;

  /// Solves L·x = values in place, for the rows of L that there are values for.
  void solve(std::vector<double>& values) const;

  std::vector<Observation> observations_;
  std::vector<double> priors_;
  double seconds_;
  double mean_ = 0;
  double variance_ = 0;
  std::vector<std::vector<double>> lower_;  ///< L, the Cholesky factor of the observations' covariance
  std::vector<double> whitened_;            ///< L⁻¹·residuals
};

}  // namespace weft
