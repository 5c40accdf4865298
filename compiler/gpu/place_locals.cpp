#include <weft/compiler/gpu/passes.h>
#include <weft/compiler/passes.h>
#include <weft/ir/print.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/gpu/device.h>
#include <weft/runtime/limits.h>

#include <algorithm>

namespace weft::gpu {
namespace {

/// What a thread may keep beyond its registers. The driver sets this much aside for every thread that a GPU can hold,
/// which is 2 GB on an H100.
constexpr int64_t most_private_bytes = 8 << 10;

/// At its largest, and rounded up to the widest access.
int64_t bytes_of(const Storage& storage) {
  const int64_t size = std::clamp<int64_t>(storage.size->range.high, 0, limits::elements);
  return (size * byte_size(storage.type) + widest_access - 1) / widest_access * widest_access;
}

/// The pinned ones first, and then the smallest.
std::vector<StoragePtr> locals_of(const Function& function) {
  std::vector<StoragePtr> locals;
  contains(function.body, [&](const Stmt& stmt) {
    const auto* allocate = as<Allocate>(stmt);
    if (allocate != nullptr && std::ranges::count(locals, allocate->storage) == 0) locals.push_back(allocate->storage);
    return false;
  });
  std::ranges::stable_sort(
      locals, {}, [](const StoragePtr& storage) { return std::pair(!storage->is_pinned, bytes_of(*storage)); });
  return locals;
}

/// Each block gets a part of a new slot.
void move_to_scratch(Program& program, int index, const StoragePtr& local) {
  Function& function = program.functions[index];
  const int per_access = widest_access / byte_size(local->type);
  const Expr part = simplify((max(local->size, 0) + (per_access - 1)) / per_access * per_access);
  const Storage whole{local->name, local->type, simplify(part * function.blocks), Storage::Scope::scratch};
  const StoragePtr& storage = function.parameters.emplace_back(std::make_shared<const Storage>(whole));
  function.body = replace_storage(function.body, local.get(), storage, as<For>(function.body)->variable * part);
  for (Call& call : program.calls) {
    if (call.function != index) continue;
    call.slots.push_back(static_cast<int>(program.slots.size()));
    program.slots.push_back({storage});
  }
}

[[noreturn]] void refuse(const Storage& storage, std::string_view place, int64_t room) {
  fail<ScheduleError>(
      "stage '{}' needs {} elements of {} in {}, where there is room for {} bytes. Compute it at a loop further in, "
      "whose iterations read a smaller and constant part of it, or at the root.",
      storage.name, brief(storage.size), name_of(storage.type), place, room);
}

}  // namespace

void place_locals(Program& program) {
  for (int index = 0; index < std::ssize(program.functions); ++index) {
    Function& function = program.functions[index];
    int64_t private_bytes = 0;
    for (const StoragePtr& local : locals_of(function)) {
      const int64_t bytes = bytes_of(*local);
      const bool is_shared = !is_private(*local);
      int64_t& used = is_shared ? function.shared_bytes : private_bytes;
      const int64_t room = (is_shared          ? most_shared_bytes
                            : local->is_pinned ? 4 * most_registers
                                               : most_private_bytes) -
                           used;
      if (bytes <= room) {
        used += bytes;
      } else if (local->is_pinned) {
        refuse(*local, is_shared ? "shared memory" : "registers", room);
      } else if (is_shared || function.threads == 1) {
        move_to_scratch(program, index, local);
      } else {
        refuse(*local, "each thread", room);
      }
    }
    function.body = simplify(function.body);
  }
}

}  // namespace weft::gpu
