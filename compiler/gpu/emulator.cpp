#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/gpu/race_watch.h>
#include <weft/compiler/llvm/emulated_code.h>
#include <weft/compiler/llvm/jit.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/runtime/memory.h>

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

namespace weft::gpu {
namespace {

constexpr int64_t stack_bytes = 256 << 10;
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

struct Fiber {
  enum class State : uint8_t { ready, at_barrier, at_shuffle, done };

  ucontext_t context;
  State state;
  int32_t site;  ///< of its barrier
  uint32_t mask;
  int32_t value, distance;  ///< of its shuffle
  int64_t accesses;
};

using State = Fiber::State;

/// One launch. A thread runs until it must wait for others, so an access that lacks a barrier comes as early as it can.
class Run {
 public:
  /// With `counts`, it is a survey.
  Run(NativeFunction function, const EmulatedKernel& kernel, const Launch& launch, WarpCounts* counts)
      : function_(function),
        launch_(&launch),
        counts_(counts),
        fibers_(launch.threads),
        order_(launch.threads),
        stacks_(allocate(stack_bytes * launch.threads)) {
    for (const auto& [address, bytes, element_bytes, name] : launch.arguments) {
      const bool is_read_only = kernel.is_read_only.at(regions_.size());
      add({name, Region::Space::global, static_cast<char*>(address), bytes, element_bytes, is_read_only});
      pointers_.push_back(std::bit_cast<void*>(regions_.back().address));
    }
    for (const auto& [name, bytes, element_bytes, is_shared] : kernel.locals) {
      char* memory = static_cast<char*>(locals_.emplace_back(allocate(bytes * (is_shared ? 1 : launch.threads))).get());
      add({name, is_shared ? Region::Space::shared : Region::Space::thread, memory, bytes, element_bytes});
    }
    for (Fiber& fiber : fibers_) getcontext(&fiber.context);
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
                  current->fiber().site = site;
                  current->yield(State::at_barrier);
                },
            .shuffle =
                [](int32_t mask, int32_t value, int32_t distance, int32_t /*clamp*/) {
                  Fiber& fiber = current->fiber();
                  std::tie(fiber.mask, fiber.value, fiber.distance) = std::tuple(mask, value, distance);
                  current->yield(State::at_shuffle);
                  return fiber.value;
                }};
  }

 private:
  /// The run whose fiber this thread is in. Emulated code has no way to pass it to the hooks.
  static thread_local Run* current;

  Fiber& fiber() { return fibers_[thread_]; }

  void add(Region region) {
    // It keeps its alignment.
    region.address = address_of_buffer(regions_.size()) + std::bit_cast<uintptr_t>(region.memory) % widest_access;
    if (counts_ == nullptr && !region.is_read_only && region.space != Region::Space::thread)
      region.watch.emplace(region.bytes / region.element_bytes);
    regions_.push_back(std::move(region));
  }

  void start(int thread) {
    Fiber& fiber = fibers_[thread];
    fiber.state = State::ready;
    fiber.accesses = 0;
    fiber.context.uc_stack = {static_cast<char*>(stacks_.get()) + thread * stack_bytes, 0, stack_bytes};
    void (*body)() = [] {
      current->function_(current->pointers_.data(), current->launch_->sizes.data(), nullptr);
      current->yield(State::done);
    };
    makecontext(&fiber.context, body, 0);  // NOLINT(cppcoreguidelines-pro-type-vararg)
  }

  void yield(State state) {
    fiber().state = state;
    swapcontext(&fiber().context, &scheduler_);
  }

  /// Returns whether any was ready.
  bool run_ready_threads() {
    bool has_run = false;
    for (const int thread : order_) {
      if (fibers_[thread].state != State::ready) continue;
      has_run = true;
      current = this;
      thread_ = thread;
      swapcontext(&scheduler_, &fiber().context);
      if (!fault_.empty()) fail("the emulator found {}", fault_);
    }
    return has_run;
  }

