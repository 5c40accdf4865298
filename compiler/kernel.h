#pragma once

#include <weft/ir/verdict.h>
#include <weft/runtime/buffer.h>
#include <weft/runtime/target.h>
#include <weft/runtime/threads.h>
#include <weft/schedules/schedule.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace weft {

struct Workspace;

/// Describes a CPU by LLVM's name for it ("haswell", "x86-64", "neoverse-n1"), or the host by "native",
/// or an NVIDIA GPU by "sm_80" or "sm_90".
/// `triple` is needed only where the name leaves the architecture open. The caches and the core's facts are
/// those that are known for the CPU. `threads` is `thread_count()`, but 4 if this machine cannot run the code and no
/// count has been set.
Target target_named(const std::string& cpu, const std::string& triple = "");

/// Whether this machine has every instruction that code for `target` may use; for a GPU, whether it has such a one,
/// unless the target is emulated.
bool host_can_run(const Target& target);

struct CompileOptions {
  Target target = Target::host();  ///< whatever the schedule was made for: that is `schedule.target()`
  bool perf_map = false;           ///< name the kernel's functions for `perf`, in /tmp/perf-PID.map

  /// A folder that keeps kernels from one process to the next. It is made if need be. Its files are run as code, so
  /// only those whom the program trusts may be able to write there.
  std::filesystem::path cache = {};

  /// Is told when a kernel could not be stored in the cache, which is no error.
  std::function<void(const std::string& message)> warn = {};
};

struct BindOptions {
  /// If false, the kernel keeps only the buffers that calls read, and lets go of each other one as soon as it has been
  /// packed. That frees it if the caller has no handle left. `verify` cannot check a kernel that has let one go.
  bool keep_parameters = true;
};

struct Timing {
  std::string name;
  double seconds;
};

/// Machine code for a schedule, freed with the last copy of the kernel. It may be called from many threads at once.
class Kernel {
 public:
  /// What `run` takes, in order: the inputs given to `compile`, less the parameters once they are bound.
  const std::vector<Tensor>& inputs() const;
  const std::vector<Tensor>& outputs() const;

  /// A kernel with the same code whose parameters, in the order given to `compile`, have these values. Stages that
  /// depend on them alone run now. Dense buffers are kept, not copied: after changing one, bind again.
  [[nodiscard]] Kernel bind(const std::vector<Buffer>& parameters) const;
  [[nodiscard]] Kernel bind(std::vector<Buffer> parameters, const BindOptions& options) const;

  /// Checks the buffers and computes the outputs. Inputs may have any strides. The first call with rows that have a
  /// pitch, as those of a crop do, compiles code that serves every pitch.
  std::vector<Buffer> run(const std::vector<Buffer>& inputs) const;

  /// The same into the caller's buffers. They may have any strides that keep their elements distinct, and share no
  /// element with another buffer of the call. But one may be the very buffer of a placeholder, if the schedule never
  /// needs an element after overwriting it. After the first call with these shapes and strides, it allocates nothing.
  void run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs,
           const ThreadPool& pool = default_pool()) const;

  /// The same for a kernel on a GPU, in a stream's order. If all buffers are on the GPU and no index needs checking, it
  /// returns once the work is queued. The other calls use the default stream, and wait for it.
  void run_on(GpuStream stream, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const;

  /// Runs once, and returns the time of each root stage.
  std::vector<Timing> profile(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const;

  /// Temporary memory of a call with these inputs, on the default pool, apart from any copies of strided buffers.
  int64_t scratch_bytes(const std::vector<Buffer>& inputs) const;

  /// Memory that `bind` fills.
  int64_t packed_bytes() const;

  /// What each lowering pass, each phase of LLVM and each use of the cache took. LLVM's are summed over threads.
  const std::vector<Timing>& compile_times() const;

  /// Whether its code was found in `CompileOptions::cache`.
  bool is_from_cache() const;

 private:
  struct Code;
  struct Binding;
  friend Kernel compile(const Schedule&, const std::vector<Tensor>&, const CompileOptions&);
  friend Kernel auto_compile(const std::vector<Tensor>&, const std::vector<Tensor>&, const CompileOptions&, bool);
  friend Verdict verify(const Kernel&, const std::vector<Buffer>&, const VerifyOptions&);

  Kernel() = default;
  void pass_inputs(const std::vector<Buffer>& inputs, Workspace& workspace) const;
  void call(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs, const ThreadPool& pool,
            std::vector<Timing>* timings, const GpuStream* stream = nullptr) const;

  std::shared_ptr<const Code> code_;
  std::shared_ptr<const Binding> binding_;
};

/// `inputs` are the placeholders and parameters, in the order in which calls pass them.
Kernel compile(const Schedule& schedule, const std::vector<Tensor>& inputs, const CompileOptions& options = {});

/// `auto_schedule` for the options' target, and then `compile`. A kernel that the cache holds needs neither.
Kernel auto_compile(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                    const CompileOptions& options = {}, bool inexact = true);

/// Runs the kernel on poisoned memory, and says whether its results are right, wrong, or beyond checking.
Verdict verify(const Kernel& kernel, const std::vector<Buffer>& inputs, const VerifyOptions& options = {});

}  // namespace weft
