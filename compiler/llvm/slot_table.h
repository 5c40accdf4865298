#pragma once

#include <weft/compiler/image.h>
#include <weft/compiler/llvm/routine.h>

#include <array>

namespace weft {

/// Where the slots of an exported program lie, as rows of a table. An address is a word from a list, plus a constant.
class SlotTable {
 public:
  static constexpr int columns = 3;
  static constexpr int alignment = 64;  ///< of every slot that is not the caller's

  static Expr aligned(const Expr& offset) { return (offset + (alignment - 1)) & -alignment; }

  /// What the calls of one phase work with.
  struct Memory {
    Expr parameters;  ///< the address of a list of the addresses of those that were passed
    Expr arguments;   ///< the same for the inputs and then the outputs
    Expr packed;
    Expr scratch;
  };

  /// Adds the tables and the stored parameters to the module. The image's inputs begin with the parameters.
  SlotTable(const Module& module, const Image& image, const CInterface& interface);

  void add_row(int slot, std::vector<Routine::Word>& table) const;

  /// The address of the list of the lists that rows refer to.
  Expr lists(Routine& routine, const Memory& memory, bool at_bind) const;

  /// Of the slot whose row is at `row`.
  static Expr address(Routine& routine, const Expr& lists, const Expr& row);

 private:
  using Row = std::array<Routine::Word, columns>;  ///< the list, the place in it, and the constant

  Row temporary_row(const Image::Slot& slot);

  std::vector<Row> rows_;
  std::vector<Expr> variable_offsets_;  ///< in scratch memory: those that depend on sizes
  ExprMap<int64_t> places_;             ///< of these in their list
};

}  // namespace weft
