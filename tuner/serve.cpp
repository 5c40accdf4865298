// The worker's side: it holds the buffers, and loads, runs and times kernels as the tuner asks.

#include <weft/compiler/executable.h>
#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/kernel.h>
#include <weft/runtime/gpu/device.h>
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

using protocol::Request;

/// A kernel with its parameters bound.
class Loaded {
 public:
  Loaded(Image image, const Target& target, const std::vector<Buffer>& arguments)
      : executable_(load_image(std::move(image), target)),
        packed_(executable_->allocate(executable_->image().packed_bytes)) {
    const std::vector<int>& slots = executable_->image().arguments;
    workspace_.slots.resize(executable_->image().slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] >= 0) workspace_.slots[slots[i]] = arguments[i].address();
    }
    Workspace binding = workspace_;
    executable_->execute(true, binding, packed_.get(), default_pool());
  }

  /// Returns the time of the whole call, then of each stage.
  const std::vector<double>& call(const ThreadPool& pool) {
    times_.assign(1, 0);
    const Stopwatch stopwatch;
    executable_->execute(false, workspace_, packed_.get(), pool, [&](size_t) {
      const double now = stopwatch.seconds();
      times_.push_back(now - std::exchange(times_[0], now));
    });
    return times_;
  }

 private:
  std::unique_ptr<const Executable> executable_;
  Workspace workspace_;
  std::shared_ptr<void> packed_;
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
    target_ = target_named(channel.receive_list<std::string>());
    target_.device = channel.receive<int>();
    target_.emulated = channel.receive<bool>();
    input_count_ = channel.receive<size_t>();
    for (const int64_t bytes : channel.receive_list<std::vector<int64_t>>()) {
      arguments_.emplace_back(u8, std::vector<int64_t>{bytes});
    }
    for (const Buffer& input : std::span(arguments_).first(input_count_)) {
      channel.receive_bytes(input.data(), input.bytes());
    }
    if (target_.is_gpu() && !target_.emulated) device_ = gpu::device_for(target_);
    for (Buffer& argument : arguments_) argument = device_ ? argument.to_device(device_->number()) : argument;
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
    kernels_.try_emplace(number, decode_image(channel_->receive_list<std::string>()), target_, arguments_);
    succeed();
  }

  void run(Loaded& kernel) {
    // Otherwise an element that this kernel skips would keep the right value from the last one. As floats these are
    // NaN.
    const std::span outputs = std::span(arguments_).subspan(input_count_);
    for (const Buffer& output : outputs) {
      if (device_) device_->fill(output.address(), 0xff, output.bytes(), {});
      if (!device_) std::ranges::fill(output.as<uint8_t>(), 0xff);
    }
    Census census;
    const double seconds = kernel.call(census.pool())[0];
    succeed();
    channel_->send(seconds);
    channel_->send(census.threads());
    for (const Buffer& output : outputs) channel_->send_bytes(output.to_host().data(), output.bytes());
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
  Target target_;
  std::shared_ptr<const gpu::Device> device_;  ///< if the arguments are on a GPU
  std::vector<Buffer> arguments_;              ///< the inputs, then the outputs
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
