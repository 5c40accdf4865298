// Spaces and strategies, on made-up times.

#include <weft/tuner/space.h>
#include <weft/tuner/strategy.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "support/errors.h"

namespace weft::testing {
namespace {

using Texts = std::vector<std::string>;

/// Asks its questions, and returns the candidate's result.
using Landscape = std::function<Trial(Choices&)>;

Trial taking(double seconds) { return {.seconds = seconds, .default_seconds = 1}; }

/// The distinct candidates among the first `proposals`, with their options joined in `message`.
std::vector<Trial> search(Strategy& strategy, const Landscape& landscape, int proposals) {
  std::vector<Trial> trials;
  std::set<std::string> seen;
  for (int i = 0; i < proposals && strategy.start(); ++i) {
    std::string path;
    Choices choices([&](const std::string& decision, const std::vector<Option>& options) {
      const size_t pick = strategy.choose(decision, options);
      path += options.at(pick).description + " ";
      return pick;
    });
    Trial trial = landscape(choices);
    strategy.learn(trial);
    trial.message = path;
    if (seen.insert(path).second) trials.push_back(trial);
  }
  return trials;
}

Texts paths(const std::shared_ptr<Strategy>& strategy, const Landscape& landscape, int proposals = 1000) {
  Texts all;
  for (const Trial& trial : search(*strategy, landscape, proposals)) all.push_back(trial.message);
  return all;
}

TEST(Choices, OffersDivisorsAndPowersOfTwo) {
  const auto factors = [](int64_t extent, int64_t most) {
    return paths(exhaustive_search(), [&](Choices& choose) { return taking(choose.factor("f", extent, most)); });
  };
  EXPECT_EQ(factors(14, 100), (Texts{"1 ", "2 ", "4 ", "7 ", "8 ", "14 "}));
  EXPECT_EQ(factors(36, 9), (Texts{"1 ", "2 ", "3 ", "4 ", "6 ", "8 ", "9 "}));
  EXPECT_EQ(factors(0, 4), Texts{"1 "});
}

TEST(Choices, OffersEveryLoopOrder) {
  const std::vector<Axis> loops = {reduce_axis("a", 2), reduce_axis("b", 2), reduce_axis("c", 2)};
  Texts orders;
  paths(exhaustive_search(), [&](Choices& choose) {
    orders.emplace_back();
    for (const Axis& loop : choose.order("order", loops)) orders.back() += loop.name();
    return taking(1);
  });
  EXPECT_EQ(orders, (Texts{"abc", "acb", "bac", "bca", "cab", "cba"}));
}

TEST(Choices, NamesADecisionThatCannotBeSettled) {
  Choices choose([](const std::string&, const std::vector<Option>&) -> size_t { return 2; });
  EXPECT_TRUE(fails_with([&] { choose.one_of("width", std::vector<int>()); }, {"'width'", "no options"}));
  EXPECT_TRUE(fails_with([&] { choose.one_of("width", {4, 8}); }, {"option 2", "'width'", "0 to 1"}));
}

TEST(Strategies, ExhaustiveFollowsQuestionsThatDependOnAnswers) {
  const Landscape tree = [](Choices& choose) {
    if (choose.one_of("split", {false, true})) choose.one_of("by", {2, 4});
    choose.one_of<std::string>("order", {"ij", "ji"});
    return taking(1);
  };
  EXPECT_EQ(paths(exhaustive_search(), tree),
            (Texts{"false ij ", "false ji ", "true 2 ij ", "true 2 ji ", "true 4 ij ", "true 4 ji "}));
}

/// 2,880 candidates with no predictions. Some fail, and the fastest takes 1.
Trial bowl(Choices& choose) {
  const auto off = [](int64_t value, double best) { return std::abs(std::log2(static_cast<double>(value) / best)); };
  const int64_t a = choose.factor("a", 96), b = choose.factor("b", 120), c = choose.one_of("c", {1, 2, 4, 8, 16, 32});
  const bool parallel = choose.one_of("parallel", {false, true});
  if (a * b > 2000) return {.status = Trial::Status::refused};
  return taking((1 + 0.3 * off(a, 12) + 0.2 * off(b, 5) + 0.15 * off(c, 8)) * (parallel ? 1 : 1.8));
}

TEST(Strategies, RepeatThemselvesGivenTheSeed) {
  for (const auto make : {random_search, guided_search}) {
    EXPECT_EQ(paths(make(3), bowl, 20), paths(make(3), bowl, 20));
    EXPECT_NE(paths(make(3), bowl, 20), paths(make(4), bowl, 20));
  }
}

int64_t trials_to_reach(double seconds, const std::vector<Trial>& trials) {
  return std::ranges::find_if(trials, [&](const Trial& trial) { return trial.speedup() * seconds >= 1; }) -
         trials.begin() + 1;
}

TEST(Strategies, GuidedNeedsFewerTrialsThanRandom) {
  int64_t guided = 0, random = 0;
  for (uint64_t seed = 0; seed < 5; ++seed) {
    guided += trials_to_reach(1.05, search(*guided_search(seed), bowl, 120));
    random += trials_to_reach(1.05, search(*random_search(seed), bowl, 3000));
  }
  EXPECT_LT(guided, 5 * 70);
  EXPECT_LT(4 * guided, random);
}

TEST(Strategies, GuidedStartsFromTheModelAndLearnsWhereItIsWrong) {
  // The model ranks every wide option last. They are really twice as fast as it says.
  std::vector<Option> options;
  for (int i = 0; i < 200; ++i)
    options.push_back({std::to_string(i), 1 + 0.001 * i, {i < 150 ? 0.0 : 1.0, 1.0 + i % 5}});
  const Landscape misjudged = [&](Choices& choose) {
    const Option& option = options[choose.decide("tile", options)];
    return taking(option.seconds / (1 + option.features[0]));
  };
  const std::vector<Trial> trials = search(*guided_search(), misjudged, 60);
  EXPECT_EQ(trials[0].message, "0 ");
  EXPECT_LT(trials_to_reach(0.6, trials), 50);  // the model's order would take 151
}

TEST(Strategies, GuidedSearchesANetworksLayersSideBySideAndTheSlowOnesMost) {
  const std::map<std::string, double> shares = {{"big", 0.49}, {"large", 0.49}, {"small", 0.02}};
  std::map<std::string, std::set<size_t>> tried;
  const Landscape network = [&](Choices& choose) {
    Trial trial = taking(0);
    for (const auto& [layer, share] : shares) {
      std::vector<Option> options;
      for (int i = 0; i < 40; ++i) options.push_back({std::to_string(i), share * (1 + 0.001 * i), {1.0 + i}});
      const size_t pick = choose.decide("loops of " + layer + ".sums", options);
      tried[layer].insert(pick);
      trial.seconds += trial.layer_seconds[layer] = share * (0.7 + 0.3 * std::abs(static_cast<double>(pick) - 9) / 9);
    }
    return trial;
  };
  EXPECT_LT(trials_to_reach(0.75, search(*guided_search(), network, 25)), 20);
  EXPECT_GT(tried["big"].size(), 3 * tried["small"].size());
}

}  // namespace
}  // namespace weft::testing
