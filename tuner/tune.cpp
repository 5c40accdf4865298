#include <weft/compiler/lower.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/stopwatch.h>
#include <weft/schedules/graph.h>
#include <weft/tuner/referee.h>
#include <weft/tuner/standings.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft {
namespace {

constexpr size_t most_finalists = 4;

/// A strategy that proposes this many old candidates in a row has nothing more to offer.
constexpr int most_repeats = 300;

/// Which paths through the tree of decisions have been taken.
class Coverage {
 public:
  /// `counts` are the numbers of options along the path. Returns whether it is new.
  bool add(std::vector<size_t> picks, const std::vector<size_t>& counts) {
    if (!paths_.insert(picks).second) return false;
    while (!picks.empty()) {
      picks.pop_back();
      if (++finished_children_[picks] < counts[picks.size()]) return true;
    }
    is_complete_ = true;
    return true;
  }

  bool is_complete() const { return is_complete_; }

 private:
  std::set<std::vector<size_t>> paths_;
  std::map<std::vector<size_t>, size_t> finished_children_;
  bool is_complete_ = false;
};

/// A candidate as the space and the strategy made it.
struct Proposal {
  Trial trial;
  std::optional<Schedule> schedule;
  bool is_new_path = true;
};

/// Equal for trials that must come out the same.
std::string identity_of(const Trial& trial) {
  std::string identity = trial.schedule;
  if (identity.empty()) {
    for (const Choice& choice : trial.choices) identity += choice.decision + "=" + choice.option + "\n";
  }
  return identity;
}

TuneOptions with_defaults(TuneOptions options, const std::vector<Tensor>& outputs) {
  if (outputs.empty()) fail("there is nothing to tune: no outputs were given");
  if (!(options.seconds >= 0) || options.trials < 0 || !(options.timeout >= 0)) {
    fail("cannot tune for {} seconds and {} trials with a timeout of {}: none may be negative", options.seconds,
         options.trials, options.timeout);
  }
  if (!(options.compile_timeout >= 0))
    fail("cannot tune with a compile timeout of {} seconds: it may not be negative", options.compile_timeout);
  if (options.seconds == 0 && options.trials == 0) options.seconds = 20;
  if (!options.space) options.space = auto_space(outputs, {.target = options.target, .inexact = options.inexact});
  if (!options.strategy) options.strategy = guided_search();
  if (options.name.empty()) options.name = outputs[0].name();
  return options;
}

class Search {
 public:
  Search(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs, const TuneOptions& options)
      : options_(with_defaults(options, outputs)),
        problem_(outputs, inputs, options_.buffers, options_.target),
        default_(auto_schedule(outputs, {.target = options_.target, .inexact = options_.inexact})),
        blank_{.key = key_of(outputs, options_.target),
               .baseline = baseline_of(default_),
               .name = options_.name,
               .strategy = options_.strategy->name()},
        records_(earlier_records()),
        referee_(problem_, default_, options_.timeout, options_.compile_timeout),
        trial_seconds_(referee_.default_trial().compile_seconds) {}

  TuneResult run() {
    begin();
    for (int repeats = 0; repeats < most_repeats && has_budget() && options_.strategy->start();) {
      const Stopwatch stopwatch;
      Proposal proposal = propose();
      repeats = proposal.is_new_path ? 0 : repeats + 1;
      const bool is_first = seen_.insert(identity_of(proposal.trial)).second;
      const Trial trial = settle(proposal);
      if (is_first) {
        trials_.push_back(trial);
        if (options_.on_trial) options_.on_trial(trial);
      }
      options_.strategy->learn(trial);
      if (is_first && trial.reused) replay_seconds_ += stopwatch.seconds();
    }
    return finish();
  }

 private:
  std::vector<Record> earlier_records() const {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(options_.log, ignored)) return {};
    std::vector<Record> records = read_log(options_.log, options_.warn, &blank_.key);
    const auto is_stale = [&](const Record& record) { return record.baseline != blank_.baseline; };
    const auto trials = std::ranges::count_if(
        records, [&](const Record& record) { return is_stale(record) && record.kind == Record::Kind::trial; });
    if (trials > 0 && options_.warn) {
      options_.warn(fmt::format("{}: not resuming from {} trial{} of '{}', timed against another default schedule",
                                options_.log.string(), trials, trials == 1 ? "" : "s", options_.name));
    }
    std::erase_if(records, is_stale);
    return records;
  }

