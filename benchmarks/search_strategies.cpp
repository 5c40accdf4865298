// How many trials guided and random search need to come within 5% of the best known time.
//
// All searches of a case share one log, so a candidate is measured once and every search that proposes it is told the
// same time. A search learns only of the candidates that it proposes, and each of them counts as one of its trials.

#include <weft/runtime/stopwatch.h>
#include <weft/weft.h>

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>

namespace {

using namespace weft;

/// The speed-up of each trial.
std::vector<double> search(const Workload& workload, const std::string& log, std::shared_ptr<Strategy> strategy,
                           size_t trials) {
  std::vector<double> speedups;
  tune(workload.outputs, workload.inputs,
       {.strategy = std::move(strategy),
        .trials = static_cast<int64_t>(trials),
        .log = log,
        .name = workload.name,
        .flops = workload.flops,
        .on_trial = [&](const Trial& trial) { speedups.push_back(trial.speedup()); },
        .stop = [&] { return speedups.size() == trials; }});
  return speedups;
}

void compare(const Workload& workload, const std::string& log, size_t trials, uint64_t seeds) {
  std::map<std::string, std::vector<std::vector<double>>> searches;
  double best = 0;
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    for (const auto& [name, make] : {std::pair("guided", &guided_search), std::pair("random", &random_search)}) {
      best = std::max(best, std::ranges::max(searches[name].emplace_back(search(workload, log, make(seed), trials))));
    }
  }
  fmt::print("{}: the best known is {:.2f}x the default. Trials to come within 5% of its time:\n", workload.name, best);
  for (const auto& [name, runs] : searches) {
    std::vector<double> counts, reached;
    const auto as_text = [&](double count) {
      return count > static_cast<double>(trials) ? fmt::format(">{}", trials) : fmt::format("{}", count);
    };
    fmt::print("  {}:", name);
    for (const std::vector<double>& run : runs) {
      const auto hit = std::ranges::find_if(run, [&](double speedup) { return 1.05 * speedup >= best; });
      counts.push_back(static_cast<double>(hit == run.end() ? trials + 1 : hit - run.begin() + 1));
      reached.push_back(std::ranges::max(run));
      fmt::print(" {:>4}", as_text(counts.back()));
    }
    fmt::print("   median {}; its best in the end, median {:.2f}x\n", as_text(median(counts)), median(reached));
  }
  std::fflush(stdout);
}

}  // namespace

int main(int count, char** words) {
  if (count < 6) {
    std::cerr << "usage: search_strategies WORKLOADS LOG TRIALS SEEDS CASE...\n";
    return 2;
  }
  try {
    const size_t trials = std::max(1, std::stoi(words[3])), seeds = std::max(1, std::stoi(words[4]));
    for (const char* glob : std::span(words, count).subspan(5)) {
      for (const WorkloadLine& line : read_workloads(words[1], glob))
        compare(build_workload(line), words[2], trials, seeds);
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
