#pragma once

#include <weft/schedules/auto_schedule.h>
#include <weft/schedules/option.h>

#include <concepts>
#include <functional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace weft {

/// What a space asks its questions of. Which questions it asks may depend on earlier answers.
class Choices {
 public:
  explicit Choices(Chooser choose) : choose_(std::move(choose)) {}

  /// A split factor for a loop of `extent` iterations: a divisor of it or a power of two, at most `most`.
  int64_t factor(const std::string& name, int64_t extent, int64_t most = 1024);

  /// One of `values`. They are printed to the log, and a guided search takes close numbers to behave alike.
  template <class T>
  T one_of(const std::string& name, const std::vector<T>& values) {
    std::vector<Option> options;
    for (const T& value : values) {
      std::ostringstream text;
      if constexpr (requires { text << value; }) {
        text << std::boolalpha << value;
      } else {
        text << '#' << options.size();
      }
      options.push_back({.description = text.str(), .seconds = 0, .features = {}});
      if constexpr (std::is_arithmetic_v<T>) options.back().features = {static_cast<double>(value)};
    }
    return values[decide(name, options)];
  }

  template <class T>
  T one_of(const std::string& name, std::initializer_list<T> values) {
    return one_of(name, std::vector<T>(values));
  }

  /// The loops in some order, for `reorder`. It makes one decision for each place but the last.
  std::vector<Axis> order(const std::string& name, std::vector<Axis> loops);

  /// The general form, for a space with a cost model or features of its own. Put the most promising option first.
  size_t decide(const std::string& name, const std::vector<Option>& options);

  /// States the candidate's predicted time, for the log and the report.
  void predict(double seconds) { predicted_seconds_ = seconds; }
  double predicted_seconds() const { return predicted_seconds_; }

 private:
  Chooser choose_;
  double predicted_seconds_ = 0;
};

/// Builds one candidate. The same answers must give the same schedule. If it throws a `ScheduleError`, as a refused
/// step does, the candidate is logged as refused.
using Space = std::function<Schedule(Choices&)>;

/// The candidates of the automatic rules: their algorithms, and each tile and block size that they consider.
Space auto_space(const std::vector<Tensor>& outputs, const AutoScheduleOptions& options = {});

}  // namespace weft
