#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <cmath>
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

/// The greatest of some numbers of bytes, or 0.
class Greatest {
 public:
  void add(const Expr& bytes) {
    if (seen_.emplace(bytes, true).second) all_.push_back(bytes);
  }

  Expr expr() const { return all_.empty() ? make_zero(i64) : simplify(of(all_)); }

 private:
  /// A balanced tree, since there may be more values than an expression may be deep.
  static Expr of(std::span<const Expr> values) {
    const size_t half = values.size() / 2;
    return half == 0 ? values[0] : make_op(Op::max, i64, {of(values.first(half)), of(values.subspan(half))});
  }

  ExprMap<bool> seen_;
  std::vector<Expr> all_;
};

/// Hands out memory and takes it back. Blocks whose size is known go first fit. The others lie above them in bins: a
/// bin holds one block at a time, and is as large as the largest that it ever holds.
class Arena {
 public:
  /// Returns a ticket.
  size_t take(const Expr& bytes) {
    const auto size = bytes.as_integer();
    blocks_.push_back({size, size ? take_fixed(*size) : take_bin(bytes)});
    return blocks_.size() - 1;
  }

  void give_back(size_t ticket) {
    const auto [size, place] = blocks_[ticket];
    if (!size) free_bins_.push_back(place);
    if (size > 0) used_.erase(place);
  }

  /// Once all blocks have been taken: the offset for each ticket, and then the bytes of the whole.
  std::vector<Expr> offsets() const {
    std::vector<Expr> starts = {make_integer(i64, fixed_bytes_)}, result;
    for (const Bin& bin : bins_) starts.push_back(Linear::of(starts.back()).add(Linear::of(bin.bytes.expr())).expr());
    for (const auto& [size, place] : blocks_) result.push_back(size ? make_integer(i64, place) : starts[place]);
    result.push_back(starts.back());
    return result;
  }

 private:
  struct Block {
    std::optional<int64_t> size;
    int64_t place;  ///< the offset if the size is known, and otherwise the bin
  };

  struct Bin {
    Greatest bytes;
    double typical_bytes = 0;
  };

  int64_t take_fixed(int64_t size) {
    int64_t offset = 0;
    for (const auto& [start, end] : used_) {
      if (start - offset >= size) break;
      offset = end;
    }
    if (size > 0) used_[offset] = offset + size;
    fixed_bytes_ = std::max(fixed_bytes_, offset + size);
    return offset;
  }

  /// The free bin that is nearest in size at typical sizes, or a new one.
  int64_t take_bin(const Expr& bytes) {
    constexpr int64_t guessed_size = 100;
    const auto typical = static_cast<double>(at_typical_sizes(bytes, guessed_size).as_integer().value_or(0));
    if (free_bins_.empty()) {
      free_bins_.push_back(std::ssize(bins_));
      bins_.emplace_back();
    }
    const auto nearest = std::ranges::min_element(
        free_bins_, {}, [&](int64_t bin) { return std::abs(bins_[bin].typical_bytes - typical); });
    const int64_t bin = *nearest;
    free_bins_.erase(nearest);
    bins_[bin].bytes.add(bytes);
    bins_[bin].typical_bytes = std::max(bins_[bin].typical_bytes, typical);
    return bin;
  }

  std::vector<Block> blocks_;
  std::map<int64_t, int64_t> used_;
  int64_t fixed_bytes_ = 0;
  std::vector<Bin> bins_;
  std::vector<int64_t> free_bins_;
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
  const std::vector<Expr> offsets = arena.offsets();
  for (const auto& [slot, ticket] : tickets) program.slots[slot].offset = offsets[ticket];
  return offsets.back();
}

/// Gives each local of a function its own place. Versions of a loop share their locals.
class LocalPlanner {
 public:
  explicit LocalPlanner(Function& function) {
    choose_stack(function.body, Scope::registers, limits::stack_bytes);
    choose_stack(function.body, Scope::local, limits::stack_bytes / 8);
    place(function.body);
    const std::vector<Expr> offsets = arena_.offsets();
    for (const auto& [storage, ticket] : tickets_) function.local_offsets[storage] = offsets[ticket];
    bytes_ = offsets.back();
  }

  Expr bytes() const { return bytes_; }

 private:
  void choose_stack(const Stmt& stmt, Scope scope, int64_t largest) {
    if (const auto* allocate = as<Allocate>(stmt); allocate != nullptr && allocate->storage->scope == scope) {
      // Rounded up, a size that varies within a small bound may look constant.
      const Storage& storage = *allocate->storage;
      const int64_t size = is_constant(storage.size) ? *bytes_of(storage).as_integer() : INT64_MAX;
      if (size <= std::min(largest, limits::stack_bytes - stack_bytes_) && on_stack_.insert(&storage).second)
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
  Expr bytes_;
  std::unordered_set<const Storage*> on_stack_;
  std::unordered_map<const Storage*, size_t> tickets_;
  int64_t stack_bytes_ = 0;
};

}  // namespace

void plan_slots(Program& program) {
  program.packed_bytes = place_slots(program, Scope::packed, true);
  program.bind_scratch_bytes = place_slots(program, Scope::scratch, true);
  program.scratch_bytes = place_slots(program, Scope::scratch, false);
}

void plan_memory(Program& program) {
  plan_slots(program);
  std::vector<Expr> local_bytes;
  for (Function& function : program.functions) local_bytes.push_back(LocalPlanner(function).bytes());
  Greatest at_run, at_bind;
  for (const Call& call : program.calls) {
    const Expr& bytes = local_bytes[call.function];
    if (bytes.as_integer() != 0) (call.at_bind ? at_bind : at_run).add(bytes + worker_gap);
  }
  program.worker_bytes = at_run.expr();
  program.bind_worker_bytes = at_bind.expr();
}

}  // namespace weft
