#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/gpu/fibers.h>
#include <weft/compiler/gpu/race_watch.h>
#include <weft/compiler/llvm/emulated_code.h>
#include <weft/compiler/llvm/jit.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/runtime/memory.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

namespace weft::gpu {
namespace {

constexpr uint8_t poison = 0xff;
/// A survey runs this many blocks, and each of their threads for at most this many accesses.
constexpr int64_t surveyed_blocks = 5, surveyed_accesses = 1 << 12;

/// A buffer as the emulated code has it.
struct Region {
  enum class Space : uint8_t { global, shared, thread };

  std::string_view name;
  Space space;
  char* memory;
  int64_t bytes;
  int element_bytes;
  bool is_read_only = false;
  uint64_t address = 0;
  std::optional<RaceWatch> watch = {};
};

struct Thread {
  enum class State : uint8_t { ready, at_barrier, at_shuffle, done };

  State state = State::ready;
  int32_t site = 0;  ///< of its barrier
  uint32_t mask = 0;
  int32_t value = 0, distance = 0;  ///< of its shuffle
  int64_t accesses = 0;
};

using State = Thread::State;

/// One launch. A thread runs until it must wait for others, so an access that lacks a barrier comes as early as it can.
class Run {
 public:
  /// With `counts`, it is a survey.
  Run(NativeFunction function, const EmulatedKernel& kernel, const Launch& launch, WarpCounts* counts)
      : function_(function),
        launch_(&launch),
        counts_(counts),
        threads_(launch.threads),
        order_(launch.threads),
        fibers_(launch.threads, [this] {
          function_(pointers_.data(), launch_->sizes.data(), nullptr);
          yield(State::done);
        }) {
    for (const auto& [address, bytes, element_bytes, name] : launch.arguments) {
      const bool is_read_only = kernel.is_read_only.at(regions_.size());
      add({name, Region::Space::global, static_cast<char*>(address), bytes, element_bytes, is_read_only});
      pointers_.push_back(std::bit_cast<void*>(regions_.back().address));
    }
    for (const auto& [name, bytes, element_bytes, is_shared] : kernel.locals) {
      char* memory = static_cast<char*>(locals_.emplace_back(allocate(bytes * (is_shared ? 1 : launch.threads))).get());
      add({name, is_shared ? Region::Space::shared : Region::Space::thread, memory, bytes, element_bytes});
    }
    std::iota(order_.rbegin(), order_.rend(), 0);
  }

  void run_block(int64_t block) {
    block_ = static_cast<int32_t>(block);
    first_phase_ = ++phase_;
    for (const Region& region : std::span(regions_).subspan(pointers_.size()))
      std::memset(region.memory, counts_ != nullptr ? 0 : poison,
                  region.bytes * (region.space == Region::Space::shared ? 1 : launch_->threads));
    for (int thread = 0; thread < launch_->threads; ++thread) start(thread);
    do {
      while (run_ready_threads()) exchange_values();
      if (counts_ != nullptr) log_.count(*counts_);
      std::ranges::shuffle(order_, random_);
    } while (pass_barrier());
  }

  static Hooks hooks() {
    return {.access = [](uint64_t address, int32_t bytes, int32_t alignment, int32_t kind,
                         int32_t site) { return current->access(address, bytes, alignment, AccessKind(kind), site); },
            .thread = [] { return current->thread_; },
            .block = [] { return current->block_; },
            .barrier =
                [](int32_t site) {
                  current->running().site = site;
                  current->yield(State::at_barrier);
                },
            .shuffle =
                [](int32_t mask, int32_t value, int32_t distance, int32_t /*clamp*/) {
                  Thread& own = current->running();
                  std::tie(own.mask, own.value, own.distance) = std::tuple(mask, value, distance);
                  current->yield(State::at_shuffle);
                  return own.value;
                }};
  }

 private:
  /// The run whose fiber this thread is in. Emulated code has no way to pass it to the hooks.
  static thread_local Run* current;

  Thread& running() { return threads_[thread_]; }

  void add(Region region) {
    // It keeps its alignment.
    region.address = address_of_buffer(regions_.size()) + std::bit_cast<uintptr_t>(region.memory) % widest_access;
    if (counts_ == nullptr && !region.is_read_only && region.space != Region::Space::thread)
      region.watch.emplace(region.bytes / region.element_bytes);
    regions_.push_back(std::move(region));
  }

