#include <weft/compiler/executable.h>
#include <weft/compiler/gpu/executable.h>
#include <weft/ir/print.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>
#include <weft/runtime/memory.h>

#include <algorithm>
#include <cstring>

namespace weft {
namespace {

void check_shapes(const Image& image, const Sizes& sizes) {
  for (const auto& [name, shape] : image.variable_shapes) {
    double elements = 1;
    for (const Expr& extent : shape) {
      if (sizes.evaluate(extent) < 0)
        fail<CallError>("these buffers give '{}' the negative extent {} = {}", name, brief(extent),
                        sizes.evaluate(extent));
      elements *= static_cast<double>(std::max<int64_t>(sizes.evaluate(extent), 1));
    }
    if (elements > static_cast<double>(limits::elements))
      fail<CallError>("these buffers give '{}' more elements than the limit of {}", name, limits::elements);
  }
}

}  // namespace

void check_pool(const ThreadPool& pool) {
  if (pool.parallel_for == nullptr || pool.workers < 1)
    fail<CallError>("a thread pool needs a parallel_for function and at least one worker");
}

void GrowingMemory::reserve(int64_t bytes) {
  if (bytes <= memory_bytes) return;
  memory.reset();
  memory_bytes = 0;
  memory = allocate(bytes);
  memory_bytes = bytes;
}

Executable::Executable(Image image, bool perf_map) : image_(std::move(image)), code_(image_.code, perf_map) {
  image_.code = {};
  lay_out({}, true, bind_layout_);
}

std::unique_ptr<Executable> load_image(Image image, const Target& target, bool perf_map) {
  return target.is_gpu() ? gpu::load(std::move(image), target)
                         : std::make_unique<Executable>(std::move(image), perf_map);
}

std::shared_ptr<void> Executable::allocate(int64_t bytes) const { return weft::allocate(bytes); }

void Executable::poison(Workspace& workspace) const {
  workspace.reserve(scratch_bytes(workspace.sizes, false, thread_count()));
  if (workspace.memory) std::memset(workspace.memory.get(), 0xff, workspace.memory_bytes);
}

void Executable::lay_out(const Sizes& sizes, bool at_bind, MemoryLayout& layout) const {
  layout.is_valid = false;
  if (!at_bind) check_shapes(image_, sizes);
  const Image::Phase& phase = at_bind ? image_.bind : image_.run;
  layout.shared_bytes = sizes.evaluate(phase.scratch_bytes);
  layout.worker_bytes = sizes.evaluate(phase.worker_bytes);
  layout.size_values.clear();
  layout.offsets.resize(image_.slots.size());
  for (const Expr& size : image_.sizes) layout.size_values.push_back(at_bind ? 0 : sizes.evaluate(size));
  for (const Image::Call& call : phase.calls) {
    for (const int slot : call.slots) {
      const Expr& offset = image_.slots[slot].offset;
      if (offset.defined()) layout.offsets[slot] = sizes.evaluate(offset);
    }
  }
  layout.is_valid = true;
}

const MemoryLayout& Executable::layout_for(Workspace& workspace, bool at_bind) const {
  if (at_bind) return bind_layout_;
  const auto value_of = [&](const Expr& size) { return workspace.sizes.evaluate(size); };
  MemoryLayout& layout = workspace.layout;
  if (!layout.is_valid || !std::ranges::equal(image_.sizes, layout.size_values, {}, value_of))
    lay_out(workspace.sizes, false, layout);
  return layout;
}

int64_t Executable::scratch_bytes(const Sizes& sizes, bool at_bind, int workers) const {
  MemoryLayout layout;
  lay_out(sizes, at_bind, layout);
  return layout.scratch_bytes(workers);
}

void Executable::execute(bool at_bind, Workspace& workspace, void* packed, const ThreadPool& pool,
                         const Progress& progress) const {
  check_pool(pool);
  const MemoryLayout& layout = layout_for(workspace, at_bind);
  const PitchedCode* pitched = at_bind ? nullptr : workspace.pitched;
  const int64_t* sizes = (pitched != nullptr ? workspace.pitched_sizes : layout.size_values).data();
  const int64_t worker_bytes = std::max(
      layout.worker_bytes, pitched != nullptr ? workspace.sizes.evaluate(pitched->calls.program.worker_bytes) : 0);
  workspace.reserve(layout.shared_bytes + pool.workers * worker_bytes);

  char* scratch = static_cast<char*>(workspace.memory.get());
  CallContext context{&pool, scratch + layout.shared_bytes, worker_bytes, nullptr, 0};
  const auto address_of = [&](int index) -> void* {
    const Image::Slot& slot = image_.slots[index];
    if (slot.table) return slot.table->data();
    if (slot.scope == Storage::Scope::argument) return workspace.slots[index];
    return (slot.scope == Storage::Scope::packed ? static_cast<char*>(packed) : scratch) + layout.offsets[index];
  };
  const std::vector<Image::Call>& calls = (at_bind ? image_.bind : image_.run).calls;
  for (size_t i = 0; i < calls.size(); ++i) {
    workspace.parameters.clear();
    for (const int slot : calls[i].slots) workspace.parameters.push_back(address_of(slot));
    const int other = pitched != nullptr ? pitched->calls.replacements[image_.bind.calls.size() + i] : -1;
    const NativeFunction function = other >= 0 ? pitched->code.function(other) : code_.function(calls[i].function);
    function(workspace.parameters.data(), sizes, &context);
    if (context.failure != nullptr) fail<CallError>("{} {}", context.failure, context.failure_index);
    if (progress) progress(i);
  }
}

}  // namespace weft
