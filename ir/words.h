#pragma once

#include <weft/ir/node.h>

#include <optional>
#include <vector>

// A *word* is an integer that holds two or four narrow ones, its *parts*, the first in the lowest bits. The parts are
// signed if the word is. A contraction of words has the loops and the memory traffic of one in float32.

namespace weft {

/// The word of these parts, which are bytes or 16-bit integers of one type.
Expr make_pack(std::vector<Expr> parts);

/// The sum of the products of two words' parts, as an int32 or uint32. It wraps, and never saturates.
Expr make_dot(DType type, Expr a, Expr b, int parts);

inline int parts_of(const Expr& dot) { return static_cast<int>(*dot->args[2].as_integer()); }

/// The type of a word's parts.
DType part_type(DType word, int parts);

/// Whether a term multiplies its first two arguments.
inline bool is_product(const Expr& term) { return is_op(term, Op::mul) || is_op(term, Op::dot); }

/// The parts of a word as one expression of `index`, if they differ only in that their indices count up.
std::optional<Expr> part_at(const Expr& pack, const Expr& index);

/// Whether they also count up along the last axis of the stages that they read, so that one load gets them all.
bool lies_in_a_row(const Expr& pack);

}  // namespace weft
