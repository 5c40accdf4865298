#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <map>
#include <unordered_set>

namespace weft {
namespace {

using Scope = Storage::Scope;

constexpr int64_t alignment = 64;

/// Between one thread's memory and the next one's. A core that fetches ahead would take lines away from its neighbour.
constexpr int64_t worker_gap = 4096;

Expr bytes_of(const Storage& storage) {
  return simplify((storage.size * byte_size(storage.type) + (alignment - 1)) / alignment * alignment);
}

/// Hands out memory and takes it back. Blocks whose size is known go first fit; the others lie above them, and are
/// reused for the same size.
class Arena {
 public:
  /// Returns a ticket.
  size_t take(const Expr& bytes) {
    if (const auto size = bytes.as_integer()) {
      int64_t offset = 0;
      for (const auto& [start, end] : used_) {
        if (start - offset >= *size) break;
        offset = end;
      }
      if (*size > 0) used_[offset] = offset + *size;
      fixed_bytes_ = std::max(fixed_bytes_, offset + *size);
      blocks_.push_back({make_integer(i64, offset), bytes});
      return blocks_.size() - 1;
    }
    const auto same = std::ranges::find_if(free_, [&](size_t ticket) { return equal(blocks_[ticket].bytes, bytes); });
    if (same != free_.end()) {
      const size_t ticket = *same;
      free_.erase(same);
      return ticket;
    }
    blocks_.push_back({std::exchange(variable_bytes_, simplify(variable_bytes_ + bytes)), bytes});
    return blocks_.size() - 1;
  }

  void give_back(size_t ticket) {
    const auto size = blocks_[ticket].bytes.as_integer();
    if (!size) free_.push_back(ticket);
    if (size > 0) used_.erase(*blocks_[ticket].offset.as_integer());
  }

  // Once all blocks have been taken:
  Expr offset(size_t ticket) const {
    return simplify(blocks_[ticket].offset + (blocks_[ticket].bytes.as_integer() ? 0 : fixed_bytes_));
  }
  Expr bytes() const { return simplify(variable_bytes_ + fixed_bytes_); }

 private:
  struct Block {
    Expr offset;
    Expr bytes;
  };

  std::vector<Block> blocks_;
  std::map<int64_t, int64_t> used_;
  std::vector<size_t> free_;
  int64_t fixed_bytes_ = 0;
  Expr variable_bytes_ = make_zero(i64);
};

/// Places the slots of `scope` that the calls at bind, or the others, use. Returns the memory that they take.
Expr place_slots(Program& program, Scope scope, bool at_bind) {
  std::map<int, size_t> last_use, tickets;
  for (size_t i = 0; i < program.calls.size(); ++i) {
    for (const int slot : program.calls[i].slots) last_use[slot] = i;
  }
  Arena arena;
  for (size_t i = 0; i < program.calls.size(); ++i) {
    const Call& call = program.calls[i];
    if (call.at_bind != at_bind && scope != Scope::packed) continue;
    for (const int slot : call.slots) {
      const Storage& storage = *program.slots[slot].storage;
      if (storage.scope == scope && !tickets.contains(slot)) tickets[slot] = arena.take(bytes_of(storage));
    }
    for (const int slot : call.slots) {
      if (scope == Scope::scratch && tickets.contains(slot) && last_use[slot] == i) arena.give_back(tickets[slot]);
    }
  }
  for (const auto& [slot, ticket] : tickets) program.slots[slot].offset = arena.offset(ticket);
  return arena.bytes();
}

/// Gives each local of a function its own place. Versions of a loop share their locals.
class LocalPlanner {
 public:
  explicit LocalPlanner(Function& function) {
    choose_stack(function.body, Scope::registers, limits::stack_bytes);
    choose_stack(function.body, Scope::local, limits::stack_bytes / 8);
    place(function.body);
    for (const auto& [storage, ticket] : tickets_) function.local_offsets[storage] = arena_.offset(ticket);
  }

  Expr bytes() const { return arena_.bytes(); }

 private:
  void choose_stack(const Stmt& stmt, Scope scope, int64_t largest) {
    if (const auto* allocate = as<Allocate>(stmt); allocate != nullptr && allocate->storage->scope == scope) {
      const int64_t size = bytes_of(*allocate->storage).as_integer().value_or(INT64_MAX);
      if (size <= std::min(largest, limits::stack_bytes - stack_bytes_) &&
          on_stack_.insert(allocate->storage.get()).second)
        stack_bytes_ += size;
    }
    for_each_child(stmt, [&](const Stmt& child) { choose_stack(child, scope, largest); });
  }

  void place(const Stmt& stmt) {
    const auto* allocate = as<Allocate>(stmt);
    const Storage* storage = allocate != nullptr ? allocate->storage.get() : nullptr;
    if (storage != nullptr && !on_stack_.contains(storage) && !tickets_.contains(storage))
      tickets_[storage] = arena_.take(bytes_of(*storage));
    for_each_child(stmt, [&](const Stmt& child) { place(child); });
  }

  Arena arena_;
  std::unordered_set<const Storage*> on_stack_;
  std::unordered_map<const Storage*, size_t> tickets_;
  int64_t stack_bytes_ = 0;
};

}  // namespace

void plan_memory(Program& program) {
  program.packed_bytes = place_slots(program, Scope::packed, true);
  program.bind_scratch_bytes = place_slots(program, Scope::scratch, true);
  program.scratch_bytes = place_slots(program, Scope::scratch, false);

  std::vector<Expr> local_bytes;
  for (Function& function : program.functions) local_bytes.push_back(LocalPlanner(function).bytes());
  program.worker_bytes = program.bind_worker_bytes = make_zero(i64);
  for (const Call& call : program.calls) {
    Expr& most = call.at_bind ? program.bind_worker_bytes : program.worker_bytes;
    const Expr& bytes = local_bytes[call.function];
    if (bytes.as_integer() != 0) most = simplify(make_op(Op::max, i64, {most, bytes + worker_gap}));
  }
}

}  // namespace weft
