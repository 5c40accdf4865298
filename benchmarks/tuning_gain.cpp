// What tuning gains. Each case is tuned; then the log's best schedule and the default are compiled again in this
// process and timed in turn, so that nothing the tuner measured enters the figure. A second copy of the default shows
// the noise.

#include <algorithm>
#include <cmath>
#include <iostream>

#include "time_in_turn.h"

namespace {

using namespace weft;

/// The choices in which the best trial differs from the first, which is the default: what the rules have to learn.
void print_lessons(const TuneResult& result) {
  const auto best = std::ranges::find(result.trials, result.best.to_json(), &Trial::schedule);
  if (best == result.trials.end()) return;
  const std::vector<Choice>& first = result.trials.front().choices;
  for (const Choice& choice : best->choices) {
    const auto old = std::ranges::find(first, choice.decision, &Choice::decision);
    if (old != first.end() && old->option == choice.option) continue;
    fmt::print("    {}: {} (the model's number {}){}\n", choice.decision, choice.option, choice.pick + 1,
               old == first.end() ? "" : ", not " + old->option);
  }
}

double measure_gain(const Workload& workload, const std::string& log, double seconds) {
  const Stopwatch clock;
  const TuneResult result = tune(workload.outputs, workload.inputs,
                                 {.seconds = seconds, .log = log, .name = workload.name, .flops = workload.flops});
  const double spent = clock.seconds();
  const auto trials = std::ranges::count(result.trials, false, &Trial::reused);
  const Schedule plain = auto_schedule(workload.outputs);
  const std::vector<double> times = time_in_turn(workload, {plain, plain, best_schedule(workload.outputs, log)});
  const double gain = times[0] / times[2];
  fmt::print("{:26} {:6} {:6} {:8.1f} {:10.1f} {:10.1f} {:6.2f}x {:6.2f}x{}\n", workload.name, trials,
             std::ranges::count(result.trials, false, &Trial::ok), static_cast<double>(trials) / spent, times[0] * 1e6,
             times[2] * 1e6, gain, times[0] / times[1],
             result.best.to_json() == plain.to_json() ? "  the default stays" : "");
  if (gain > 1.15) print_lessons(result);
  std::fflush(stdout);
  return gain;
}

}  // namespace

int main(int count, char** words) {
  if (count < 5) {
    std::cerr << "usage: tuning_gain WORKLOADS LOG SECONDS CASE...\n";
    return 2;
  }
  try {
    fmt::print("{:26} trials failed trials/s default us   tuned us    gain   noise\n", "name");
    std::vector<double> gains;
    for (const char* glob : std::span(words, count).subspan(4)) {
      for (const WorkloadLine& line : read_workloads(words[1], glob)) {
        gains.push_back(measure_gain(build_workload(line), words[2], std::stod(words[3])));
      }
    }
    double mean = 0;
    for (const double gain : gains) mean += std::log(gain) / static_cast<double>(gains.size());
    fmt::print("geometric mean of {} cases: {:.3f}x; the least: {:.2f}x\n", gains.size(), std::exp(mean),
               std::ranges::min(gains));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