  void begin() {
    for (const Record& record : records_) {
      // A deadline may have been missed because the machine was busy.
      if (record.kind == Record::Kind::trial && record.trial.status != Trial::Status::timed_out) {
        known_.emplace(identity_of(record.trial), record.trial);
      }
    }
    if (const Verdict& verdict = referee_.default_verdict(); !verdict.ok && options_.warn) {
      options_.warn(
          fmt::format("a wrong candidate for '{}' may go unnoticed: {}", options_.name, verdict.first_mismatch));
    }
    Record record = new_record(Record::Kind::start, referee_.default_trial());
    if (!options_.log.empty() && !options_.target.is_gpu()) {
      const std::vector<int64_t> bytes = problem_.argument_bytes();
      record.roofline = measure_roofline(options_.flops > 0 ? options_.flops : problem_.operations(),
                                         std::accumulate(bytes.begin(), bytes.end(), 0.0), options_.target);
    }
    write(record, &default_);
  }

  /// The part of the budget in seconds that is kept for loading finalists, and that for timing them.
  double entry_seconds() const { return std::min(most_finalists * trial_seconds_ / 2, options_.seconds / 4); }
  double final_seconds() const { return std::min(0.05 * (options_.seconds > 0 ? options_.seconds : elapsed()), 3.0); }
  double elapsed() const { return clock_.seconds() - replay_seconds_ - referee_.reference_seconds(); }

  bool has_budget() const {
    if (coverage_.is_complete() || (options_.stop && options_.stop())) return false;
    if (options_.trials > 0 && new_trials_ >= options_.trials) return false;
    const double needed = trial_seconds_ + entry_seconds() + final_seconds();
    return options_.seconds == 0 || elapsed() + needed < options_.seconds || trials_.empty();
  }

  Proposal propose() {
    Proposal proposal;
    Trial& trial = proposal.trial;
    std::vector<size_t> picks, counts;
    std::map<std::string, int> uses;
    Choices choices([&](const std::string& asked, const std::vector<Option>& options) {
      const std::string name = ++uses[asked] == 1 ? asked : fmt::format("{}#{}", asked, uses[asked]);
      const size_t pick = options_.strategy->choose(name, options);
      if (pick < options.size()) trial.choices.push_back({name, options[pick].description, pick});
      picks.push_back(pick);
      counts.push_back(options.size());
      return pick;
    });
    try {
      Schedule schedule = options_.space(choices);
      if (schedule.outputs() != problem_.outputs())
        fail("the space returned a schedule of other tensors than those being tuned");
      if (!is_allowed(schedule)) fail<ScheduleError>("it uses an inexact alternative, which is not allowed here");
      trial.schedule = schedule.to_json();
      proposal.schedule = std::move(schedule);
    } catch (const ScheduleError& error) {
      trial.status = Trial::Status::refused;
      trial.message = error.what();
    }
    trial.predicted_seconds = choices.predicted_seconds();
    proposal.is_new_path = coverage_.add(picks, counts);
    return proposal;
  }

  bool is_allowed(const Schedule& schedule) const { return options_.inexact || schedule.graph().error_bound() == 0; }

  /// The proposal's result: looked up, or measured and logged.
  Trial settle(const Proposal& proposal) {
    const std::string identity = identity_of(proposal.trial);
    const auto known = known_.find(identity);
    Trial trial = proposal.trial;
    if (known != known_.end()) {
      trial = known->second;
      trial.reused = true;
    } else if (trial.schedule == referee_.default_trial().schedule) {
      trial = referee_.default_trial();
    } else if (proposal.schedule) {
      const Stopwatch stopwatch;
      trial = referee_.measure(*proposal.schedule, best_);
      if (trial.ok()) trial_seconds_ += (stopwatch.seconds() - trial_seconds_) / 4;
    }
    trial.choices = proposal.trial.choices;
    trial.predicted_seconds = proposal.trial.predicted_seconds;
    // The report shows the best candidate besides the default, even if that is slower.
    const bool leads = trial.schedule != referee_.default_trial().schedule && trial.speedup() > best_challenger_;
    if (leads) best_challenger_ = trial.speedup();
    best_ = std::max(best_, trial.speedup());
    if (trial.reused) return trial;
    ++new_trials_;
    known_.emplace(identity, trial);
    write(new_record(Record::Kind::trial, trial), leads ? &*proposal.schedule : nullptr);
    return trial;
  }

