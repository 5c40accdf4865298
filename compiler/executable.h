#pragma once

#include <weft/compiler/image.h>
#include <weft/compiler/llvm/jit.h>
#include <weft/compiler/pitched_calls.h>
#include <weft/ir/signature.h>
#include <weft/runtime/strides.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace weft {

/// `PitchedCalls`, with their code loaded.
struct PitchedCode {
  PitchedCalls calls;
  LoadedCode code;
};

/// Where the calls of one phase keep their data, for some values of the size variables.
struct MemoryLayout {
  bool is_valid = false;
  std::vector<int64_t> size_values;
  std::vector<int64_t> offsets;  ///< by slot
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;

  int64_t scratch_bytes(int workers) const { return shared_bytes + workers * worker_bytes; }
};

/// A caller's buffer in one call.
struct Passed {
  const Tensor* tensor;
  const Buffer* buffer;
  int slot;  ///< -1 if the outputs don't read it
  bool is_output;
  AddressRange range = AddressRange::of(*buffer);
  void* staged = nullptr;  ///< its dense copy, if the code works on one
};

/// Memory that grows as needed.
struct GrowingMemory {
  std::shared_ptr<void> memory;
  int64_t memory_bytes = 0;

  /// Makes `memory` at least this large. Its contents may be lost.
  void reserve(int64_t bytes);
};

/// What one call at a time works in. It grows as needed and is kept for the next.
struct Workspace : GrowingMemory {
  Sizes sizes;
  MemoryLayout layout;       ///< of the last run
  std::vector<void*> slots;  ///< the caller fills in those of arguments
  std::vector<void*> parameters;

  std::vector<Passed> passed;
  GrowingMemory staging;

  const PitchedCode* pitched = nullptr;  ///< if it replaces some of the calls that run
  std::vector<int64_t> pitched_sizes;    ///< the values of its size variables, the strides among them

  // For a GPU.
  std::optional<GpuStream> stream;  ///< if the call need not wait for its work
  std::shared_ptr<void> on_device;
};

/// An image with its code loaded. Many threads may use it at once, each with a workspace of its own.
class Executable {
 public:
  /// Is told the number of each of a phase's calls, once that has returned.
  using Progress = std::function<void(size_t call)>;

  /// For a CPU.
  explicit Executable(Image image, bool perf_map = false);
  virtual ~Executable() = default;

  /// What `Buffer::device` is for the memory that its code uses.
  virtual int device() const { return -1; }
  virtual std::shared_ptr<void> allocate(int64_t bytes) const;

  /// The buffer if its code can use that as a dense one, and otherwise a copy that it can.
  virtual Buffer resident(const Buffer& buffer) const { return buffer.is_dense() ? buffer : buffer.copy(); }

  /// Fills the scratch memory of the workspace's next run with NaNs.
  virtual void poison(Workspace& workspace) const;

  /// Without its machine code.
  const Image& image() const { return image_; }

  /// Temporary memory for these sizes. Sizes that no stage could have are a `CallError`.
  int64_t scratch_bytes(const Sizes& sizes, bool at_bind, int workers) const;

  /// Makes the calls that bind, which fill `packed`, or those that run.
  virtual void execute(bool at_bind, Workspace& workspace, void* packed, const ThreadPool& pool,
                       const Progress& progress = {}) const;

 protected:
  /// Laying out a large program takes longer than a small call, so it is done only when the sizes change.
  const MemoryLayout& layout_for(Workspace& workspace, bool at_bind) const;

 private:
  void lay_out(const Sizes& sizes, bool at_bind, MemoryLayout& layout) const;

  Image image_;
  MemoryLayout bind_layout_;
  LoadedCode code_;
};

std::unique_ptr<Executable> load_image(Image image, const Target& target, bool perf_map = false);

/// An error unless the pool can run tasks.
void check_pool(const ThreadPool& pool);

}  // namespace weft
