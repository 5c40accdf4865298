#pragma once

#include <weft/compiler/llvm/routine.h>

namespace weft {

/// A tensor's elements in an exported function.
struct Argument {
  Tensor tensor;
  std::string label;  ///< "input 'x'"
  Expr address = {};
  std::vector<Expr> extents = {};
  Expr bytes = {};  ///< if it was received

  Argument(const Tensor& tensor, std::string_view role);
};

/// Reads the `DLTensor` at `source`, and checks all but the extents that depend on size variables.
Argument receive(Routine& routine, const Tensor& tensor, std::string_view role, const Expr& source);

/// Takes each size variable from the first axis whose extent it is, then checks the extents that depend on them.
void match_sizes(Routine& routine, const std::vector<Argument>& arguments);

/// Checks that no extent is negative and that the elements are within the limit.
void require_possible(Routine& routine, const std::string& label, const std::vector<Expr>& extents);

void require_apart(Routine& routine, const Argument& output, const Argument& other);

}  // namespace weft
