// Tunes an operator of our own, over a space of our own, with a strategy of our own.

#include <weft/weft.h>

#include <iostream>
#include <map>
#include <random>

using namespace weft;

/// Keeps the best candidate so far, and draws each of its decisions afresh one time in three.
class HillClimb : public Strategy {
 public:
  size_t choose(const std::string& decision, const std::vector<Option>& options) override {
    const bool keep = best_picks_.contains(decision) && random_() % 3 != 0;
    return (keep ? best_picks_[decision] : random_()) % options.size();
  }

  void learn(const Trial& trial) override {
    if (trial.speedup() <= best_speedup_) return;
    best_speedup_ = trial.speedup();
    for (const Choice& choice : trial.choices) best_picks_[choice.decision] = choice.pick;
  }

 private:
  std::mt19937 random_{1};
  std::map<std::string, size_t> best_picks_;
  double best_speedup_ = 0;
};

int main() {
  // The city-block distance from each of 120 points to each of 96 centres.
  Tensor points = placeholder("points", f32, {120, 64});
  Tensor centres = placeholder("centres", f32, {64, 96});
  Axis d = reduce_axis("d", 64);
  Tensor distance = compute("distance", {120, 96},
                            [&](Expr i, Expr j) { return sum(abs(points(i, d) - centres(d, j)), {d}); }, {"i", "j"});

  const Space space = [&](Choices& choose) {
    Schedule schedule({distance});
    Stage stage = schedule[distance];
    auto [i, j] = stage.axes<2>();
    auto [io, ii] = stage.split(i, choose.factor("rows", 120, 8));
    auto [jo, ji] = stage.split(j, choose.one_of("columns", {8, 16, 32}));
    const std::vector<Axis> tiles = choose.order("tiles", {io, jo});
    stage.reorder({tiles[0], tiles[1], d, ii, ji}).unroll(ii).vectorize(ji);
    if (choose.one_of("parallel", {false, true})) stage.parallel(tiles[0]);
    return schedule;
  };

  const TuneResult result =
      tune({distance}, {points, centres}, {.space = space, .strategy = std::make_shared<HillClimb>(), .trials = 12});
  for (const Trial& trial : result.trials) {
    for (const Choice& choice : trial.choices) std::cout << choice.decision << '=' << choice.option << ' ';
    std::cout << name_of(trial.status) << ", " << trial.seconds * 1e6 << " us\n";
  }
  std::cout << result.default_seconds / result.seconds << " times as fast as auto_schedule:\n" << result.best;

  const Kernel kernel = compile(result.best, {points, centres});
  return verify(kernel, {random_buffer(points, 7), random_buffer(centres, 8)}).ok ? 0 : 1;
}
