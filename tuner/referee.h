#pragma once

#include <weft/compiler/verify/reference.h>
#include <weft/tuner/layers.h>
#include <weft/tuner/problem.h>
#include <weft/tuner/worker.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace weft {

struct Finalist {
  Trial trial;
  bool confirmed = false;  ///< it beat the default beyond noise
};

/// Compiles, checks and times schedules, always in turn with the default one, and survives whatever they do.
class Referee {
 public:
  /// It is an error if the default schedule fails. A timeout of 0 gives a deadline that follows from its times.
  Referee(const Problem& problem, const Schedule& default_schedule, double timeout, double compile_timeout);

  const Trial& default_trial() const { return default_.trial; }
  const Verdict& default_verdict() const { return default_verdict_; }

  /// What it took to reach that verdict. The later ones reuse the work.
  double reference_seconds() const { return reference_seconds_; }

  /// The further a candidate falls short of the `best` speed-up so far, the less time it gets.
  Trial measure(const Schedule& schedule, double best);

  /// Measures the schedules again in a fresh worker, for about `budget` seconds. The default comes last in the result.
  std::vector<Finalist> hold_final(const std::vector<Schedule>& schedules, double budget);

 private:
  struct Entry {
    Trial trial;
    Image image;
    verification::Liberties liberties;
    std::vector<std::set<std::string>> layers;  ///< of each stage of a call, in a network
  };

  Entry prepare(const Schedule& schedule) const;
  void restart();
  double check(int number, Entry& entry);
  double time(int number, double budget) { return worker_->time(number, budget, 2 * deadline_).seconds; }
  void race(Entry& entry, double best);
  std::vector<std::vector<double>> race_all(std::vector<Entry>& entries, double budget);

  const Problem* problem_;
  verification::Reference reference_;
  Verdict default_verdict_;
  double reference_seconds_ = 0;
  Layers layers_;
  std::optional<double> compile_deadline_;  ///< none for the default
  Entry default_;
  double deadline_;
  std::optional<Worker> worker_;
};

}  // namespace weft
