// The worker's side: it holds the buffers, and loads, runs and times kernels as the tuner asks.

#include <weft/compiler/llvm/jit.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/memory.h>
#include <weft/runtime/stopwatch.h>
#include <weft/tuner/protocol.h>

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

namespace weft {
namespace {

using protocol::Image;
using protocol::Request;

/// A kernel with its parameters bound.
class Loaded {
 public:
  Loaded(Image image, const std::vector<Buffer>& arguments)
      : image_(std::move(image)), packed_(allocate(image_.packed_bytes)) {
    for (const std::string& object : image_.objects) code_.emplace_back(std::vector{object}, 1);
    for (const std::string& table : image_.tables) {
      std::ranges::copy(table, static_cast<char*>(tables_.emplace_back(allocate(std::ssize(table))).get()));
    }
    enter(image_.bind, arguments);
    call(default_pool());
    enter(image_.run, arguments);
  }

  /// Returns the time of the whole call, then of each stage.
  const std::vector<double>& call(const ThreadPool& pool) {
    char* worker_memory = static_cast<char*>(scratch_.get()) + phase_->scratch_bytes;
    CallContext context{&pool, worker_memory, phase_->worker_bytes, nullptr, 0};
    const Stopwatch stopwatch;
    times_.assign(1, 0);
    for (size_t i = 0; i < parameters_.size(); ++i) {
      code_[phase_->calls[i].function].function(0)(parameters_[i].data(), image_.sizes.data(), &context);
      if (context.failure != nullptr) fail<CallError>("{} {}", context.failure, context.failure_index);
      const double now = stopwatch.seconds();
      times_.push_back(now - std::exchange(times_[0], now));
    }
    return times_;
  }

 private:
  /// Gives the phase its memory, and each of its calls its addresses.
  void enter(const Image::Phase& phase, const std::vector<Buffer>& arguments) {
    phase_ = &phase;
    scratch_ = allocate(phase.scratch_bytes + thread_count() * phase.worker_bytes);
    const auto address_of = [&](const Image::Slot& slot) -> void* {
      if (slot.scope == Storage::Scope::argument) return arguments[slot.place].data();
      if (slot.scope == Storage::Scope::table) return tables_[slot.place].get();
      return static_cast<char*>((slot.scope == Storage::Scope::packed ? packed_ : scratch_).get()) + slot.place;
    };
    parameters_.clear();
    for (const Image::Call& call : phase.calls) {
      std::vector<void*>& addresses = parameters_.emplace_back();
      for (const int slot : call.slots) addresses.push_back(address_of(image_.slots[slot]));
    }
  }

  Image image_;
  std::vector<LoadedCode> code_;
  std::vector<std::shared_ptr<void>> tables_;
  std::shared_ptr<void> packed_, scratch_;
  const Image::Phase* phase_ = nullptr;
  std::vector<std::vector<void*>> parameters_;
  std::vector<double> times_;
};

/// The default pool, noting which threads do its work.
class Census {
 public:
  ThreadPool pool() { return {.parallel_for = parallel_for, .context = this, .workers = thread_count()}; }
  int threads() const { return static_cast<int>(threads_.size()); }

 private:
  struct Loop {
    Census* census;
    ThreadPool::Task task;
    void* closure;
  };

  static void parallel_for(const ThreadPool* pool, int64_t count, ThreadPool::Task task, void* closure) {
    Loop loop{static_cast<Census*>(pool->context), task, closure};
    const ThreadPool real = default_pool();
    real.parallel_for(&real, count, run_part, &loop);
  }

  static void run_part(void* closure, int64_t begin, int64_t end, int32_t worker) {
    const Loop& loop = *static_cast<Loop*>(closure);
    loop.task(loop.closure, begin, end, worker);
    const std::scoped_lock lock(loop.census->mutex_);
    loop.census->threads_.insert(std::this_thread::get_id());
  }

  std::mutex mutex_;
  std::set<std::thread::id> threads_ = {std::this_thread::get_id()};
};

class Server {
 public:
  explicit Server(Channel& channel) : channel_(&channel) {
    set_thread_count(channel.receive<int>());
    input_count_ = channel.receive<size_t>();
    for (const int64_t bytes : channel.receive_list<std::vector<int64_t>>()) {
      arguments_.emplace_back(u8, std::vector<int64_t>{bytes});
    }
    for (const Buffer& input : std::span(arguments_).first(input_count_)) {
      channel.receive_bytes(input.data(), input.bytes());
    }
    succeed();
  }

  void answer() {
    const auto request = channel_->receive<Request>();
    const int number = channel_->receive<int>();
    if (request == Request::load) load(number);
    if (request == Request::run) run(kernels_.at(number));
    if (request == Request::time) time(kernels_.at(number), channel_->receive<double>());
  }

 private:
  void succeed() { channel_->send_list(std::string()); }

  void load(int number) {
    kernels_.erase(number);
    kernels_.try_emplace(number, protocol::receive_image(*channel_), arguments_);
    succeed();
  }

  void run(Loaded& kernel) {
    // Otherwise an element that this kernel skips would keep the right value from the last one. As floats these are
    // NaN.
    const std::span outputs = std::span(arguments_).subspan(input_count_);
    for (const Buffer& output : outputs) std::ranges::fill(output.as<uint8_t>(), 0xff);
    Census census;
    const double seconds = kernel.call(census.pool())[0];
    succeed();
    channel_->send(seconds);
    channel_->send(census.threads());
    for (const Buffer& output : outputs) channel_->send_bytes(output.data(), output.bytes());
  }

  /// The first call only warms caches and wakes threads, unless it is so long that these hardly matter.
  void time(Loaded& kernel, double budget) {
    constexpr double long_call = 0.02;
    std::vector<std::vector<double>> samples;  // of the whole call, then of each stage
    const auto sample = [&] {
      const std::vector<double>& times = kernel.call(default_pool());
      samples.resize(times.size());
      for (size_t i = 0; i < times.size(); ++i) samples[i].push_back(times[i]);
    };
    sample();
    if (samples[0][0] < long_call) {
      samples.clear();
      const Stopwatch total;
      do sample();
      while (total.seconds() < budget);
    }
    std::vector<double> medians;
    for (const std::vector<double>& times : samples) medians.push_back(median(times));
    succeed();
    channel_->send_list(medians);
  }

  Channel* channel_;
  std::vector<Buffer> arguments_;  ///< the inputs, then the outputs
  size_t input_count_ = 0;
  std::map<int, Loaded> kernels_;
};

void serve(Channel& channel) {
  try {
    for (Server server(channel);;) server.answer();
  } catch (const std::exception& error) {
    channel.send_list(std::string(error.what()));
  }
}

}  // namespace
}  // namespace weft

/// The worker program loads the library and calls this.
extern "C" [[gnu::visibility("default")]] int weft_serve_tuner() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a hung candidate must not outlive a tuner that is killed
  const rlimit no_core_files{};
  setrlimit(RLIMIT_CORE, &no_core_files);
  try {
    weft::Channel channel(weft::protocol::descriptor);
    weft::serve(channel);
    return 1;
  } catch (const weft::ChannelClosed&) {
    return 0;
  }
}
