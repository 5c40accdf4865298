// The search runs without the GIL. Each callback takes it, and borrows its Python object from the call's arguments.

#include <weft/tuner/tune.h>

#include <nanobind/stl/map.h>

#include "arrays.h"
#include "definitions.h"
#include "parts.h"
#include "schedules.h"

namespace weft::python {
namespace {

using Tensors = std::vector<Tensor>;

/// What Python calls `Choices`. A space may keep it, so it is cut off when its candidate is done.
struct LentChoices {
  Choices* choices;

  Choices& get() const {
    if (choices == nullptr) throw Error("these Choices belong to a candidate that is finished");
    return *choices;
  }
};

struct BuiltInSpace {
  Space space;
};

/// A strategy of the user's may pass calls on to one of these, which rely on the tuner's order of calls.
class BuiltInStrategy {
 public:
  explicit BuiltInStrategy(std::shared_ptr<Strategy> strategy) : strategy_(std::move(strategy)) {}

  std::string name() const { return strategy_->name(); }

  bool start() { return is_started_ = strategy_->start(); }

  size_t choose(const std::string& decision, const std::vector<Option>& options) {
    if (options.empty()) throw Error("the decision '" + decision + "' has no options");
    return started().choose(decision, options);
  }

  void learn(const Trial& trial) {
    started().learn(trial);
    is_started_ = false;
  }

 private:
  Strategy& started() {
    if (!is_started_) throw Error("strategy '" + name() + "' needs a start() that returns True before each candidate");
    return *strategy_;
  }

  std::shared_ptr<Strategy> strategy_;
  bool is_started_ = false;
};

Schedule ask_space(nb::handle space, Choices& choices) {
  const HeldGil gil;
  const nb::object lent = nb::cast(LentChoices{&choices});
  const std::shared_ptr<LentChoices> loan(nb::inst_ptr<LentChoices>(lent),
                                          [](auto* ended) { ended->choices = nullptr; });
  try {
    const nb::object schedule = space(lent);
    if (!nb::isinstance<Schedule>(schedule)) refuse("the space to return a Schedule", schedule);
    return Conversion<Schedule>::from(schedule);
  } catch (const nb::python_error& error) {
    if (!error.matches(imported("_errors", "ScheduleError"))) throw;
    throw ScheduleError(nb::str(error.value()).c_str());
  }
}

class PythonStrategy : public Strategy {
 public:
  explicit PythonStrategy(nb::handle strategy) : strategy_(strategy) {
    const nb::object given = strategy.attr("name");
    if (!nb::try_cast(given, name_)) refuse("a strategy's name to be a string", given);
  }

  std::string name() const override { return name_; }

  bool start() override {
    const HeldGil gil;
    const nb::object answer = strategy_.attr("start")();
    if (answer.is_none()) refuse("start() to return True or False", answer);
    return static_cast<bool>(nb::bool_(answer));
  }

  size_t choose(const std::string& decision, const std::vector<Option>& options) override {
    const HeldGil gil;
    const nb::object answer = strategy_.attr("choose")(decision, options);
    size_t pick = 0;
    if (nb::try_cast(answer, pick)) return pick;
    throw Error(nb::str("the strategy answered {!r} to the decision '{}', which has options 0 to {}")
                    .format(answer, decision, options.size() - 1)
                    .c_str());
  }

  void learn(const Trial& trial) override {
    const HeldGil gil;
    strategy_.attr("learn")(trial);
  }

