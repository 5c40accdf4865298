#pragma once

#include <weft/runtime/threads.h>

#include <cstdint>

namespace weft {

/// What generated code needs of its caller. It finds the fields by their offsets.
struct CallContext {
  const ThreadPool* pool;
  char* worker_memory;  ///< `worker_bytes` for each of the pool's workers
  int64_t worker_bytes;
  const char* failure;  ///< null, or the message of the first `Failure`, which `failure_index` completes
  int64_t failure_index;
};

/// A `Function`, given the addresses of its parameters and the values of the program's size variables.
using NativeFunction = void (*)(void* const* parameters, const int64_t* sizes, CallContext* context);

}  // namespace weft
