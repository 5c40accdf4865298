// Runs random programs under random schedules against the interpreter, or hunts for cliffs in their automatic
// schedules. See docs/testing.md.

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fuzz/hunt_case.h>
#include <fuzz/run_case.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <iostream>
#include <system_error>

namespace weft::fuzz {
namespace {

using Clock = std::chrono::steady_clock;
using Counter = std::atomic<int64_t>;

constexpr unsigned seconds_per_case = 60;
constexpr int most_jobs = 256;
constexpr int first_cliff_status = 101;

struct Options {
  int64_t seed = 0;
  int64_t count = 300;
  bool automatic = false;
  bool cliffs = false;
  Machine machine = Machine::cpu;
  int jobs = 2;
  int failures = 1;
  int allowed_cliffs = 0;
  double seconds = 1e9;
  double shrink_seconds = 20;
};

/// In memory that the worker processes share with this one, so that it outlives their crashes.
struct Tally {
  Counter next_seed, pairs, confirmed, guarded_scratch, bad_index, vector_body_and_tail, compute_at, checked, elements;
  Counter strided, in_place, refused_updates, too_large, shares_memory, shuffles;
  Counter slides, placed_with, hunted, heavy, with_sizes;
  std::array<Counter, primitives.size()> tried, accepted, took_part;
  std::array<Counter, algorithms.size()> used;
  std::array<Counter, most_jobs> running;  ///< each worker's seed

  void add(const Outcome& outcome) {
    ++(outcome.too_large ? too_large : pairs);
    if (outcome.too_large) return;
    shares_memory += outcome.shares_memory ? 1 : 0;
    shuffles += outcome.shuffles ? 1 : 0;
    confirmed += outcome.confirmed ? 1 : 0;
    guarded_scratch += outcome.guarded_scratch ? 1 : 0;
    strided += outcome.strided ? 1 : 0;
    in_place += outcome.in_place ? 1 : 0;
    refused_updates += outcome.refused_updates;
    bad_index += outcome.bad_index ? 1 : 0;
    vector_body_and_tail += outcome.coverage.vector_body_and_tail ? 1 : 0;
    compute_at += outcome.coverage.compute_at ? 1 : 0;
    slides += outcome.coverage.slides ? 1 : 0;
    placed_with += outcome.coverage.placed_with ? 1 : 0;
    for (size_t i = 0; i < algorithms.size(); ++i) used[i] += outcome.coverage.uses[i] ? 1 : 0;
    checked += outcome.checked;
    elements += outcome.elements;
    for (size_t i = 0; i < primitives.size(); ++i) {
      tried[i] += outcome.coverage.tried[i];
      accepted[i] += outcome.coverage.accepted[i];
      took_part[i] += outcome.coverage.accepted[i] > 0 ? 1 : 0;
    }
  }

