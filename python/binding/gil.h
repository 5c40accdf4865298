#pragma once

// nanobind has such guards too, but they abort the process if it ends while a daemon thread is in one.

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace weft::python {

/// Before 3.14, Python unwinds a thread that asks for the GIL during shutdown. Later ones leave it waiting, as this
/// does.
template <class F>
auto take_gil(const F& take) noexcept {
  try {
    return take();
  } catch (...) {
    for (;;) pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    take_gil([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

class HeldGil {
 public:
  HeldGil() = default;
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_gil(PyGILState_Ensure);
};

}  // namespace weft::python
