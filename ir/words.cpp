#include <weft/ir/linear.h>
#include <weft/ir/traverse.h>
#include <weft/ir/words.h>

#include <algorithm>

namespace weft {
namespace {

/// Parts that share subexpressions are compared as trees.
constexpr int most_nodes = 2000;

DType integer_type(int bytes, bool is_signed) {
  if (bytes == 1) return is_signed ? i8 : u8;
  if (bytes == 2) return is_signed ? i16 : u16;
  return is_signed ? i32 : u32;
}

std::optional<Expr> generalize(const std::vector<Expr>& parts, const Expr& index) {
  const Expr& first = parts[0];
  if (std::ranges::all_of(parts, [&](const Expr& part) { return equal(part, first); })) return first;
  if (first->type == i64) {
    for (int64_t i = 1; i < std::ssize(parts); ++i) {
      const Linear distance = Linear::of(parts[i]).add(Linear::of(first), -1);
      if (!distance.terms.empty() || distance.constant != i) return {};
    }
    return Linear::of(first).add(Linear::of(index)).expr();
  }
  const auto is_alike = [&](const Expr& part) {
    return part->args.size() == first->args.size() && equal(with_args(part, first->args), first);
  };
  if (!std::ranges::all_of(parts, is_alike)) return {};
  std::vector<Expr> args;
  for (size_t arg = 0; arg < first->args.size(); ++arg) {
    std::vector<Expr> column;
    for (const Expr& part : parts) column.push_back(part->args[arg]);
    const auto general = generalize(column, index);
    if (!general) return {};
    args.push_back(*general);
  }
  return with_args(first, std::move(args));
}

}  // namespace

Expr make_pack(std::vector<Expr> parts) {
  const DType part = parts[0]->type;
  const DType word = integer_type(byte_size(part) * static_cast<int>(parts.size()), is_signed_integer(part));
  return make_op(Op::pack, word, std::move(parts));
}

Expr make_dot(DType type, Expr a, Expr b, int parts) {
  return make_op(Op::dot, type, {std::move(a), std::move(b), make_integer(i32, parts)});
}

DType part_type(DType word, int parts) { return integer_type(byte_size(word) / parts, is_signed_integer(word)); }

std::optional<Expr> part_at(const Expr& pack, const Expr& index) {
  return pack->tree_size > most_nodes ? std::nullopt : generalize(pack->args, index);
}

bool lies_in_a_row(const Expr& pack) {
  const Axis index = make_axis("part", Variable::Role::spatial, make_integer(i64, std::ssize(pack->args)));
  const auto part = part_at(pack, index);
  const auto moves = [&](const Expr& expr) { return depends_on(expr, index); };
  return part && std::ranges::all_of(collect<Access>(*part), [&](const Expr& read) {
           return read->args.empty() || std::none_of(read->args.begin(), read->args.end() - 1, moves);
         });
}

}  // namespace weft