  void add(const Hunted& program) {
    ++hunted;
    heavy += program.is_heavy ? 1 : 0;
    with_sizes += program.has_sizes ? 1 : 0;
  }
};

Tally& shared_tally() {
  void* memory = mmap(nullptr, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return *new (memory) Tally();
}

/// Runs `job` in a child process, whose exit status tells the classes of exceptions apart.
pid_t start(const std::function<void()>& job, bool quiet = false) {
  std::cout.flush();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return child;
  if (quiet) close(STDERR_FILENO);
  alarm(seconds_per_case);
  int status = 0;
  try {
    job();
  } catch (const CliffFound& error) {
    std::cerr << fmt::format("// {}\n", error.what());
    status = first_cliff_status + static_cast<int>(error.kind);
  } catch (const std::exception& error) {
    std::cerr << "// " << error.what() << '\n';
    status = 1 + static_cast<int>(typeid(error).hash_code() % 100);
  }
  std::cout.flush();
  _exit(status);
}

int status_of(pid_t child) {
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

Clock::time_point in(double seconds) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

void report_failure(int64_t seed, int status, const Options& options) {
  const bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
  const char* cause = hung ? "it hangs" : WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it fails";
  std::cout << fmt::format("// Seed {0}: {1}. To run it again: --seed {0} --count 1{3}{2}\n", seed, cause,
                           options.cliffs      ? " --cliffs"
                           : options.automatic ? " --automatic"
                                               : "",
                           std::array{"", " --emulator", " --gpu"}[static_cast<size_t>(options.machine)]);
  if (options.shrink_seconds <= 0) return;
  const Clock::time_point deadline = in(options.shrink_seconds);
  const auto check = [&](const Recipe& recipe) {
    options.cliffs ? void(hunt_case(recipe, seed)) : void(run_case(recipe));
  };
  const Recipe small = shrink(draw_recipe(seed, options.automatic, options.machine), [&](const Recipe& recipe) {
    return !hung && Clock::now() < deadline && status_of(start([&] { check(recipe); }, true)) == status;
  });
  status_of(start([&] { (options.cliffs ? print_hunted_case : print_case)(small); }, true));
  if (!hung) status_of(start([&] { check(small); }));
}

void report_coverage(const Tally& tally, int failures) {
  const auto share = [](int64_t part, int64_t whole) {
    return fmt::format("{:.1f}%", 100 * static_cast<double>(part) / static_cast<double>(std::max<int64_t>(whole, 1)));
  };
  int64_t tried = 0;
  int64_t accepted = 0;
  std::cout << "| primitive | steps tried | accepted | pairs it took part in |\n|---|--:|--:|--:|\n";
  for (size_t i = 0; i < primitives.size(); ++i) {
    if (tally.tried[i] == 0) continue;
    std::cout << fmt::format("| `{}` | {} | {} | {} |\n", primitives[i], tally.tried[i].load(),
                             share(tally.accepted[i], tally.tried[i]), share(tally.took_part[i], tally.pairs));
    tried += tally.tried[i];
    accepted += tally.accepted[i];
  }
  std::cout << "\n| algorithm or construct | pairs it took part in |\n|---|--:|\n";
  for (size_t i = 0; i < algorithms.size(); ++i)
    std::cout << fmt::format("| `{}` | {} |\n", algorithms[i], share(tally.used[i], tally.pairs));
  std::cout << fmt::format(
      "\n{} pairs passed and {} failed. {} of them had a bad index in their data and ended in an error.\n"
      "{} of {} steps were accepted.\n"
      "{} of the pairs ran a full vector body plus a tail, and {} a compute_at.\n"
      "{} of the pairs had a window that slid, and {} placed stages that shared loops.\n"
      "{} of the pairs were confirmed, and {} had guard pages around their scratch memory.\n"
      "{} of {} output elements were checked.\n",
      tally.pairs.load(), failures, tally.bad_index.load(), share(accepted, tried), tried,
      share(tally.vector_body_and_tail, tally.pairs), share(tally.compute_at, tally.pairs),
      share(tally.slides, tally.pairs), share(tally.placed_with, tally.pairs), share(tally.confirmed, tally.pairs),
      share(tally.guarded_scratch, tally.pairs), share(tally.checked, tally.elements), tally.elements.load());
  std::cout << fmt::format("{} of the pairs had strided buffers, and {} an update in place. {} updates were refused.\n",
                           share(tally.strided, tally.pairs), share(tally.in_place, tally.pairs),
                           tally.refused_updates.load());
  if (tally.tried[std::ranges::find(primitives, "bind") - primitives.begin()] + tally.shares_memory == 0) return;
  std::cout << fmt::format("{} of the pairs had shared memory, and {} shuffles. {} more were past a GPU's limits.\n",
                           share(tally.shares_memory, tally.pairs), share(tally.shuffles, tally.pairs),
                           tally.too_large.load());
}

/// Pairs that pass unchecked prove nothing.
bool checks_enough(const Tally& tally) {
  constexpr int64_t least_pairs = 100, least_percent = 95;
  const bool is_enough = 100 * tally.checked >= least_percent * tally.elements &&
                         100 * tally.confirmed >= least_percent * (tally.pairs - tally.bad_index);
  if (is_enough || tally.pairs < least_pairs) return true;
  std::cout << fmt::format("Too little was checked: the floor is {}% of the elements and of the pairs.\n",
                           least_percent);
  return false;
}

/// A program that does little work is held to few of the limits.
bool report_hunt(const Tally& tally, int failures) {
  constexpr int64_t least_programs = 100, least_percent = 60;
  std::cout << fmt::format(
      "{} programs passed and {} failed. Of those that passed, {} were heavy and {} had size variables.\n",
      tally.hunted.load(), failures, tally.heavy.load(), tally.with_sizes.load());
  if (100 * tally.heavy >= least_percent * tally.hunted || tally.hunted < least_programs) return true;
  std::cout << fmt::format("Too few were heavy: the floor is {}%.\n", least_percent);
  return false;
}

int run(const Options& options) {
  Tally& tally = shared_tally();
  tally.next_seed = options.seed;
  const int64_t end = options.seed + options.count;
  const Clock::time_point deadline = in(options.seconds);
  std::map<pid_t, int> workers;
  const auto start_worker = [&](int job) {
    workers[start([&] {
      while (Clock::now() < deadline && (tally.running[job] = tally.next_seed++) < end) {
        alarm(seconds_per_case);
        const Recipe recipe = draw_recipe(tally.running[job], options.automatic, options.machine);

        if (options.cliffs) tally.add(hunt_case(recipe, tally.running[job]));
        if (!options.cliffs) tally.add(run_case(recipe));
      }
    })] = job;
  };
  for (int job = 0; job < options.jobs; ++job) start_worker(job);

  std::vector<std::pair<int64_t, int>> failures;
  int allowed = 0;
  while (!workers.empty()) {
    int status = 0;
    const int job = workers.extract(wait(&status)).mapped();
    if (status == 0) continue;
    const bool is_cliff = WIFEXITED(status) && WEXITSTATUS(status) >= first_cliff_status;
    if (is_cliff && allowed < options.allowed_cliffs) {
      ++allowed;
    } else {
      failures.emplace_back(tally.running[job], status);
    }
    if (std::ssize(failures) >= options.failures) tally.next_seed = end;
    start_worker(job);
  }
  for (const auto& [seed, status] : failures) report_failure(seed, status, options);
  if (options.cliffs)
    return report_hunt(tally, allowed + static_cast<int>(failures.size())) && failures.empty() ? 0 : 1;
  report_coverage(tally, static_cast<int>(failures.size()));
  return checks_enough(tally) && failures.empty() ? 0 : 1;
}

int run(int argc, char** argv) {
  Options options;
  CLI::App app("Runs random programs under random schedules against the interpreter.");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", options.seed, "The first pair's seed; the others count up from it");
  app.add_option("--count", options.count, "Pairs of a program and a schedule");
  app.add_option("--seconds", options.seconds, "Start no pair after this time");
  app.add_flag("--automatic", options.automatic, "Leave every schedule to the automatic rules");
  CLI::Option* cliffs = app.add_flag("--cliffs", options.cliffs,
                                     "Run nothing, and check the counts of automatic schedules for huge programs");
  app.add_flag_callback(
         "--emulator", [&] { options.machine = Machine::emulator; }, "Draw schedules for GPUs, and emulate them")
      ->excludes(cliffs);
  app.add_flag_callback(
         "--gpu", [&] { options.machine = Machine::gpu; }, "Run the same pairs on a GPU")
      ->excludes(cliffs);
  app.add_option("--allow", options.allowed_cliffs, "Programs that may have a cliff without failing the run");
  app.add_option("--jobs", options.jobs, "Worker processes")->check(CLI::Range(1, most_jobs));
  app.add_option("--failures", options.failures, "Stop after this many");
  app.add_option("--shrink-seconds", options.shrink_seconds, "Time to shrink each failure; 0 prints only its seed");
  CLI11_PARSE(app, argc, argv);
  return run(options);
}

}  // namespace
}  // namespace weft::fuzz

int main(int argc, char** argv) {
  try {
    return weft::fuzz::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
