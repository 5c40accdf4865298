// The machine's limits, measured as one more side: a loop of nothing but multiply-adds, and one that only reads and
// writes a given number of bytes.

#include <weft/runtime/target.h>
#include <weft/runtime/threads.h>

#include <algorithm>
#include <array>

#include "side.h"

namespace weft::benchmark {
namespace {

using Vector16 = float __attribute__((vector_size(16)));
using Vector32 = float __attribute__((vector_size(32)));
using Vector64 = float __attribute__((vector_size(64)));

constexpr int64_t parts_per_thread = 16;

template <class F>
void in_parallel(F part) {
  const ThreadPool pool = default_pool();
  const ThreadPool::Task task = [](void* closure, int64_t begin, int64_t end, int32_t) {
    for (int64_t index = begin; index < end; ++index) (*static_cast<F*>(closure))(index);
  };
  pool.parallel_for(&pool, parts_per_thread * pool.workers, task, &part);
}

/// Keeps the compiler from dropping the work that made `values`.
template <class Values>
void use(Values values) {
  asm volatile("" : : "m"(values));
}

template <class Vector>
Prepared multiply_add() {
  // Independent sums, enough to fill every pipe, and few enough for the registers.
#if defined(__x86_64__)
  constexpr int chains = 12;
#else
  constexpr int chains = 24;
#endif
  constexpr int64_t steps = 4000;
  const auto part = [](int64_t index) {
    std::array<Vector, chains> sums{};
    const Vector factor = Vector{} + 1.0F / static_cast<float>(index + 2);
#pragma GCC unroll 24
    for (int chain = 0; chain < chains; ++chain) sums[chain] += static_cast<float>(chain);
    for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 24
      for (int chain = 0; chain < chains; ++chain) sums[chain] = sums[chain] * factor + factor;
    }
    use(sums);
  };
  const int64_t flops = 2 * (sizeof(Vector) / sizeof(float)) * chains * steps * parts_per_thread * thread_count();
  return {{{"multiply-add", [part] { in_parallel(part); }}}, {{"flops", flops}}};
}

template <class Vector>
Variant stream(int64_t read_bytes, int64_t written_bytes) {
  constexpr int64_t group = 4;
  const int64_t parts = parts_per_thread * thread_count(), unit = parts * group * int64_t{sizeof(Vector)};
  const int64_t reads = read_bytes / unit * group, writes = written_bytes / unit * group;
  const Buffer source(u8, {read_bytes}), destination(u8, {written_bytes});
  std::ranges::fill(source.as<uint8_t>(), 0);  // untouched pages would all be the same page
  const auto part = [=](int64_t index) {
    const Vector* from = static_cast<const Vector*>(source.data()) + index * reads;
    Vector* to = static_cast<Vector*>(destination.data()) + index * writes;
    const int64_t both = std::min(reads, writes), read_end = reads, write_end = writes;
    std::array<Vector, group> sums{};
#pragma GCC unroll 4
    for (int64_t i = 0; i < both; ++i) to[i] = from[i] + 1.0F;
    for (int64_t i = both; i < read_end; i += group) {
#pragma GCC unroll 4
      for (int64_t j = 0; j < group; ++j) sums[j] += from[i + j];
    }
#pragma GCC unroll 4
    for (int64_t i = both; i < write_end; ++i) to[i] = Vector{} + 1.0F;
    use(sums);
  };
  return {"stream", [part] { in_parallel(part); }};
}

template <class Vector>
Prepared prepare_with(const Json& line) {
  Prepared prepared = multiply_add<Vector>();
  prepared.variants.push_back(stream<Vector>(line.at("read"), line.at("write")));
  return prepared;
}

Prepared prepare(const Request& request) {
  const int bytes = std::min(Target::host().vector_bytes, request.avx2 ? 32 : 64);
  if (bytes == 64) return prepare_with<Vector64>(request.line);
  return bytes == 32 ? prepare_with<Vector32>(request.line) : prepare_with<Vector16>(request.line);
}

}  // namespace
}  // namespace weft::benchmark

int main() { weft::benchmark::serve(std::to_string(weft::thread_count()), weft::benchmark::prepare); }