  void exchange_values() {
    std::vector<std::pair<int, int32_t>> received;
    for (int thread = 0; thread < launch_->threads; ++thread) {
      const Fiber& own = fibers_[thread];
      const auto takes_part = [&](int lane) {
        const int other = thread / warp_threads * warp_threads + lane;
        return (own.mask >> lane & 1) != 0 && other < launch_->threads && fibers_[other].state == State::at_shuffle &&
               fibers_[other].mask == own.mask;
      };
      bool is_complete = own.state == State::at_shuffle && takes_part((thread ^ own.distance) % warp_threads);
      for (uint32_t rest = own.mask; is_complete && rest != 0; rest &= rest - 1)
        is_complete = takes_part(std::countr_zero(rest));
      if (is_complete) received.emplace_back(thread, fibers_[thread ^ own.distance].value);
    }
    for (const auto& [thread, value] : received)
      std::tie(fibers_[thread].value, fibers_[thread].state) = std::pair(value, State::ready);
  }

  /// Once no thread can go on. Returns false if all have ended.
  bool pass_barrier() {
    const auto waiting = std::ranges::find_if(fibers_, [](const Fiber& fiber) { return fiber.state != State::done; });
    if (waiting == fibers_.end()) return false;
    const auto absent = std::ranges::find_if(
        fibers_, [&](const Fiber& fiber) { return fiber.state != State::at_barrier || fiber.site != waiting->site; });
    if (absent != fibers_.end() && is_cut_short_) return false;
    if (waiting->state == State::at_shuffle) {
      fail("the emulator found a shuffle that thread {} of block {} reaches, but not all the threads of its mask",
           waiting - fibers_.begin(), block_);
    }
    if (absent != fibers_.end()) {
      fail("the emulator found a barrier that thread {} of block {} reaches, but thread {} does not",
           waiting - fibers_.begin(), block_, absent - fibers_.begin());
    }
    for (Fiber& fiber : fibers_) fiber.state = State::ready;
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

  void* checked(uint64_t address, int bytes, int alignment, AccessKind kind, int32_t site) {
    const bool is_write = kind != AccessKind::read;
    const auto who = [&] {
      return fmt::format("thread {} of block {} {}", thread_, block_, is_write ? "writes" : "reads");
    };
    if (address >> buffer_bits >= regions_.size()) fail("a stray access: {} far outside every buffer", who());
    Region& region = regions_[address >> buffer_bits];
    const auto offset = static_cast<int64_t>(address - region.address);
    const int64_t element = offset / region.element_bytes;
    if (offset < 0 || offset + bytes > region.bytes) {
      fail("a stray access: {} {} bytes at element {} of '{}', which has {} elements", who(), bytes, element,
           region.name, region.bytes / region.element_bytes);
    }
    if (address % alignment != 0)
      fail("a misaligned access: {} {} bytes at element {} of '{}'", who(), bytes, element, region.name);
    if (is_write && region.is_read_only) fail("a stray access: {} to '{}', which it may only read", who(), region.name);
    if (region.space == Region::Space::thread) return region.memory + thread_ * region.bytes + offset;

    const bool is_shared = region.space == Region::Space::shared;
    if (counts_ != nullptr) {
      log_.add({site, static_cast<int16_t>(thread_), static_cast<int8_t>(bytes), is_shared, is_write, address});
      const bool has_had_enough = ++fiber().accesses > surveyed_accesses;
      is_cut_short_ = is_cut_short_ || has_had_enough;
      zeros_ = {};
      return has_had_enough ? nullptr : zeros_.data();
    }
    const Visitor visitor{static_cast<uint16_t>(thread_), phase_, first_phase_};
    for (int i = 0; region.watch && kind != AccessKind::atomic && i < bytes / region.element_bytes; ++i) {
      if (const auto race = region.watch->visit(element + i, visitor, is_write, is_shared))
        fail("a race: {} element {} of '{}', and {}", who(), element + i, region.name, *race);
    }
    return region.memory + offset;
  }

  NativeFunction function_;
  const Launch* launch_;
  WarpCounts* counts_;
  std::vector<Region> regions_;
  std::vector<void*> pointers_;
  std::vector<std::shared_ptr<void>> locals_;

  std::vector<Fiber> fibers_;
  std::vector<int> order_;
  std::shared_ptr<void> stacks_;
  ucontext_t scheduler_{};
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

std::shared_ptr<const Device> device_for(const Target& target) {
  if (target.emulated) return std::make_shared<EmulatedDevice>();
  return cuda_device(target.device, target.cpu == "sm_90" ? 90 : 80);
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