  /// The reigning winner if there is one, and the fastest of all that this search or the log has seen.
  std::vector<Schedule> select_finalists(std::vector<Trial>& sources) const {
    const double affordable = options_.seconds > 0 ? 1 + options_.seconds / 2 / trial_seconds_ : INFINITY;
    const auto places = static_cast<size_t>(std::min<double>(affordable, most_finalists));
    std::vector<const Record*> ranked = standings(records_);
    std::ranges::stable_partition(ranked, [](const Record* record) { return record->winner; });
    std::vector<Schedule> schedules;
    size_t challengers = 0;
    for (const Record* record : ranked) {
      if (record->trial.schedule == referee_.default_trial().schedule) continue;
      if (challengers == places || record->trial.speedup() < 1) break;
      try {
        Schedule schedule = Schedule::from_json(problem_.outputs(), record->trial.schedule);
        if (!is_allowed(schedule)) continue;
        schedules.push_back(std::move(schedule));
        sources.push_back(record->trial);
        if (!record->winner) ++challengers;
      } catch (const Error& error) {
        if (options_.warn)
          options_.warn(fmt::format("skipped a logged schedule that does not replay: {}", error.what()));
      }
    }
    return schedules;
  }

  TuneResult finish() {
    std::vector<Trial> sources;
    std::vector<Schedule> schedules = select_finalists(sources);
    std::vector<Finalist> finalists = referee_.hold_final(schedules, final_seconds());
    schedules.push_back(default_);
    size_t winner = sources.size();
    for (size_t i = 0; i < sources.size(); ++i) {
      Trial& trial = finalists[i].trial;
      trial.choices = sources[i].choices;
      trial.predicted_seconds = sources[i].predicted_seconds;
      if (finalists[i].confirmed && trial.seconds < finalists[winner].trial.seconds) winner = i;
    }
    for (size_t i = 0; i < finalists.size(); ++i) {
      Record record = new_record(Record::Kind::final, finalists[i].trial);
      record.confirmed = finalists[i].confirmed;
      record.winner = i == winner;
      write(record, record.winner || record.confirmed ? &schedules[i] : nullptr);
    }
    const Trial& won = finalists[winner].trial;
    schedules[winner].graph().set_target(options_.target);
    return {std::move(schedules[winner]), won.seconds, won.default_seconds, std::move(trials_)};
  }

  Record new_record(Record::Kind kind, const Trial& trial) const {
    Record record = blank_;
    record.kind = kind;
    record.timestamp = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
    record.elapsed = elapsed();
    record.trial = trial;
    return record;
  }

  /// With `shown`, the log also gets that schedule as text.
  void write(const Record& record, const Schedule* shown) {
    records_.push_back(record);
    if (options_.log.empty()) return;
    Record line = record;
    if (shown != nullptr) {
      line.cpp = shown->to_cpp();
      line.loops = lower(*shown, {.target = options_.target});
    }
    append_record(options_.log, line);
  }

  Stopwatch clock_;
  TuneOptions options_;
  Problem problem_;
  Schedule default_;
  Record blank_;
  std::vector<Record> records_;
  Referee referee_;

  double trial_seconds_;  ///< what measuring one candidate has taken lately
  double replay_seconds_ = 0;
  int64_t new_trials_ = 0;
  double best_ = 0;             ///< the greatest speed-up
  double best_challenger_ = 0;  ///< the same without the default schedule
  Coverage coverage_;
  std::map<std::string, Trial> known_;  ///< by identity
  std::set<std::string> seen_;          ///< those that this search has proposed
  std::vector<Trial> trials_;
};

}  // namespace

TuneResult tune(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs, const TuneOptions& options) {
  return Search(outputs, inputs, options).run();
}

}  // namespace weft