 private:
  nb::handle strategy_;
  std::string name_;
};

nb::handle function_or_none(nb::handle object, const char* expected) {
  if (!object.is_none() && PyCallable_Check(object.ptr()) == 0) refuse(expected, object);
  return object;
}

}  // namespace

template <>
struct Conversion<Space> {
  static constexpr auto name = const_name("collections.abc.Callable[[Choices], Schedule]");
  static Space from(nb::handle object) {
    if (function_or_none(object, "a space: a function from Choices to a Schedule").is_none()) return {};
    if (nb::isinstance<BuiltInSpace>(object)) return nb::cast<BuiltInSpace>(object).space;
    return [object](Choices& choices) { return ask_space(object, choices); };
  }
};

/// weft's own strategies are called through Python too, so that the GIL guards one that two searches share.
template <>
struct Conversion<std::shared_ptr<Strategy>> {
  static constexpr auto name = const_name("weft._strategy.Strategy");
  static std::shared_ptr<Strategy> from(nb::handle object) {
    if (object.is_none()) return nullptr;
    if (object.is_type() || !nb::isinstance(object, imported("_strategy", "Strategy")))
      refuse("an instance of a Strategy, such as random_search()", object);
    return std::make_shared<PythonStrategy>(object);
  }
};

template <>
struct Conversion<std::function<void(const Trial&)>> {
  static constexpr auto name = const_name("collections.abc.Callable[[Trial], object]");
  static std::function<void(const Trial&)> from(nb::handle object) {
    if (function_or_none(object, "a function that takes a Trial").is_none()) return {};
    return [object](const Trial& trial) {
      const HeldGil gil;
      object(trial);
    };
  }
};

/// It also runs Python's signal handlers, which is how Ctrl-C ends a search.
template <>
struct Conversion<std::function<bool()>> {
  static constexpr auto name = const_name("collections.abc.Callable[[], bool]");
  static std::function<bool()> from(nb::handle object) {
    return [stop = function_or_none(object, "a function that says whether to stop")] {
      const HeldGil gil;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !stop.is_none() && static_cast<bool>(nb::bool_(stop()));
    };
  }
};

namespace {

void define_trials(nb::module_& module) {
  Fields(Field{"description", &Option::description}, Field{"seconds", &Option::seconds},
         Field{"features", &Option::features})
      .value(module, "Option", "One way to settle a decision, with its predicted time and its own numbers.");
  Fields(Field{"decision", &Choice::decision}, Field{"option", &Choice::option}, Field{"pick", &Choice::pick})
      .value(module, "Choice", "How one decision was settled: the option's description and its place.");
  nb::class_<Trial> trial =
      Fields(Field{"choices", &Trial::choices}, Field{"schedule", &Trial::schedule}, Field{"status", &Trial::status},
             Field{"message", &Trial::message}, Field{"seconds", &Trial::seconds},
             Field{"default_seconds", &Trial::default_seconds}, Field{"predicted_seconds", &Trial::predicted_seconds},
             Field{"compile_seconds", &Trial::compile_seconds}, Field{"threads_seen", &Trial::threads_seen},
             Field{"layer_seconds", &Trial::layer_seconds}, Field{"reused", &Trial::reused})
          .value(module, "Trial", "One candidate, and what became of it. `schedule` is for `Schedule.from_json`.");
  trial.def_prop_ro("ok", &Trial::ok, "Whether it was right and was timed.")
      .def_prop_ro("speedup", &Trial::speedup, "Over the default schedule, timed in turn with it; 0 for a failure.");
  trial.attr("Status") = imported("_enums", "Status");
  Fields(Field{"best", &TuneResult::best}, Field{"seconds", &TuneResult::seconds},
         Field{"default_seconds", &TuneResult::default_seconds}, Field{"trials", &TuneResult::trials})
      .record(module, "TuneResult", "What a search found. `best` is `auto_schedule`'s unless a candidate beat it.")
      .def_ro("best", &TuneResult::best);  // not a copy, which would lose the steps that are made on it
}

nb::object one_of(const LentChoices& self, const std::string& name, const nb::iterable& given) {
  const nb::tuple values(given);
  const auto options = nb::cast<std::vector<Option>>(imported("_strategy", "options_for")(values));
  return values[self.get().decide(name, options)];
}

void define_spaces(nb::module_& module) {
  nb::class_<LentChoices>(module, "Choices", "What a space asks its questions of.", nb::is_final())
      .def(
          "factor",
          [](const LentChoices& self, const std::string& name, int64_t extent, int64_t most) {
            return self.get().factor(name, extent, most);
          },
          "name"_a, "extent"_a, "most"_a = 1024, "A split factor: a divisor of the extent or a power of two.")
      .def("one_of", one_of, "name"_a, "values"_a,
           nb::sig("def one_of(self, name: str, values: collections.abc.Iterable[weft._types.T]) -> weft._types.T"),
           "One of the values. A guided search takes close numbers to behave alike.")
      .def(
          "order",
          [](const LentChoices& self, const std::string& name, Like<std::vector<Axis>> loops) {
            std::vector<Axis> axes = loops.get();
            return self.get().order(name, std::move(axes));
          },
          "name"_a, "loops"_a, "The loops in some order, for `Stage.reorder`.")
      .def(
          "decide",
          [](const LentChoices& self, const std::string& name, const std::vector<Option>& options) {
            return self.get().decide(name, options);
          },
          "name"_a, "options"_a, "A place among options with predicted times or features. Put the best first.")
      .def(
          "predict", [](const LentChoices& self, double seconds) { self.get().predict(seconds); }, "seconds"_a,
          "States the candidate's predicted time, for the log and the report.")
      .def_prop_ro("predicted_seconds", [](const LentChoices& self) { return self.get().predicted_seconds(); });
  nb::class_<BuiltInSpace>(module, "Space", "The space of the automatic rules, which a space of yours may call.",
                           nb::is_final())
      .def("__call__", [](const BuiltInSpace& self, const LentChoices& choices) { return self.space(choices.get()); });
}

void define_strategies(nb::module_& module) {
  nb::class_<BuiltInStrategy>(module, "BuiltInStrategy", "One of weft's own strategies. It serves one search.",
                              nb::is_final())
      .def_prop_ro("name", &BuiltInStrategy::name)
      .def("start", &BuiltInStrategy::start, "See `Strategy.start`.")
      .def("choose", &BuiltInStrategy::choose, "decision"_a, "options"_a, "See `Strategy.choose`.")
      .def("learn", &BuiltInStrategy::learn, "trial"_a, "See `Strategy.learn`.");
  module
      .def(
          "exhaustive_search", [] { return BuiltInStrategy(exhaustive_search()); },
          "Every candidate once, the last decision changing fastest.")
      .def(
          "random_search", [](uint64_t seed) { return BuiltInStrategy(random_search(seed)); }, "seed"_a = 0,
          "Each option of a decision with equal chance.")
      .def(
          "guided_search", [](uint64_t seed) { return BuiltInStrategy(guided_search(seed)); }, "seed"_a = 0,
          "Starts from the predicted times, and learns how measurements depart from them.");
}

void define_searches(nb::module_& module) {
  using Tune = TuneOptions;
  Fields(Field{"space", &Tune::space}, Field{"strategy", &Tune::strategy}, Field{"seconds", &Tune::seconds},
         Field{"trials", &Tune::trials}, Field{"log", &Tune::log}, Field{"name", &Tune::name},
         Field{"target", &Tune::target}, Field{"inexact", &Tune::inexact}, Field{"timeout", &Tune::timeout},
         Field{"flops", &Tune::flops}, Field{"on_trial", &Tune::on_trial}, Field{"stop", &Tune::stop},
         Field{"warn", &Tune::warn}, Field{"compile_timeout", &Tune::compile_timeout})
      .define<Tensors, Tensors, Given>(
          module, "tune",
          [](const Tensors& outputs, const Tensors& inputs, const Given& buffers, Tune options) {
            options.buffers = lasting_views_of(buffers, inputs);
            return call(Gil::released, tune, outputs, inputs, options);
          },
          Gil::held,
          "Searches for a fast schedule, for `seconds` or `trials`; with neither, for 20 seconds.\n\n"
          "Candidates run in a worker process, on `buffers` or on random data, and are checked before they are\n"
          "ranked. `log` is resumed from and appended to. Ctrl-C ends the search after the trial in flight.",
          "outputs"_a, "inputs"_a, "buffers"_a = nb::none());

  const Fields rules(Field{"target", &AutoScheduleOptions::target}, Field{"inexact", &AutoScheduleOptions::inexact});
  rules.define<Tensors>(
      module, "auto_space",
      [](const Tensors& outputs, const AutoScheduleOptions& given) { return BuiltInSpace{auto_space(outputs, given)}; },
      Gil::released, "The candidates of the automatic rules: their algorithms, tiles and blocks.", "outputs"_a);
  rules.define<Tensors, std::filesystem::path, Warn>(
      module, "best_schedule",
      [](const Tensors& outputs, const std::filesystem::path& log, const Warn& warn, const AutoScheduleOptions& given) {
        return best_schedule(outputs, log, given, warn);
      },
      Gil::released, "The log's best schedule for this definition and machine, or else `auto_schedule`'s.", "outputs"_a,
      "log"_a, "warn"_a = nb::none());
  module.def(
      "tuning_report",
      [](Like<std::vector<std::filesystem::path>> logs, Like<Warn> warn) {
        const std::string page = call(Gil::released, tuning_report, logs.get(), warn.get());
        return nb::borrow<nb::str>(imported("_display", "Page")(text_of(page)));
      },
      "logs"_a, "warn"_a = nb::none(), "One self-contained HTML page about these logs, which a notebook displays.");
}

}  // namespace

void define_tuner(nb::module_& module) {
  define_trials(module);
  define_spaces(module);
  define_strategies(module);
  define_searches(module);
}

}  // namespace weft::python
