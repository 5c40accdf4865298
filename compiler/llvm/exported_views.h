#pragma once

#include <weft/compiler/image.h>
#include <weft/compiler/llvm/dlpack_arguments.h>
#include <weft/compiler/pitched_calls.h>

namespace weft {

/// What `Views` and `Overlaps` find out in a call, found beforehand for all the calls of an exported kernel.
struct ViewPlan {
  std::vector<int> slots;  ///< of the inputs and then the outputs; -1 if the outputs don't read one
  PitchedCalls pitched;    ///< with as many run-time strides as each of them can have
  Updates updates;
};

ViewPlan plan_views(const Graph& graph, const Program& program, const Image& image, const CInterface& interface,
                    const Target& target);

/// Writes the part of NAME_run that takes strided tensors, as `Views` does for the JIT.
class ExportedViews {
 public:
  /// Chooses the tensors to stage. The size variables must be defined by now.
  ExportedViews(Routine& routine, const ViewPlan& plan, const Received& given);

  Expr staging_bytes() const { return routine_->word(offsets_, std::ssize(plan_->slots)); }
  Expr has_pitch() const { return routine_->load(has_pitch_) != 0; }

  /// The values of the size variables that the pitched functions take after the program's own.
  std::vector<Expr> strides() const;

  /// Copies the staged inputs to this memory, and points the list of addresses at all the copies.
  void prepare(const Expr& memory) const;

  /// Copies the staged outputs to their tensors.
  void finish() const;

 private:
  Expr is_staged(const Expr& number) const;

  Routine* routine_;
  const ViewPlan* plan_;
  const Received* given_;
  Expr offsets_;  ///< the address of a list of where each tensor's copy begins, and where the last ends
  Expr has_pitch_;
};

}  // namespace weft
