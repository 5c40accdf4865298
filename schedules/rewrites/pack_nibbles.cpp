// However a formula takes 4-bit weights out of their bytes, they are stored again at `bind`, eight terms to a word. A
// vector of words then gives eight vectors of weights by shifts alone, and any offset is in the stored values.

#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/schedules/bind_stages.h>
#include <weft/schedules/rewrites/rewrites.h>

#include <algorithm>
#include <cmath>

namespace weft::rewrites {
namespace {

constexpr int bits = 4, per_word = 8;
constexpr Interval signed_nibble = {-8, 7}, unsigned_nibble = {0, 15};

/// The int32 that a float holds, if it is a converted integer, or that less a small whole number.
Expr integer_in(const Expr& value) {
  if (!is_float(value->type)) return {};
  const auto* offset = is_op(value, Op::sub) ? as<Real>(value->args[1]) : nullptr;
  if (offset != nullptr && (offset->value != std::trunc(offset->value) || std::abs(offset->value) > 15)) return {};
  const Expr& converted = offset != nullptr ? value->args[0] : value;
  if (!is_op(converted, Op::cast) || !is_integer(converted->args[0]->type)) return {};
  if (!Interval{-15, 15}.contains(converted->args[0]->range)) return {};
  const Expr integer = cast(i32, converted->args[0]);
  return offset != nullptr ? integer - static_cast<int>(offset->value) : integer;
}

struct Nibbles {
  Expr value;  ///< the part of the term that they replace
  Expr integer;
  std::vector<Axis> axes;
  size_t along;  ///< the axis that a word runs along
};

std::optional<Nibbles> nibbles_in(const Graph& graph, const Formula& sum, const Expr& value) {
  const Expr integer = integer_in(value);
  if (!integer.defined() || !(signed_nibble.contains(integer->range) || unsigned_nibble.contains(integer->range)))
    return {};
  const BindStages bound;
  double source_bytes = 0, elements = 1;
  for (const Expr& read : collect<Access>(integer)) {
    const int id = as<Access>(read)->stage;
    if (!bound.contains(graph, id)) return {};
    source_bytes += static_cast<double>(element_count(graph[id].shape)->range.high) * byte_size(read->type);
  }
  Nibbles found{value, integer, {}, 0};
  bool has_term = false;
  for (const auto* axes : {&sum.axes, &sum.reduce_axes}) {
    for (const Axis& axis : *axes) {
      if (!depends_on(integer, axis)) continue;
      const std::optional<int64_t> extent = axis.extent().as_integer();
      if (!extent) return {};
      if (axes == &sum.reduce_axes && *extent % per_word == 0)
        std::tie(has_term, found.along) = std::pair(true, found.axes.size());
      found.axes.push_back(axis);
      elements *= static_cast<double>(*extent);
    }
  }
  // Zero points that many terms share would only grow.
  if (!has_term || elements * bits / 8 > source_bytes || !sizes_in(integer).empty() ||
      !is_safe_anywhere(graph, integer))
    return {};
  return found;
}

Formula words_of(const Nibbles& nibbles) {
  Formula words;
  ExprMap<Expr> own;
  for (const Axis& axis : nibbles.axes) {
    const int64_t extent = *axis.extent().as_integer() / (words.axes.size() == nibbles.along ? per_word : 1);
    own[axis] = words.axes.emplace_back(make_axis(axis.name(), Variable::Role::spatial, make_integer(i64, extent)));
  }
  Expr word = make_zero(i32);
  for (int part = 0; part < per_word; ++part) {
    own[nibbles.axes[nibbles.along]] = words.axes[nibbles.along] * per_word + part;
    word = word | (substitute(nibbles.integer, own) & 15) << bits * part;
  }
  words.values = {simplify(word)};
  return words;
}

}  // namespace

std::optional<Rewritten> pack_nibbles(const Graph& graph, int id) {
  Formula formula = graph[id].formula;
  if (formula.values.size() > 1 || formula.is_scatter) return {};
  std::optional<Nibbles> nibbles;
  // An operation comes after its arguments, so the last one found has the offset in it.
  for (const Expr& value : collect<Operation>(formula.values[0])) {
    if (auto found = nibbles_in(graph, formula, value)) nibbles = std::move(found);
  }
  if (!nibbles) return {};

  const Axis& term = nibbles->axes[nibbles->along];
  std::vector<Expr> indices(nibbles->axes.begin(), nibbles->axes.end());
  indices[nibbles->along] = term / per_word;
  const Expr word = read_added(graph, i32, std::move(indices)), place = cast(i32, term % per_word * bits);
  const bool is_signed = signed_nibble.contains(nibbles->integer->range);
  const Expr weight = cast(nibbles->value->type, is_signed ? (word << (28 - place)) >> 28 : (word >> place) & 15);
  Rewriter replace([&](const Expr& node) { return equal(node, nibbles->value) ? weight : node; });
  formula.values[0] = replace(formula.values[0]);
  const std::string& source = graph[as<Access>(collect<Access>(nibbles->integer).at(0))->stage].name;
  return Rewritten{std::move(formula), {{source + ".nibbles", words_of(*nibbles)}}};
}

}  // namespace weft::rewrites
