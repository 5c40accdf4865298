#include <weft/tuner/fingerprint.h>
#include <weft/tuner/layers.h>
#include <weft/tuner/strategy.h>
#include <weft/tuner/surrogate.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <random>

namespace weft {
namespace {

/// The standard's distributions differ between libraries, and a seed should not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  bool chance(double probability) { return uniform() < probability; }
  size_t below(size_t count) { return random_() % count; }

  size_t weighted(const std::vector<double>& weights) {
    double left = uniform() * std::accumulate(weights.begin(), weights.end(), 0.0);
    size_t index = 0;
    while (index + 1 < weights.size() && left >= weights[index]) left -= weights[index++];
    return index;
  }

 private:
  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  std::mt19937_64 random_;
};

uint64_t signature(const Point& point) {
  uint64_t total = 0;
  for (const Coordinate& coordinate : point) total += hash_of(std::to_string(coordinate.option), coordinate.decision);
  return total;
}

/// The search among the decisions of one layer. Each candidate is a good earlier one with a decision or two changed.
class LayerSearch {
 public:
  /// The layer's best time so far as a share of the default kernel's, and less once it runs out of new candidates.
  double urgency() const { return (std::isfinite(best_cost()) ? std::exp(best_cost()) : 1) / (1 + 9 * stalls_); }

  void repeat_best() {
    draft_ = observations_[best_].point;
    surrogate_.reset();
  }

  void explore(Dice& dice) {
    draft_ = observations_[dice.chance(0.6) ? best_ : draw_parent(dice)].point;
    surrogate_.emplace(training_set(), seconds_);
    std::vector<double> weights;
    for (const Coordinate& coordinate : draft_) {
      const auto known = promise_.find(coordinate.decision);
      const double share = seconds_ > 0 ? coordinate.least_seconds / seconds_ : 1;
      weights.push_back(coordinate.count == 1 ? 0 : known == promise_.end() ? 0.05 * share : known->second + 1e-4);
    }
    focus_ = draft_[dice.weighted(weights)].decision;
  }

  size_t choose(const std::string& name, const std::vector<Option>& options, Dice& dice) {
    const Coordinate first(name, options, 0);
    auto slot = std::ranges::find(draft_, first.decision, &Coordinate::decision);
    if (slot == draft_.end()) slot = draft_.insert(slot, first);
    const bool predicted = seconds_ > 0;

    size_t pick = 0;
    // Now and then the change is blind too, or options that the model wrongly scorns would never be tried.
    if (surrogate_ && dice.chance(blindness() + (slot->decision == focus_ ? 0.1 : 0))) {
      pick = dice.below(options.size());
    } else if (surrogate_ && (slot->decision == focus_ || dice.chance(predicted ? 0.1 : 0.25))) {
      pick = most_promising(name, options, *slot);
    } else if (slot->pick > 0 || !predicted) {  // a parent that followed the model goes on following it
      const uint64_t kept = slot->option;
      while (pick < options.size() && Coordinate(name, options, pick).option != kept) ++pick;
      if (pick == options.size()) pick = 0;
    }
    *slot = Coordinate(name, options, pick);
    return pick;
  }

  /// `cost` is infinite for a failure. Returns whether the point is the new best.
  bool learn(const Point& point, double cost) {
    if (observations_.empty()) {
      for (const Coordinate& coordinate : point) seconds_ = std::max(seconds_, coordinate.least_seconds);
    }
    tried_.insert({signature(point), signature(draft_)});
    const auto [entry, added] = places_.try_emplace(signature(point), observations_.size());
    if (surrogate_) stalls_ = added ? 0 : stalls_ + 1;
    if (added) {
      observations_.push_back({point, cost});
    } else if (double& known = observations_[entry->second].cost; std::isfinite(cost)) {
      // In a network a layer is timed in every trial, and a great change is a neighbour's doing.
      known = std::isfinite(known) ? known + std::clamp(cost - known, -0.2, 0.05) / 2 : cost;
    }
    const size_t previous = best_;
    best_ = std::ranges::min_element(observations_, {}, &Observation::cost) - observations_.begin();
    if (best_ != previous) promise_.clear();
    return best_ != previous;
  }

 private:
  double best_cost() const { return observations_[best_].cost; }

  /// The chance of a random pick: when nothing is known yet, and when the good candidates' neighbours are used up.
  double blindness() const {
    const bool ignorant = !std::isfinite(best_cost()) || (seconds_ == 0 && observations_.size() < 5);
    return ignorant ? 1 : 0.1 * std::max(0, stalls_ - 2);
  }

  size_t draw_parent(Dice& dice) const {
    if (!std::isfinite(best_cost())) return best_;
    std::vector<double> weights;
    for (const Observation& observation : observations_) {
      weights.push_back(std::exp((best_cost() - observation.cost) / 0.15));
    }
    return dice.weighted(weights);
  }