  void start(int thread) {
    threads_[thread] = {};
    fibers_.restart(thread);
  }

  void yield(State state) {
    running().state = state;
    fibers_.yield();
  }

  /// Returns whether any was ready.
  bool run_ready_threads() {
    bool has_run = false;
    for (const int thread : order_) {
      if (threads_[thread].state != State::ready) continue;
      has_run = true;
      current = this;
      thread_ = thread;
      fibers_.resume(thread);
      if (!fault_.empty()) fail("the emulator found {}", fault_);
    }
    return has_run;
  }

  void exchange_values() {
    std::vector<std::pair<int, int32_t>> received;
    for (int thread = 0; thread < launch_->threads; ++thread) {
      const Thread& own = threads_[thread];
      const auto takes_part = [&](int lane) {
        const int other = thread / warp_threads * warp_threads + lane;
        return (own.mask >> lane & 1) != 0 && other < launch_->threads && threads_[other].state == State::at_shuffle &&
               threads_[other].mask == own.mask;
      };
      bool is_complete = own.state == State::at_shuffle && takes_part((thread ^ own.distance) % warp_threads);
      for (uint32_t rest = own.mask; is_complete && rest != 0; rest &= rest - 1)
        is_complete = takes_part(std::countr_zero(rest));
      if (is_complete) received.emplace_back(thread, threads_[thread ^ own.distance].value);
    }
    for (const auto& [thread, value] : received)
      std::tie(threads_[thread].value, threads_[thread].state) = std::pair(value, State::ready);
  }

  /// Once no thread can go on. Returns false if all have ended.
  bool pass_barrier() {
    const auto waiting = std::ranges::find_if(threads_, [](const Thread& own) { return own.state != State::done; });
    if (waiting == threads_.end()) return false;
    const auto absent = std::ranges::find_if(
        threads_, [&](const Thread& own) { return own.state != State::at_barrier || own.site != waiting->site; });
    if (absent != threads_.end() && is_cut_short_) return false;
    if (waiting->state == State::at_shuffle) {
      fail("the emulator found a shuffle that thread {} of block {} reaches, but not all the threads of its mask",
           waiting - threads_.begin(), block_);
    }
    if (absent != threads_.end()) {
      fail("the emulator found a barrier that thread {} of block {} reaches, but thread {} does not",
           waiting - threads_.begin(), block_, absent - threads_.begin());
    }
    for (Thread& own : threads_) own.state = State::ready;
    ++phase_;
    return true;
  }

  /// No exception can pass through emulated code, so a thread that has a fault just ends.
  void* access(uint64_t address, int bytes, int alignment, AccessKind kind, int32_t site) {
    void* memory = nullptr;
    try {
      memory = checked(address, bytes, alignment, kind, site);
    } catch (const std::exception& error) {
      fault_ = error.what();
    }
    if (memory == nullptr) yield(State::done);
    return memory;
  }

  /// Notes a fault, and returns null. A throw on a fiber's stack would mislead AddressSanitizer.
  template <class... Args>
  void* found(fmt::format_string<Args...> fault, Args&&... args) {
    fault_ = fmt::format(fault, std::forward<Args>(args)...);
    return nullptr;
  }

  void* checked(uint64_t address, int bytes, int alignment, AccessKind kind, int32_t site) {
    const bool is_write = kind != AccessKind::read;
    const auto who = [&] {
      return fmt::format("thread {} of block {} {}", thread_, block_, is_write ? "writes" : "reads");
    };
    if (address >> buffer_bits >= regions_.size()) return found("a stray access: {} far outside every buffer", who());
    Region& region = regions_[address >> buffer_bits];
    const auto offset = static_cast<int64_t>(address - region.address);
    const int64_t element = offset / region.element_bytes;
    if (offset < 0 || offset + bytes > region.bytes) {
      return found("a stray access: {} {} bytes at element {} of '{}', which has {} elements", who(), bytes, element,
                   region.name, region.bytes / region.element_bytes);
    }
    if (address % alignment != 0)
      return found("a misaligned access: {} {} bytes at element {} of '{}'", who(), bytes, element, region.name);
    if (is_write && region.is_read_only)
      return found("a stray access: {} to '{}', which it may only read", who(), region.name);
    if (region.space == Region::Space::thread) return region.memory + thread_ * region.bytes + offset;

    const bool is_shared = region.space == Region::Space::shared;
    if (counts_ != nullptr) {
      log_.add({site, static_cast<int16_t>(thread_), static_cast<int8_t>(bytes), is_shared, is_write, address});
      const bool has_had_enough = ++running().accesses > surveyed_accesses;
      is_cut_short_ = is_cut_short_ || has_had_enough;
      zeros_ = {};
      return has_had_enough ? nullptr : zeros_.data();
    }
    const Visitor visitor{static_cast<uint16_t>(thread_), phase_, first_phase_};
    for (int i = 0; region.watch && kind != AccessKind::atomic && i < bytes / region.element_bytes; ++i) {
      if (const auto race = region.watch->visit(element + i, visitor, is_write, is_shared))
        return found("a race: {} element {} of '{}', and {}", who(), element + i, region.name, *race);
    }
    return region.memory + offset;
  }

