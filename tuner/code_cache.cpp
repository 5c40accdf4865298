#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/passes.h>
#include <weft/tuner/code_cache.h>

#include <exception>

namespace weft {
namespace {

/// One function, as a program of its own.
struct Job {
  Program program;
  const Target* target;
  std::string object = {};
  std::exception_ptr failure = {};
};

void run_jobs(void* closure, int64_t begin, int64_t end, int32_t /*worker*/) {
  for (Job& job : std::span(static_cast<Job*>(closure) + begin, end - begin)) {
    try {
      std::vector<Timing> timings;
      run_passes(job.program, *job.target, timings);
      job.object = generate(job.program, *job.target, CodeForm::object);
    } catch (...) {
      job.failure = std::current_exception();
    }
  }
}

}  // namespace

std::vector<const CodeCache::Code*> CodeCache::compile(const Program& program) {
  std::vector<Job> jobs;
  for (const Function& function : program.functions) {
    if (by_key_.contains(function.key)) continue;
    jobs.push_back({{.functions = {function}, .calls = {{"", 0, {}, false}}, .sizes = program.sizes}, &target_});
  }
  const ThreadPool pool = default_pool();
  pool.parallel_for(&pool, std::ssize(jobs), run_jobs, jobs.data());
  for (Job& job : jobs) {
    if (job.failure) std::rethrow_exception(job.failure);
    const Function& function = job.program.functions[0];
    by_key_[function.key] = {std::move(job.object), job.program.worker_bytes, function.parameters};
  }

  std::vector<const Code*> codes;
  for (const Function& function : program.functions) codes.push_back(&by_key_.at(function.key));
  return codes;
}

}  // namespace weft
