#include <weft/compiler/llvm/slot_table.h>

namespace weft {
namespace {

constexpr int64_t bases = 0, parameters = 1, arguments = 2;  // the lists

// Places among the bases.
constexpr int64_t zero = 0, packed = 1, scratch = 2, first_variable = 3;

constexpr int64_t no_offset = 0;

}  // namespace

SlotTable::SlotTable(const Module& module, const Image& image, const CInterface& interface) {
  const auto embedded = [&](const Buffer& values) {
    const std::string_view bytes(static_cast<const char*>(values.data()), values.bytes());
    return Row{bases, zero, module.add_constant(bytes, alignment)};
  };
  for (const Image::Slot& slot : image.slots) rows_.push_back(slot.table ? embedded(*slot.table) : temporary_row(slot));
  const int64_t count = std::ssize(interface.parameters);
  for (int64_t i = 0; i < std::ssize(image.arguments); ++i) {
    if (image.arguments[i] < 0) continue;
    Row& row = rows_[image.arguments[i]];
    if (i >= count) {
      row = {arguments, i - count, no_offset};
    } else {
      row = interface.stored.empty() ? Row{parameters, i, no_offset} : embedded(interface.stored[i]);
    }
  }
}

SlotTable::Row SlotTable::temporary_row(const Image::Slot& slot) {
  if (!slot.offset.defined()) return {bases, zero, no_offset};  // an argument, or no call uses it
  if (const auto offset = slot.offset.as_integer())
    return {bases, slot.scope == Storage::Scope::packed ? packed : scratch, *offset};
  const auto [place, is_new] = places_.try_emplace(slot.offset, first_variable + std::ssize(variable_offsets_));
  if (is_new) variable_offsets_.push_back(slot.offset);
  return {bases, place->second, no_offset};
}

void SlotTable::add_row(int slot, std::vector<Routine::Word>& table) const {
  table.insert(table.end(), rows_[slot].begin(), rows_[slot].end());
}

Expr SlotTable::lists(Routine& routine, const Memory& memory, bool at_bind) const {
  std::vector<Expr> words = {0, memory.packed, memory.scratch};
  // At bind, the sizes are neither known nor needed.
  if (!at_bind) {
    for (const Expr& offset : variable_offsets_) words.push_back(memory.scratch + offset);
  }
  return routine.on_stack({routine.on_stack(words), memory.parameters, memory.arguments});
}

Expr SlotTable::address(Routine& routine, const Expr& lists, const Expr& row) {
  return routine.word(routine.word(lists, routine.word(row, 0)), routine.word(row, 1)) + routine.word(row, 2);
}

}  // namespace weft