  NativeFunction function_;
  const Launch* launch_;
  WarpCounts* counts_;
  std::vector<Region> regions_;
  std::vector<void*> pointers_;
  std::vector<std::shared_ptr<void>> locals_;

  std::vector<Thread> threads_;
  std::vector<int> order_;
  Fibers fibers_;
  std::minstd_rand random_;

  int32_t block_ = 0, thread_ = 0;
  uint32_t phase_ = 0, first_phase_ = 0;
  std::string fault_;
  AccessLog log_;
  bool is_cut_short_ = false;
  alignas(widest_access) std::array<char, widest_access> zeros_{};
};

thread_local Run* Run::current = nullptr;

/// Its memory is the host's, and its work is done at once.
class EmulatedDevice : public Device {
 public:
  int number() const override { return -1; }
  std::shared_ptr<void> allocate(int64_t bytes) const override {
    std::shared_ptr<void> memory = weft::allocate(bytes);
    fill(memory.get(), poison, bytes, {});
    return memory;
  }
  void upload(void* to, const void* from, int64_t bytes, GpuStream /*stream*/) const override {
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(to));
  }
  void download(void* to, const void* from, int64_t bytes, GpuStream stream) const override {
    upload(to, from, bytes, stream);
  }
  void fill(void* to, uint8_t byte, int64_t bytes, GpuStream /*stream*/) const override {
    std::fill_n(static_cast<uint8_t*>(to), bytes, byte);
  }
  void synchronize(GpuStream /*stream*/) const override {}
  std::shared_ptr<void> record(GpuStream /*stream*/) const override { return {}; }
  void wait_for(void* /*event*/, GpuStream /*stream*/) const override {}
  std::unique_ptr<LoadedModule> load(const std::string& code, std::span<const std::string> symbols) const override {
    return std::make_unique<Emulator>(code, symbols);
  }
};

}  // namespace

void require_device(const Target& target) {
  if (!target.emulated) require_cuda_device(target.device, target.cpu == "sm_90" ? 90 : 80);
}

std::shared_ptr<const Device> device_for(const Target& target) {
  require_device(target);
  return target.emulated ? std::make_shared<EmulatedDevice>() : cuda_device(target.device);
}

struct Emulator::Code {
  explicit Code(EmulatedCode emulated) : loaded(emulated.code), kernels(std::move(emulated.kernels)) {}

  LoadedCode loaded;
  std::vector<EmulatedKernel> kernels;
};

Emulator::Emulator(const std::string& bitcode, std::span<const std::string> symbols)
    : code_(std::make_unique<const Code>(emulate(bitcode, symbols, Run::hooks()))) {}

Emulator::~Emulator() = default;

void Emulator::launch(const Launch& launch, GpuStream /*stream*/) const {
  const StandardFloats floats;
  Run run(code_->loaded.function(launch.function), code_->kernels[launch.function], launch, nullptr);
  for (int64_t block = launch.blocks; block-- > 0;) run.run_block(block);
}

WarpCounts Emulator::survey(const Launch& launch) const {
  WarpCounts counts;
  Run run(code_->loaded.function(launch.function), code_->kernels[launch.function], launch, &counts);
  const int64_t samples = std::min(launch.blocks, surveyed_blocks),
                share = launch.blocks / std::max<int64_t>(samples, 1);
  // The places within the shares differ, or each might be the same tile of another image.
  for (int64_t i = 0; i < samples; ++i) run.run_block(i * share + i * i % share);
  if (samples > 0) counts.scale(static_cast<double>(launch.blocks) / static_cast<double>(samples));
  return counts;
}

}  // namespace weft::gpu
