#include <weft/tuner/strategy.h>

#include <random>

namespace weft {
namespace {

class Exhaustive : public Strategy {
 public:
  std::string name() const override { return "exhaustive"; }

  bool start() override {
    depth_ = 0;
    return !finished_;
  }

  size_t choose(const std::string& /*decision*/, const std::vector<Option>& options) override {
    if (depth_ == path_.size()) path_.push_back({.pick = 0, .count = options.size()});
    return path_[depth_++].pick;
  }

  void learn(const Trial& /*trial*/) override {
    while (!path_.empty() && ++path_.back().pick == path_.back().count) path_.pop_back();
    finished_ = path_.empty();
  }

 private:
  struct Digit {
    size_t pick;
    size_t count;
  };

  std::vector<Digit> path_;
  size_t depth_ = 0;
  bool finished_ = false;
};

class Random : public Strategy {
 public:
  explicit Random(uint64_t seed) : seed_(seed), random_(seed) {}

  std::string name() const override { return "random, seed " + std::to_string(seed_); }

  size_t choose(const std::string& /*decision*/, const std::vector<Option>& options) override {
    return random_() % options.size();
  }

 private:
  uint64_t seed_;
  std::mt19937_64 random_;
};

}  // namespace

std::shared_ptr<Strategy> exhaustive_search() { return std::make_shared<Exhaustive>(); }

std::shared_ptr<Strategy> random_search(uint64_t seed) { return std::make_shared<Random>(seed); }

}  // namespace weft
