// The C++ side of python_calls.py: call_times WORKLOADS CASE. For each line that it reads, it prints the seconds of a
// call that returns its outputs, and of one that is given them.

#include <weft/compiler/kernel.h>
#include <weft/ops/workload.h>
#include <weft/runtime/error.h>

#include <chrono>
#include <iostream>

namespace {

template <class Call>
double mean_seconds(int64_t count, const Call& call) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < count; ++i) call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(count);
}

}  // namespace

int main(int count, char** words) try {
  using namespace weft;
  if (count != 3) throw Error("usage: call_times WORKLOADS CASE");
  const Workload workload = build_workload(read_workloads(words[1], words[2]).front());
  std::vector<Buffer> inputs;
  for (const Tensor& input : workload.inputs) inputs.push_back(random_buffer(input, 1));
  const Kernel kernel = auto_compile(workload.outputs, workload.inputs);
  const std::vector<Buffer> outputs = kernel.run(inputs);
  for (int64_t calls = 0; std::cin >> calls;) {
    std::cout << mean_seconds(calls, [&] { kernel.run(inputs); }) << ' '
              << mean_seconds(calls, [&] { kernel.run(inputs, outputs); }) << '\n'
              << std::flush;
  }
} catch (const weft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
