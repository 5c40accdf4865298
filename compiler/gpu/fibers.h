#pragma once

#include <csetjmp>
#include <functional>
#include <memory>
#include <vector>

namespace weft::gpu {

/// Calls of one function that take turns on the calling thread, each with a stack of its own.
class Fibers {
 public:
  /// `body` must not return or throw: it yields for the last time instead.
  Fibers(int count, std::function<void()> body);
  Fibers(const Fibers&) = delete;
  Fibers& operator=(const Fibers&) = delete;

  /// The fiber will next run from the start of the body. Nothing on its stack is destroyed.
  void restart(int fiber);

  /// Runs the fiber until it yields.
  void resume(int fiber);
  void yield();

 private:
  struct Place {
    sigjmp_buf registers;
  };

  static void enter();

  std::function<void()> body_;
  std::shared_ptr<void> stacks_;
  std::vector<Place> starts_, places_;
  Place caller_{};
  int running_ = 0;
};

}  // namespace weft::gpu
