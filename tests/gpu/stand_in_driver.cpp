#include "stand_in_driver.h"

#include <weft/runtime/gpu/driver.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <regex>
#include <span>
#include <stdexcept>

namespace weft::testing {
namespace {

using gpu::cuda::Address;
using gpu::cuda::Handle;
using gpu::cuda::Result;

constexpr Result invalid_value = 1, invalid_device = 101, injected = 999;
constexpr int devices = 2;

struct Entry {
  size_t number;
  size_t parameters;
  unsigned most_threads;
};

struct Module {
  std::string ptx;
  std::list<Entry> entries = {};
};

struct Stream {
  std::deque<std::function<void()>> work;
  size_t done = 0;

  void run_until(size_t count) {
    for (; done < count; ++done) {
      const std::function<void()> next = std::move(work.front());
      work.pop_front();
      next();
    }
  }
  size_t end() const { return done + work.size(); }
};

struct Event {
  Handle stream = nullptr;
  size_t place = 0;
};

struct State {
  StandInDriver controls;
  bool is_initialized = false;
  std::array<int, devices> retained{};
  std::vector<Handle> current;
  Address next_address = Address{1} << 60;
  std::map<Address, std::vector<char>> memory;
  std::list<Module> modules;
  std::list<Event> events;
  std::map<Handle, Stream> streams;
};

State& state() {
  static State one;
  return one;
}

void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

enum class Needs : uint8_t { nothing, initialization, context };

Result call(const char* name, Needs needs, const std::function<void()>& body) {
  StandInDriver& controls = state().controls;
  controls.calls.emplace_back(name);
  // Whatever gives a thing back does so even when it reports an earlier failure.
  const bool fails = std::ssize(controls.calls) == controls.failing_call + 1;
  if (fails && !std::regex_search(name, std::regex("Free|Unload|Destroy|Pop|Synchronize"))) return injected;
  try {
    require(needs == Needs::nothing || state().is_initialized, "cuInit comes first");
    require(needs != Needs::context || !state().current.empty(), "a context must be current");
    body();
  } catch (const std::exception& error) {
    controls.violations.push_back(std::string(name) + ": " + error.what());
    return invalid_value;
  }
  return fails ? injected : 0;
}

/// From an address to the end of its allocation.
std::span<char> memory_at(Address address, size_t bytes = 0) {
  auto found = state().memory.upper_bound(address);
  require(found != state().memory.begin(), "the address is not the device's");
  auto& [start, block] = *--found;
  require(address - start + bytes <= block.size(), "the memory has been freed, or is too short");
  return std::span(block).subspan(address - start);
}

Result enqueue(const char* name, Handle stream, std::function<void()> work) {
  return call(name, Needs::context, [&] { state().streams[stream].work.push_back(std::move(work)); });
}

template <class T>
void destroy(std::list<T>& all, Handle handle) {
  require(std::erase_if(all, [&](const T& each) { return &each == handle; }) == 1, "the handle is not valid");
}

size_t count_of(std::string_view text, std::string_view word) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

Entry entry_named(std::string_view ptx, const std::string& name) {
  const size_t start = ptx.find(".entry " + name + "(");
  require(start != std::string_view::npos, "the module has no such function");
  const std::string head(ptx.substr(start, ptx.find('{', start) - start));
  require(count_of(head, ".param .u64") == count_of(head, ".param ."), "only parameters of 8 bytes are understood");
  return {count_of(ptx.substr(0, start), ".entry "), count_of(head, ".param ."),
          static_cast<unsigned>(std::stoul(head.substr(head.find(".maxntid") + 8)))};
}

/// The pointers come first, and then the sizes.
void run_kernel(size_t function, unsigned blocks, unsigned threads, const std::vector<Address>& values) {
  std::vector<gpu::Argument> arguments;
  std::vector<int64_t> sizes;
  for (const Address value : values) {
    if (value >> 60 == 0) {
      sizes.push_back(static_cast<int64_t>(value));
    } else {
      arguments.push_back({memory_at(value).data(), std::ssize(memory_at(value)), 1, "memory"});
    }
  }
  if (const auto& emulator = state().controls.emulator)
    emulator->launch({function, blocks, static_cast<int>(threads), arguments, sizes}, {});
}

}  // namespace

StandInDriver& stand_in_driver() { return state().controls; }

std::map<std::string, int> StandInDriver::held() const {
  std::map<std::string, int> counts = {{"current contexts", state().current.size()},
                                       {"allocations", state().memory.size()},
                                       {"modules", state().modules.size()},
                                       {"events", state().events.size()}};
  std::erase_if(counts, [](const auto& count) { return count.second == 0; });
  return counts;
}

int64_t StandInDriver::queued() const {
  int64_t count = 0;
  for (const auto& [handle, stream] : state().streams) count += std::ssize(stream.work);
  return count;
}

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage): they are CUDA's
extern "C" {

Result cuInit(unsigned flags) {
  return call(__func__, Needs::nothing, [&] {
    require(flags == 0, "the flags must be 0");
    state().is_initialized = true;
  });
}

Result cuGetErrorName(Result result, const char** name) {
  *name = result == invalid_device ? "CUDA_ERROR_INVALID_DEVICE" : "CUDA_ERROR_UNKNOWN";
  return 0;
}

Result cuGetErrorString(Result result, const char** text) {
  *text = result == invalid_device ? "no such device" : "a planted error";
  return 0;
}

Result cuDeviceGet(int* device, int number) {
  if (number < 0 || number >= devices) return invalid_device;
  return call(__func__, Needs::initialization, [&] { *device = number; });
}

Result cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int capability = state().controls.capability;
  return call(__func__, Needs::initialization,
              [&] { *value = attribute == gpu::cuda::capability_major ? capability / 10 : capability % 10; });
}

