#include <weft/tuner/fingerprint.h>
#include <weft/tuner/surrogate.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace weft {
namespace {

constexpr double noise = 0.03;         // of one measurement, in the logarithm of time
constexpr double least_spread = 0.15;  // of the cost model's errors
constexpr double slope_variance = 0.1;

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// From 0 to 1. The wide term lets one feature's effect carry over whatever the others are; the narrow one covers the
/// rest. Neither is diluted by features that all options share.
double likeness(const Coordinate& a, const Coordinate& b) {
  const double same = a.option == b.option ? 1 : 0;
  if (a.features.size() != b.features.size()) return 0;
  if (a.features.empty()) return same;
  double product = 1;
  for (size_t i = 0; i < a.features.size(); ++i) {
    product *= std::min(a.features[i], b.features[i]) / std::max(a.features[i], b.features[i]);
  }
  const double narrow = std::sqrt(product), wide = std::sqrt(std::sqrt(narrow));
  return 0.5 * wide + 0.45 * narrow + 0.05 * same;
}

}  // namespace

Coordinate::Coordinate(const std::string& name, const std::vector<Option>& options, size_t pick)
    : decision(hash_of(name)),
      option(hash_of(options[pick].description)),
      least_seconds(options[0].seconds),
      extra_seconds(std::max(0.0, options[pick].seconds - options[0].seconds)),
      pick(pick),
      count(options.size()) {
  // Doubling a size, or flipping a flag, leaves a likeness of about 1/e.
  for (const double value : options[pick].features) {
    features.push_back(std::isfinite(value) ? std::exp(std::copysign(std::log2(1 + std::abs(value)), value)) : 1);
  }
}

Surrogate::Surrogate(std::vector<Observation> observations, double seconds)
    : observations_(std::move(observations)), seconds_(seconds) {
  const auto count = static_cast<double>(observations_.size());
  for (const Observation& observation : observations_) {
    priors_.push_back(prior(observation.point));
    whitened_.push_back(observation.cost - priors_.back());
    mean_ += whitened_.back() / count;
  }
  for (double& residual : whitened_) residual -= mean_;
  variance_ = least_spread * least_spread + dot(whitened_, whitened_) / count;

  for (size_t i = 0; i < observations_.size(); ++i) {
    const auto with = [&](size_t j) {
      return covariance(observations_[i].point, priors_[i], observations_[j].point, priors_[j]);
    };
    std::vector<double> row;
    for (size_t j = 0; j < i; ++j) row.push_back(with(j));
    solve(row);
    row.push_back(std::sqrt(std::max(0.0, with(i) - dot(row, row)) + noise * noise));
    lower_.push_back(std::move(row));
  }
  solve(whitened_);
}

double Surrogate::prior(const Point& point) const {
  double extra = 0;
  for (const Coordinate& coordinate : point) extra += coordinate.extra_seconds;
  return seconds_ > 0 ? std::log1p(std::min(extra / seconds_, 100.0)) : 0;
}

/// A decision about a small part of the time is expected to change little, though the model may be wrong about that.
double Surrogate::weight(const Coordinate& coordinate) const {
  return seconds_ > 0 ? 0.1 + 0.9 * std::min(coordinate.least_seconds / seconds_, 1.0) : 1;
}

double Surrogate::covariance(const Point& a, double a_prior, const Point& b, double b_prior) const {
  double shared = 0, m = 0, n = 0;
  for (const Coordinate& coordinate : b) n += weight(coordinate);
  for (const Coordinate& coordinate : a) {
    m += weight(coordinate);
    const auto other = std::ranges::find(b, coordinate.decision, &Coordinate::decision);
    if (other != b.end()) shared += std::sqrt(weight(coordinate) * weight(*other)) * likeness(coordinate, *other);
  }
  const double separate = shared / std::sqrt(m * n), joint = std::exp(shared - (m + n) / 2);
  // The last term learns whether the model overstates or understates differences.
  return variance_ * (0.7 * separate + 0.3 * joint) + slope_variance * a_prior * b_prior;
}

void Surrogate::solve(std::vector<double>& values) const {
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t j = 0; j < i; ++j) values[i] -= lower_[i][j] * values[j];
    values[i] /= lower_[i][i];
  }
}

double Surrogate::expected_improvement(const Point& point, double cost) const {
  const double predicted = prior(point);
  std::vector<double> row;
  for (size_t i = 0; i < observations_.size(); ++i) {
    row.push_back(covariance(point, predicted, observations_[i].point, priors_[i]));
  }
  solve(row);
  const double gain = cost - (predicted + mean_ + dot(row, whitened_));
  const double spread = std::sqrt(std::max(1e-6, covariance(point, predicted, point, predicted) - dot(row, row)));
  const double z = gain / spread;
  return gain * std::erfc(-z / std::numbers::sqrt2) / 2 +
         spread * std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
}

}  // namespace weft
