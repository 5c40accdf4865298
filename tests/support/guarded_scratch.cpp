#include <weft/compiler/executable.h>
#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/passes.h>

#include <support/guarded_scratch.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace weft::testing {
namespace {

/// Buffers in a row, with a page between each two.
class GuardedArena {
 public:
  explicit GuardedArena(Side side) : side_(side) {}

  int64_t bytes() const { return end_; }

  /// Returns the buffer's offset.
  Expr take(int64_t bytes) {
    const int64_t usable = (bytes + page_ - 1) / page_ * page_, first = end_;
    used_.emplace_back(first, usable);
    end_ += usable + page_;
    return make_integer(i64, side_ == Side::start ? first : first + usable - bytes);
  }

  /// Opens and poisons the buffers' pages, for an arena that begins at `start`.
  void open(char* start) const {
    for (const auto& [offset, length] : used_) {
      if (mprotect(start + offset, length, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
      std::memset(start + offset, 0xff, length);
    }
  }

 private:
  Side side_;
  int64_t page_ = sysconf(_SC_PAGESIZE);
  int64_t end_ = page_;
  std::vector<std::pair<int64_t, int64_t>> used_;
};

std::shared_ptr<void> unmapped(int64_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  return {mapping, [bytes](void* start) { munmap(start, bytes); }};
}

void for_each_local(const Stmt& stmt, const std::function<void(const Storage&)>& visitor) {
  const auto* allocate = as<Allocate>(stmt);
  if (allocate != nullptr && allocate->storage->scope == Storage::Scope::local) visitor(*allocate->storage);
  for_each_child(stmt, [&](const Stmt& child) { for_each_local(child, visitor); });
}

}  // namespace

void run_with_guarded_scratch(const Schedule& schedule, const Target& target, const std::vector<Tensor>& inputs,
                              const std::vector<Buffer>& buffers, const std::vector<Buffer>& outputs,
                              const ThreadPool& pool, Side side) {
  std::vector<Timing> timings;
  Program program = lower_program(schedule, target, timings);
  Workspace workspace;
  workspace.sizes.match(inputs, buffers, "input");
  const auto bytes_of = [&](const Storage& storage) {
    return std::max<int64_t>(workspace.sizes.evaluate(storage.size), 0) * byte_size(storage.type);
  };

  GuardedArena packed(side), shared(side), worker(side);
  for (Slot& slot : program.slots) {
    void*& argument = workspace.slots.emplace_back();
    if (slot.output >= 0) argument = outputs[slot.output].data();
    if (slot.input.defined()) argument = buffers[std::ranges::find(inputs, slot.input) - inputs.begin()].data();
    if (slot.storage->scope == Storage::Scope::packed) slot.offset = packed.take(bytes_of(*slot.storage));
    if (slot.storage->scope == Storage::Scope::scratch) slot.offset = shared.take(bytes_of(*slot.storage));
  }
  for (Function& function : program.functions) {
    // Those planned for the stack too, but not accumulators, which are meant to become registers.
    for_each_local(function.body, [&](const Storage& local) { function.local_offsets[&local]; });
    for (auto& [storage, offset] : function.local_offsets) offset = worker.take(bytes_of(*storage));
  }
  program.scratch_bytes = program.bind_scratch_bytes = make_integer(i64, shared.bytes());
  program.worker_bytes = program.bind_worker_bytes = make_integer(i64, worker.bytes());

  workspace.memory_bytes = shared.bytes() + pool.workers * worker.bytes();
  workspace.memory = unmapped(workspace.memory_bytes);
  char* start = static_cast<char*>(workspace.memory.get());
  shared.open(start);
  for (int i = 0; i < pool.workers; ++i) worker.open(start + shared.bytes() + i * worker.bytes());
  const std::shared_ptr<void> packed_memory = unmapped(packed.bytes());
  packed.open(static_cast<char*>(packed_memory.get()));

  const Executable executable(image_of(program, inputs, generate_objects(program, target, timings)));
  for (const bool at_bind : {true, false}) executable.execute(at_bind, workspace, packed_memory.get(), pool);
}

}  // namespace weft::testing