Result cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return call(__func__, Needs::initialization, [&] { *context = &++state().retained.at(device); });
}

Result cuCtxPushCurrent_v2(Handle context) {
  return call(__func__, Needs::initialization, [&] {
    require(*static_cast<int*>(context) > 0, "the context has not been retained");
    state().current.push_back(context);
  });
}

Result cuCtxPopCurrent_v2(Handle* context) {
  return call(__func__, Needs::context, [&] {
    *context = state().current.back();
    state().current.pop_back();
  });
}

Result cuCtxSynchronize() {
  return call(__func__, Needs::context, [] {
    for (auto& [handle, stream] : state().streams) stream.run_until(stream.end());
  });
}

Result cuModuleLoadDataEx(Handle* module, const void* ptx, unsigned count, int* options, void** values) {
  if (count == 2 && options[0] == gpu::cuda::error_log && options[1] == gpu::cuda::error_log_bytes)
    std::strncpy(static_cast<char*>(values[0]), "the assembler's log", std::bit_cast<size_t>(values[1]));
  return call(__func__, Needs::context,
              [&] { *module = &state().modules.emplace_back(Module{static_cast<const char*>(ptx)}); });
}

Result cuModuleUnload(Handle module) {
  return call(__func__, Needs::context, [&] { destroy(state().modules, module); });
}

Result cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  auto& [ptx, entries] = *static_cast<Module*>(module);
  return call(__func__, Needs::context, [&] { *function = &entries.emplace_back(entry_named(ptx, name)); });
}

Result cuLaunchKernel(Handle function, unsigned blocks, unsigned rows, unsigned layers, unsigned threads,
                      unsigned height, unsigned depth, unsigned shared, Handle stream, void** parameters,
                      void** extra) {
  return call(__func__, Needs::context, [&] {
    const Entry entry = *static_cast<const Entry*>(function);
    require(rows * layers * height * depth == 1 && shared == 0 && extra == nullptr, "it is not understood");
    require(blocks > 0 && threads > 0 && threads <= entry.most_threads, "the grid or the block is not valid");
    std::vector<Address> values;
    for (void* parameter : std::span(parameters, entry.parameters)) values.push_back(*static_cast<Address*>(parameter));
    state().streams[stream].work.emplace_back([=] { run_kernel(entry.number, blocks, threads, values); });
  });
}

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return call(__func__, Needs::context, [&] {
    require(bytes > 0, "the size must not be 0");
    *address = state().next_address += Address{1} << 32;
    state().memory[*address].assign(bytes, '\x7f');
  });
}

Result cuMemFree_v2(Address address) {
  return call(__func__, Needs::context, [&] { require(state().memory.erase(address) == 1, "it is not allocated"); });
}

Result cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t bytes, Handle stream) {
  // The driver copies pageable memory aside before it returns.
  const std::string staged(static_cast<const char*>(from), bytes);
  return enqueue(__func__, stream, [=] { std::ranges::copy(staged, memory_at(to, bytes).begin()); });
}

Result cuMemcpyDtoHAsync_v2(void* to, Address from, size_t bytes, Handle stream) {
  // To pageable memory, it returns only once the copy is complete.
  return call(__func__, Needs::context, [&] {
    state().streams[stream].run_until(state().streams[stream].end());
    std::memcpy(to, memory_at(from, bytes).data(), bytes);
  });
}

Result cuMemsetD8Async(Address to, unsigned char byte, size_t bytes, Handle stream) {
  return enqueue(__func__, stream, [=] { std::memset(memory_at(to, bytes).data(), byte, bytes); });
}

Result cuStreamSynchronize(Handle stream) {
  return call(__func__, Needs::context, [&] { state().streams[stream].run_until(state().streams[stream].end()); });
}

Result cuEventCreate(Handle* event, unsigned /*flags*/) {
  return call(__func__, Needs::context, [&] { *event = &state().events.emplace_back(); });
}

Result cuEventRecord(Handle event, Handle stream) {
  return call(__func__, Needs::context, [&] { *static_cast<Event*>(event) = {stream, state().streams[stream].end()}; });
}

Result cuStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  return enqueue(__func__, stream,
                 [awaited = *static_cast<Event*>(event)] { state().streams[awaited.stream].run_until(awaited.place); });
}

Result cuEventDestroy_v2(Handle event) {
  return call(__func__, Needs::context, [&] { destroy(state().events, event); });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace weft::testing
