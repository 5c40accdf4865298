#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/views.h>
#include <weft/runtime/copy_elements.h>
#include <weft/runtime/float_mode.h>

#include <algorithm>

namespace weft {
namespace {

constexpr size_t most_variants = 16;
constexpr int64_t alignment = 64;

bool needs_help(const Passed& passed) { return passed.slot >= 0 && !passed.buffer->is_dense(); }

/// How many run-time strides would let code use the buffer where it lies; 0 if it needs none, or none would do.
int wanted_for(const Passed& passed) {
  const int axes = pitched_axes(*passed.buffer);
  const bool is_parameter = (*passed.tensor)->kind == Definition::Kind::parameter;
  return passed.slot < 0 || axes == passed.buffer->rank() || is_parameter ? 0 : axes;
}

bool is_direct(const Passed& passed, const Workspace& workspace) {
  if (workspace.pitched == nullptr) return false;
  const Pitch& pitch = workspace.pitched->calls.pitches[passed.slot];
  return pitch.axes > 0 && workspace.sizes.evaluate(pitch.spare_elements) >= 0;
}

void pass_sizes(const Program& dense, Workspace& workspace) {
  const PitchedCalls& calls = workspace.pitched->calls;
  std::vector<int64_t>& values = workspace.pitched_sizes;
  values.resize(calls.program.sizes.size());
  std::ranges::transform(dense.sizes, values.begin(), [&](const Expr& size) { return workspace.sizes.evaluate(size); });
  for (const Passed& passed : workspace.passed) {
    if (passed.slot < 0) continue;
    const Buffer& buffer = *passed.buffer;
    const Pitch& pitch = calls.pitches[passed.slot];
    int64_t dense_stride = 1;
    for (int axis = buffer.rank() - 1; axis >= 0; dense_stride *= buffer.shape()[axis--]) {
      if (axis < pitch.axes)
        values[pitch.first_size + axis] = passed.staged != nullptr ? dense_stride : buffer.strides()[axis];
    }
  }
}

}  // namespace

const PitchedCode* Views::code_for(std::span<const Passed> buffers) const {
  const auto find = [&]() -> const PitchedCode* {
    const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
      return std::ranges::all_of(buffers, [&](const Passed& passed) {
        return passed.slot < 0 || variant.wanted[passed.slot] == wanted_for(passed);
      });
    });
    return found != variants_.end() ? &found->code : nullptr;
  };
  std::unique_lock lock(mutex_);
  if (const PitchedCode* known = find(); known != nullptr || variants_.size() >= most_variants) return known;
  // Compiling waits for tasks, and meanwhile this thread may take one that calls the same kernel.
  lock.unlock();

  const StandardFloats floats;
  const Program& dense = origin_->program();
  std::vector<int> wanted(dense.slots.size());
  for (const Passed& passed : buffers) {
    if (passed.slot >= 0) wanted[passed.slot] = wanted_for(passed);
  }
  PitchedCalls calls = lower_pitched(origin_->schedule().graph(), dense, wanted, Fewer::refuse, target_);
  std::vector<Timing> timings;
  LoadedCode code(generate_objects(calls.program, target_, timings), perf_map_);
  calls.program.functions.clear();

  lock.lock();
  if (const PitchedCode* known = find()) return known;
  return &variants_.emplace_back(Variant{std::move(wanted), {std::move(calls), std::move(code)}}).code;
}

void Views::prepare(Workspace& workspace, const ThreadPool& pool) const {
  workspace.pitched = nullptr;
  if (std::ranges::none_of(workspace.passed, needs_help)) return;
  check_pool(pool);
  if (std::ranges::any_of(workspace.passed, wanted_for)) workspace.pitched = code_for(workspace.passed);

  const auto staged_bytes = [&](const Passed& passed) {
    return needs_help(passed) && !is_direct(passed, workspace) ? round_up(passed.buffer->bytes(), alignment) : 0;
  };
  int64_t total = 0;
  for (const Passed& passed : workspace.passed) total += staged_bytes(passed);
  workspace.staging.reserve(total);
  char* next = static_cast<char*>(workspace.staging.memory.get());
  for (Passed& passed : workspace.passed) {
    const int64_t bytes = staged_bytes(passed);
    if (bytes == 0) continue;
    workspace.slots[passed.slot] = passed.staged = std::exchange(next, next + bytes);
    if (!passed.is_output) copy_to_dense(*passed.buffer, passed.staged, &pool);
  }
  if (workspace.pitched != nullptr) pass_sizes(origin_->program(), workspace);
}

void Views::finish(const Workspace& workspace, const ThreadPool& pool) {
  for (const Passed& passed : workspace.passed) {
    if (passed.is_output && passed.staged != nullptr) copy_from_dense(*passed.buffer, passed.staged, &pool);
  }
}

}  // namespace weft
