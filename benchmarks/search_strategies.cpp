// How many trials guided and random search need to come within 5% of the best known time.
//
// All searches of a case share one log, so a candidate is measured once and every search that proposes it is told the
// same time. A search learns only of the candidates that it proposes, and each of them counts as one of its trials.
// Afterwards the good candidates are timed again, since the best of hundreds of quick timings is a lucky one.

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "time_in_turn.h"

namespace {

using namespace weft;

/// Over the default, by schedule.
using Speedups = std::map<std::string, double>;

/// The schedule of each trial.
std::vector<std::string> search(const Workload& workload, const std::string& log, std::shared_ptr<Strategy> strategy,
                                size_t trials, Speedups& speedups) {
  std::vector<std::string> schedules;
  const auto note = [&](const Trial& trial) {
    schedules.push_back(trial.schedule);
    speedups[trial.schedule] = trial.speedup();
  };
  tune(workload.outputs, workload.inputs,
       {.strategy = std::move(strategy),
        .trials = static_cast<int64_t>(trials),
        .log = log,
        .name = workload.name,
        .flops = workload.flops,
        .on_trial = note,
        .stop = [&] { return schedules.size() == trials; }});
  return schedules;
}

/// Times those that beat the default again, a few at a time and in turn with it. Returns the best speed-up.
double time_again(const Workload& workload, Speedups& speedups) {
  constexpr size_t at_a_time = 6;
  const Schedule plain = auto_schedule(workload.outputs);
  double best = 1;
  for (auto next = speedups.begin(); next != speedups.end();) {
    std::vector<Schedule> schedules = {plain};
    std::vector<double*> results;
    for (; next != speedups.end() && results.size() < at_a_time; ++next) {
      if (next->second <= 1) continue;
      schedules.push_back(Schedule::from_json(workload.outputs, next->first));
      results.push_back(&next->second);
    }
    const std::vector<double> times = time_in_turn(workload, schedules);
    for (size_t i = 0; i < results.size(); ++i) {
      *results[i] = times[0] / times[i + 1];
      best = std::max(best, *results[i]);
    }
  }
  return best;
}

void compare(const Workload& workload, const std::string& log, size_t trials, uint64_t seeds) {
  std::map<std::string, std::vector<std::vector<std::string>>> searches;
  Speedups speedups;
  for (uint64_t seed = 1; seed <= seeds; ++seed) {
    searches["guided"].push_back(search(workload, log, guided_search(seed), trials, speedups));
    searches["random"].push_back(search(workload, log, random_search(seed), trials, speedups));
  }
  const double best = time_again(workload, speedups);
  fmt::print("{}: the best known is {:.2f}x the default. Trials to come within 5% of its time:\n", workload.name, best);
  for (const auto& [name, runs] : searches) {
    std::vector<double> counts, reached;
    const auto as_text = [&](double count) {
      return count > static_cast<double>(trials) ? fmt::format(">{}", trials) : fmt::format("{}", count);
    };
    fmt::print("  {}:", name);
    for (const std::vector<std::string>& schedules : runs) {
      std::vector<double> run;
      for (const std::string& schedule : schedules) run.push_back(speedups.at(schedule));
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
