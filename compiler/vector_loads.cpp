#include <weft/compiler/shuffles.h>
#include <weft/compiler/vector_loads.h>

#include <algorithm>
#include <map>

namespace weft {
namespace {

Expr both(const Expr& a, const Expr& b) {
  if (is_true(a) || is_false(b)) return b;
  if (is_true(b) || is_false(a) || equal(a, b)) return a;
  const int lanes = std::max(a->lanes, b->lanes);
  auto left = constant_lanes(a, lanes);
  const auto right = constant_lanes(b, lanes);
  if (!left || !right) return make_op(Op::bit_and, boolean, {a, b});
  for (int i = 0; i < lanes; ++i) (*left)[i] &= (*right)[i];
  return make_lanes(boolean, *left);
}

Expr at(const Linear& base, int64_t offset) { return Linear(base).add(offset).expr(); }

/// Loads whole vectors that cover the wanted offsets.
class ChunkLoader {
 public:
  ChunkLoader(const StoragePtr& storage, const Linear& base, const Mask& mask, const Facts& facts, int lanes,
              const std::map<int64_t, int>& wanted)
      : storage_(&storage), base_(&base), mask_(&mask), facts_(&facts), lanes_(lanes), wanted_(&wanted) {}

  /// The chunk that holds `offset`, and where it starts.
  std::pair<Expr, int64_t> load(int64_t offset) const {
    const int64_t first = wanted_->begin()->first, last = wanted_->rbegin()->first;
    const auto chunk = [&](int64_t start, const Expr& mask) {
      return std::pair(make_load(*storage_, at(*base_, start), mask, lanes_), start);
    };
    if (is_inside(**storage_, *base_, {offset, offset + lanes_ - 1}, *facts_)) return chunk(offset, true);

    if (!constant_lanes(mask_->lanes, lanes_)) {
      const Expr none = make_node(Lanes{std::vector<int64_t>(lanes_, 0)}, {}, boolean, lanes_);
      std::vector<int> picks;
      for (int i = 0; i < lanes_; ++i)
        picks.push_back(wanted_->contains(offset + i) ? wanted_->at(offset + i) : lanes_);
      return chunk(offset, both(mask_->uniform, make_node(Shuffle{picks}, {mask_->lanes, none}, boolean, lanes_)));
    }
    // All that lies between two elements of the storage is in it too.
    if (last - first + 1 >= lanes_) return chunk(std::min(offset, last + 1 - lanes_), mask_->uniform);
    std::vector<int64_t> between;
    for (int i = 0; i < lanes_; ++i) between.push_back(offset + i <= last ? 1 : 0);
    return chunk(offset, both(mask_->uniform, make_lanes(boolean, between)));
  }

 private:
  const StoragePtr* storage_;
  const Linear* base_;
  const Mask* mask_;
  const Facts* facts_;
  int lanes_;
  const std::map<int64_t, int>* wanted_;
};

}  // namespace

Mask Mask::operator&(const Expr& condition) const {
  return condition->lanes == 1 ? Mask{both(uniform, condition), lanes} : Mask{uniform, both(lanes, condition)};
}

Expr Mask::expr() const { return both(uniform, lanes); }

bool is_inside(const Storage& storage, const Linear& base, const Interval& offsets, const Facts& facts) {
  const Interval low = facts.bounds(base) + offsets;
  if (storage.is_contended || !low.is_moderate() || low.low < 0) return false;
  if (const auto size = storage.size.as_integer()) return low.high < *size;
  const Interval excess = facts.bounds(Linear(base).add(Linear::of(storage.size), -1)) + offsets;
  return excess.is_moderate() && excess.high < 0;
}

Expr lane_positions(const Linear& base, const std::vector<int64_t>& offsets) {
  return make_op(Op::add, i64, {base.expr(), make_node(Lanes{offsets}, {}, i64, static_cast<int>(offsets.size()))});
}

Expr load_lanes(const StoragePtr& storage, const Linear& base, const std::vector<int64_t>& offsets, Mask mask,
                const Facts& facts) {
  const int lanes = static_cast<int>(offsets.size());
  const auto [least, greatest] = std::ranges::minmax(offsets);
  if (!mask.is_all() && is_inside(*storage, base, {least, greatest}, facts)) mask = {};
  const auto active = constant_lanes(mask.lanes, lanes);
  if (least == greatest) return make_load(storage, at(base, least), active ? mask.uniform : mask.expr());
  bool dense = true;
  for (int i = 0; i < lanes; ++i) dense = dense && offsets[i] == offsets[0] + i;
  if (dense) return make_load(storage, at(base, least), mask.expr(), lanes);

  std::map<int64_t, int> wanted;  // a lane that wants each offset
  for (int i = 0; i < lanes; ++i) {
    if (!active || (*active)[i] != 0) wanted[offsets[i]] = i;
  }
  int chunks = 0;
  for (auto next = wanted.begin(); next != wanted.end(); next = wanted.lower_bound(next->first + lanes)) ++chunks;
  const bool sparse = 2 * chunks > std::ssize(wanted);
  if (!active && (sparse || std::ssize(wanted) < lanes))
    return make_load(storage, lane_positions(base, offsets), mask.expr(), lanes);

  std::map<int64_t, Pick> found;
  const ChunkLoader loader(storage, base, mask, facts, lanes, wanted);
  for (const auto& [offset, lane] : wanted) {
    if (found.contains(offset)) continue;
    const auto [chunk, start] =
        sparse ? std::pair(make_load(storage, at(base, offset), mask.uniform), offset) : loader.load(offset);
    for (int i = 0; i < chunk->lanes; ++i) found.try_emplace(start + i, Pick{chunk, i});
  }
  std::vector<Pick> picks;
  for (int i = 0; i < lanes; ++i) picks.push_back(!active || (*active)[i] != 0 ? found.at(offsets[i]) : Pick{});
  return assemble(picks);
}

}  // namespace weft
