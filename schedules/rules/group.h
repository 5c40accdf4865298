#pragma once

#include <weft/schedules/rules/scope.h>

#include <optional>

namespace weft::rules {

/// The stages that may share one root's loops.
///
///     for each block of the root, in parallel:
///       the feeders, over what the block needs     padding, packing, a row's maximum
///       the anchor, over the block                 the reduction that takes the time
///       the root, over the block                   always elementwise: bias, activation, interleaving, a copy
struct Group {
  View root;
  std::optional<View> anchor;
  std::vector<View> feeders;  ///< consumers first

  /// For each dimension of the anchor, that of the root which is its index, or -1.
  std::vector<int> root_dims;

  /// If `root_dims` pairs off all dimensions: the root, seen over the anchor's dimensions and without its read of it.
  std::optional<View> epilogue;

  Guess guess = Guess::large;  ///< of its views

  /// The stage that gets a register tile: the anchor, or else the root.
  const View& core() const { return anchor ? *anchor : root; }

  /// The root's dimension for one of the core's, or -1.
  int root_dim(size_t dim) const { return anchor ? root_dims[dim] : static_cast<int>(dim); }

  const View* feeder(int stage) const;
};

/// Makes `root` elementwise, and gives it and its anchor a loop for each digit of their indices. If it `merges`, the
/// dimensions that nothing tells apart become one.
Group form_group(Scope& scope, int root, bool merges = true);

/// The same group under another guess.
Group group_at(const Scope& scope, const Group& group, Guess guess);

/// The stages that may be computed inside the loops of `members`, consumers first.
std::vector<int> find_feeders(const Scope& scope, std::vector<int> members, bool around_contraction);

/// Gives a stage a loop for each digit of its indices.
void split_digits(const Scope& scope, int id);

/// Whether the stage is elementwise, and reads some tensor in more than one place.
bool is_stencil(const StageState& stage);

/// Whether the stage is a tensor with a border of constants, which costs no more than a test when inlined.
bool is_padding(const StageState& stage);

}  // namespace weft::rules
