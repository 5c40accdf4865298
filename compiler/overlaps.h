#pragma once

#include <weft/compiler/executable.h>
#include <weft/compiler/origin.h>

#include <map>
#include <mutex>
#include <span>
#include <string>

namespace weft {

/// Which of a call's buffers may share memory. Many threads may use it at once.
class Overlaps {
 public:
  /// The origin must outlive it. It is null if calls copy each input that an output overwrites.
  explicit Overlaps(const Origin* origin) : origin_(origin) {}

  /// A `CallError` unless each output's elements are distinct, and either its own or those of an input that it can
  /// update in place. The outputs come last.
  void check(std::span<const Passed> buffers) const;

 private:
  void check_pair(const Passed& output, const Passed& other) const;
  const std::string& obstacle(int input, int output) const;

  const Origin* origin_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<int, int>, std::string> obstacles_;
};

}  // namespace weft