  /// The latest observations and the best of the rest, since fitting is cubic in their number. Failures count as slow,
  /// and how slow the slow ones are is not worth learning.
  std::vector<Observation> training_set() const {
    constexpr std::ptrdiff_t half = 48;
    std::vector<Observation> chosen = observations_;
    if (std::ssize(chosen) > 2 * half) {
      std::ranges::stable_sort(chosen.begin(), chosen.end() - half, {}, &Observation::cost);
      chosen.erase(chosen.begin() + half, chosen.end() - half);
    }
    const double ceiling = std::isfinite(best_cost()) ? best_cost() + std::log(4.0) : 0;
    for (Observation& observation : chosen) observation.cost = std::min(observation.cost, ceiling);
    return chosen;
  }

  /// `slot` is this decision's place in the draft.
  size_t most_promising(const std::string& name, const std::vector<Option>& options, Coordinate& slot) {
    size_t pick = 0;
    double best = -1, second = 0;
    for (size_t index = 0; index < options.size(); ++index) {
      slot = Coordinate(name, options, index);
      if (tried_.contains(signature(draft_))) continue;
      const double gain = surrogate_->expected_improvement(draft_, best_cost());
      second = std::max(second, std::min(gain, best));
      if (gain > best) std::tie(best, pick) = std::pair(gain, index);
    }
    promise_[slot.decision] = second;
    return pick;
  }

  std::vector<Observation> observations_;
  std::map<uint64_t, size_t> places_;  ///< of the observations, by signature
  std::set<uint64_t> tried_;
  size_t best_ = 0;
  double seconds_ = 0;                  ///< predicted for the first candidate
  std::map<uint64_t, double> promise_;  ///< by decision: the improvement that was left when it was last changed
  int stalls_ = 0;

  Point draft_;
  uint64_t focus_ = 0;
  std::optional<Surrogate> surrogate_;  ///< while exploring
};

class Guided : public Strategy {
 public:
  explicit Guided(uint64_t seed) : seed_(seed), dice_(seed) {}

  std::string name() const override { return "guided, seed " + std::to_string(seed_); }

  bool start() override {
    settled_.clear();
    // Most changes are for the worse, so in a network the layers' best choices meet only in a trial made for that.
    const bool combine = searches_.size() > 1 && improved_ && rounds_++ % 3 == 0;
    if (combine) improved_ = false;
    double slowest = 0;
    for (const auto& [layer, search] : searches_) slowest = std::max(slowest, weight(layer, search));
    for (auto& [layer, search] : searches_) {
      if (!combine && dice_.chance(weight(layer, search) / slowest)) {
        search.explore(dice_);
      } else {
        search.repeat_best();
      }
    }
    return true;
  }

  size_t choose(const std::string& decision, const std::vector<Option>& options) override {
    const auto search = searches_.find(timed_layer(decision));
    const size_t pick = search == searches_.end() ? 0 : search->second.choose(decision, options, dice_);
    settled_.emplace_back(decision, Coordinate(decision, options, pick));
    return pick;
  }

  void learn(const Trial& trial) override {
    if (searches_.empty()) {
      for (const auto& [layer, seconds] : trial.layer_seconds) layers_.insert(layer);
    }
    std::map<std::string, Point> points;
    for (const auto& [decision, coordinate] : settled_) points[timed_layer(decision)].push_back(coordinate);
    for (const auto& [layer, point] : points) {
      const auto timed = trial.layer_seconds.find(layer);
      const double seconds = timed == trial.layer_seconds.end() ? trial.seconds : timed->second;
      const double cost = trial.speedup() > 0 ? std::log(std::max(seconds / trial.default_seconds, 1e-9)) : INFINITY;
      improved_ |= searches_[layer].learn(point, cost);
    }
  }

 private:
  /// Decisions that belong to no timed layer, as all do outside a network, go by the whole kernel's time under "".
  std::string timed_layer(const std::string& decision) const {
    const std::string layer = layer_of_decision(decision);
    return layers_.contains(layer) ? layer : "";
  }

  double weight(const std::string& layer, const LayerSearch& search) const {
    return search.urgency() / static_cast<double>(layer.empty() ? 1 + 4 * layers_.size() : 1);
  }

  uint64_t seed_;
  Dice dice_;
  std::set<std::string> layers_;
  std::map<std::string, LayerSearch> searches_;
  std::vector<std::pair<std::string, Coordinate>> settled_;
  bool improved_ = false;
  int rounds_ = 0;
};

}  // namespace

std::shared_ptr<Strategy> guided_search(uint64_t seed) { return std::make_shared<Guided>(seed); }

}  // namespace weft
