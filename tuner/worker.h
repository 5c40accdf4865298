#pragma once

#include <weft/tuner/child_process.h>
#include <weft/tuner/problem.h>

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace weft {

/// A process that runs kernels, so that they can't harm this one. It is a new program, not a bare fork, in which oneTBB
/// would have one thread. A request that fails or takes longer than its `deadline` in seconds throws a `TrialFailure`,
/// and the worker is of no more use.
class Worker {
 public:
  struct Run {
    std::vector<Buffer> outputs;
    double seconds;
    int threads;  ///< that took part
  };

  struct Times {
    double seconds;
    std::vector<double> stages;  ///< of the calls that the image makes to run
  };

  explicit Worker(const Problem& problem);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  /// Loads the kernel under `number`, in place of any other, and binds its parameters.
  void load(int number, const Image& image, double deadline);

  /// Runs it once, on outputs filled with garbage.
  Run run(int number, double deadline);

  /// Runs it for about `budget` seconds, and returns medians.
  Times time(int number, double budget, double deadline);

 private:
  template <class F>
  auto exchange(double deadline, const F& talk);
  void await_answer();

  /// Ends the process, and says how it ended.
  std::string end();

  const Problem* problem_;
  pid_t process_ = 0;
  std::optional<Channel> channel_;
};

}  // namespace weft
