#pragma once

#include <cstdint>

namespace weft {

/// The one way in which kernels reach threads. A host can supply its own.
struct ThreadPool {
  /// Runs iterations [begin, end). No two calls that overlap in time have the same `worker`, which is in [0, workers).
  /// It must not throw.
  using Task = void (*)(void* closure, int64_t begin, int64_t end, int32_t worker);

  /// Calls `task` on ranges that cover [0, count) once, and returns when all are done.
  void (*parallel_for)(const ThreadPool* pool, int64_t count, Task task, void* closure) = nullptr;
  void* context = nullptr;  ///< for the host's own use
  int32_t workers = 1;
};

/// A queue of work on a GPU: a `CUstream` or `cudaStream_t` of the device's primary context. Null is the default one.
struct GpuStream {
  void* handle = nullptr;
};

/// weft's own pool, on oneTBB, with `thread_count()` workers.
ThreadPool default_pool();

/// How many threads kernels use. At first: the cores that the process may run on, capped by its CPU quota. It does not
/// matter whether the calling thread is pinned.
int thread_count();

/// Sets that number; 0 restores the default.
void set_thread_count(int count);

}  // namespace weft
