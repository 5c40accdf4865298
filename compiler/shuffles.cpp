#include <weft/compiler/shuffles.h>

#include <algorithm>

namespace weft {
namespace {

/// Shuffles are cheapest within blocks of this many bytes, on x86 and on Arm.
constexpr int block_bytes = 16;

Expr shuffle(std::vector<Expr> sources, std::vector<int> picks) {
  const DType type = sources[0]->type;
  const int lanes = static_cast<int>(picks.size());
  bool identity = sources.size() == 1 && lanes == sources[0]->lanes;
  for (int i = 0; identity && i < lanes; ++i) identity = picks[i] == i || picks[i] < 0;
  return identity ? sources[0] : make_node(Shuffle{std::move(picks)}, std::move(sources), type, lanes);
}

int index_of(std::span<const Expr> sources, const Expr& source) {
  if (!source.defined()) return -1;
  const auto found = std::ranges::find_if(sources, [&](const Expr& other) { return equal(other, source); });
  return found == sources.end() ? -1 : static_cast<int>(found - sources.begin());
}

/// The picks that come from `sources`, in their final places.
Expr from_sources(std::span<const Pick> picks, std::span<const Expr> sources) {
  const int lanes = static_cast<int>(picks.size()), width = sources[0]->lanes;
  std::vector<int> indices;
  if (sources.size() <= 2 || width == 1) {
    for (const Pick& pick : picks) {
      const int source = index_of(sources, pick.source);
      indices.push_back(source < 0 ? -1 : source * width + pick.lane);
    }
    return shuffle({sources.begin(), sources.end()}, std::move(indices));
  }
  const auto first = sources.first((sources.size() + 1) / 2), second = sources.subspan(first.size());
  for (int i = 0; i < lanes; ++i) {
    indices.push_back(index_of(first, picks[i].source) >= 0    ? i
                      : index_of(second, picks[i].source) >= 0 ? lanes + i
                                                               : -1);
  }
  return shuffle({from_sources(picks, first), from_sources(picks, second)}, std::move(indices));
}

/// Each block of the result holds, one column after the other, part `part` of the columns of that block of `rows`.
Expr transposed(std::span<const Expr> rows, int part, int block) {
  if (rows.size() == 1) return rows[0];
  const int run = static_cast<int>(rows.size()) / 2, lanes = rows[0]->lanes;
  std::vector<int> indices;
  for (int i = 0; i < lanes; ++i) {
    const int inside = i % block, from_second = inside / run % 2;
    indices.push_back(from_second * lanes + i - inside + part % 2 * block / 2 + inside / (2 * run) * run +
                      inside % run);
  }
  return shuffle({transposed(rows.first(run), part / 2, block), transposed(rows.subspan(run), part / 2, block)},
                 std::move(indices));
}

/// Replaces a block of picks that is one column of several vectors by a block of their transposition.
void transpose_block(std::span<Pick> picks, int block) {
  std::vector<Expr> rows;
  for (const Pick& pick : picks) {
    if (!pick.source.defined()) break;
    if (pick.lane != picks[0].lane || pick.source->lanes % block != 0) return;
    rows.push_back(pick.source);
  }
  const size_t used = rows.size();
  if (used < 2 || std::ranges::any_of(picks.subspan(used), [](const Pick& pick) { return pick.source.defined(); }))
    return;
  rows.resize(block, rows.back());
  const int column = picks[0].lane;
  const Expr columns = transposed(rows, column % block, block);
  for (size_t i = 0; i < used; ++i) picks[i] = {columns, column - column % block + static_cast<int>(i)};
}

}  // namespace

Expr assemble(std::span<const Pick> picks) {
  std::vector<Pick> all(picks.begin(), picks.end());
  const auto first = std::ranges::find_if(all, [](const Pick& pick) { return pick.source.defined(); });
  const auto block = static_cast<size_t>(block_bytes / byte_size(first->source->type));
  for (size_t at = 0; at < all.size(); at += block) {
    transpose_block(std::span(all).subspan(at, std::min(block, all.size() - at)), static_cast<int>(block));
  }
  std::vector<Expr> sources;
  for (const Pick& pick : all) {
    if (pick.source.defined() && index_of(sources, pick.source) < 0) sources.push_back(pick.source);
  }
  return from_sources(all, sources);
}

Expr make_lanes(DType type, std::vector<int64_t> values) {
  if (std::ranges::count(values, values[0]) == std::ssize(values)) return make_integer(type, values[0]);
  const int lanes = static_cast<int>(values.size());
  return make_node(Lanes{std::move(values)}, {}, type, lanes);
}

std::optional<std::vector<int64_t>> constant_lanes(const Expr& expr, int lanes) {
  if (const auto value = expr.as_integer()) return std::vector<int64_t>(lanes, *value);
  const auto* constants = as<Lanes>(expr);
  return constants != nullptr ? std::optional(constants->values) : std::nullopt;
}

}  // namespace weft
