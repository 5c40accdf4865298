#include <weft/runtime/cores.h>
#include <weft/runtime/fail.h>
#include <weft/tuner/worker.h>

#include <dlfcn.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <utility>

namespace weft {
namespace {

using protocol::Request;
using Status = Trial::Status;

/// Found when the library is loaded, since the loader's path may be relative to a directory that the program leaves.
const std::filesystem::path library_path = [] {
  Dl_info info{};
  std::error_code ignored;
  return dladdr(&library_path, &info) == 0 ? std::filesystem::path()
                                           : std::filesystem::canonical(info.dli_fname, ignored);
}();

/// The worker gets a process group of its own, so that Ctrl-C reaches the tuner alone.
pid_t spawn(int socket) {
  std::string program = library_path.parent_path() / "weft" / "worker", library = library_path;
  std::array<char*, 3> words = {program.data(), library.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, protocol::descriptor);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t process = 0;
  const int error = posix_spawn(&process, program.c_str(), &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot start the tuner's worker '{}': {}", program, std::generic_category().message(error));
  Cores::of_process().assign_to(process);  // it inherits this thread's, and starts no threads before it is spoken to
  return process;
}

}  // namespace

template <class F>
auto Worker::exchange(double deadline, const F& talk) {
  try {
    channel_->set_deadline(deadline);
    return talk(*channel_);
  } catch (const DeadlinePassed&) {
    end();
    throw TrialFailure(Status::timed_out, fmt::format("it did not finish in {:.3g} s", deadline));
  } catch (const ChannelClosed&) {
    throw TrialFailure(Status::crashed, end());
  }
}

Worker::Worker(const Problem& problem) : problem_(&problem) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    fail("cannot open a socket to the tuner's worker: {}", std::generic_category().message(errno));
  }
  channel_.emplace(sockets[0]);
  {
    const Channel theirs(sockets[1]);
    process_ = spawn(sockets[1]);
  }
  try {
    exchange(/*deadline=*/120, [&](Channel& channel) {
      channel.send(problem.target().threads);
      channel.send_list(problem.target().is_gpu() ? problem.target().cpu : "native");
      channel.send(problem.target().device);
      channel.send(problem.target().emulated);
      channel.send(problem.buffers().size());
      channel.send_list(problem.argument_bytes());
      for (const Buffer& buffer : problem.buffers()) channel.send_bytes(buffer.data(), buffer.bytes());
      await_answer();
    });
  } catch (const TrialFailure& failure) {
    fail("the tuner's worker did not start: {}", failure.what());
  }
}

Worker::~Worker() { end(); }

std::string Worker::end() { return process_ == 0 ? "the worker has ended" : end_process(std::exchange(process_, 0)); }

void Worker::await_answer() {
  const auto message = channel_->receive_list<std::string>();
  if (message.empty()) return;
  end();
  throw TrialFailure(Status::crashed, message);
}

void Worker::load(int number, const Image& image, double deadline) {
  exchange(deadline, [&](Channel& channel) {
    channel.send(Request::load);
    channel.send(number);
    channel.send_list(encode(image));
    await_answer();
  });
}

Worker::Run Worker::run(int number, double deadline) {
  return exchange(deadline, [&](Channel& channel) {
    channel.send(Request::run);
    channel.send(number);
    await_answer();
    Run run{problem_->allocate_outputs(), channel.receive<double>(), channel.receive<int>()};
    for (const Buffer& output : run.outputs) channel.receive_bytes(output.data(), output.bytes());
    return run;
  });
}

Worker::Times Worker::time(int number, double budget, double deadline) {
  return exchange(budget + deadline, [&](Channel& channel) {
    channel.send(Request::time);
    channel.send(number);
    channel.send(budget);
    await_answer();
    const auto medians = channel.receive_list<std::vector<double>>();
    return Times{medians.at(0), {medians.begin() + 1, medians.end()}};
  });
}

}  // namespace weft
