#include <weft/runtime/limits.h>
#include <weft/runtime/strides.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace weft {
namespace {

constexpr int64_t most_search_steps = 1 << 20;

/// A sum of terms, each a fixed multiple of an integer that may be chosen from a range.
class BoundedSum {
 public:
  /// Adds factor·x, for low <= x <= high.
  void add(int64_t factor, int64_t low, int64_t high) {
    least_ += std::min(factor * low, factor * high);
    if (factor != 0 && low < high) terms_[count_++] = {std::abs(factor), high - low};
  }

  /// Whether some choice makes it `value`. Each choice that is tried takes one of `steps`.
  std::optional<bool> can_equal(int64_t value, int64_t& steps) {
    merge_terms();
    const bool found = search(count_, value - least_, steps);
    return found || steps > 0 ? std::optional(found) : std::nullopt;
  }

 private:
  /// factor·x, for 0 <= x <= most
  struct Term {
    int64_t factor;
    int64_t most;
    int64_t reach;    ///< the greatest sum of this term and those before it
    int64_t divisor;  ///< of all such sums
  };

  /// Sorts the terms, and joins each to a smaller one that fills the gaps between its values.
  void merge_terms() {
    const std::span<Term> all = std::span(terms_).first(std::exchange(count_, 0));
    std::ranges::sort(all, {}, &Term::factor);
    for (const Term term : all) {
      const std::span<Term> kept = all.first(count_);
      const auto filler = std::ranges::find_if(kept, [&](const Term& other) {
        return term.factor % other.factor == 0 && term.factor / other.factor <= other.most + 1;
      });
      if (filler != kept.end()) filler->most += term.factor / filler->factor * term.most;
      if (filler == kept.end()) all[count_++] = term;
    }
    int64_t reach = 0, divisor = 0;
    for (Term& term : all.first(count_)) {
      term.reach = reach += term.factor * term.most;
      term.divisor = divisor = std::gcd(divisor, term.factor);
    }
  }

  bool search(size_t count, int64_t value, int64_t& steps) const {
    if (count == 0) return value == 0;
    const Term& term = terms_[count - 1];
    if (value < 0 || value > term.reach || value % term.divisor != 0) return false;
    const int64_t of_others = term.reach - term.factor * term.most;
    for (int64_t x = std::min(term.most, value / term.factor); x >= 0 && value - x * term.factor <= of_others; --x) {
      if (--steps <= 0) return false;
      if (search(count - 1, value - x * term.factor, steps)) return true;
    }
    return false;
  }

  std::array<Term, 2 * limits::rank + 1> terms_;
  size_t count_ = 0;
  int64_t least_ = 0;
};

/// An axis with one element may have any stride, which counts as 0.
int64_t stride_bytes(const Buffer& buffer, int axis) {
  return buffer.shape()[axis] > 1 ? buffer.strides()[axis] * byte_size(buffer.type()) : 0;
}

uintptr_t start_of(const Buffer& buffer) { return reinterpret_cast<uintptr_t>(buffer.address()); }

}  // namespace

int pitched_axes(const Buffer& buffer) {
  int64_t dense = 1;
  for (int axis = buffer.rank() - 1; axis >= 0 && buffer.size() > 0; --axis) {
    if (buffer.shape()[axis] != 1 && buffer.strides()[axis] != dense) return axis + 1;
    dense *= buffer.shape()[axis];
  }
  return 0;
}

AddressRange AddressRange::of(const Buffer& buffer) {
  if (buffer.size() == 0) return {};
  AddressRange range{start_of(buffer), start_of(buffer) + byte_size(buffer.type())};
  for (int axis = 0; axis < buffer.rank(); ++axis) {
    const int64_t reach = stride_bytes(buffer, axis) * (buffer.shape()[axis] - 1);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

bool same_elements(const Buffer& a, const Buffer& b) {
  if (a.address() != b.address() || a.shape() != b.shape() || byte_size(a.type()) != byte_size(b.type())) return false;
  for (int axis = 0; axis < a.rank() && a.size() > 0; ++axis) {
    if (stride_bytes(a, axis) != stride_bytes(b, axis)) return false;
  }
  return true;
}

std::optional<bool> share_bytes(const Buffer& a, const Buffer& b) {
  if (!AddressRange::of(a).meets(AddressRange::of(b))) return false;
  BoundedSum difference;
  difference.add(1, 1 - byte_size(b.type()), byte_size(a.type()) - 1);
  for (int axis = 0; axis < a.rank(); ++axis) difference.add(stride_bytes(a, axis), 0, a.shape()[axis] - 1);
  for (int axis = 0; axis < b.rank(); ++axis) difference.add(-stride_bytes(b, axis), 0, b.shape()[axis] - 1);
  int64_t steps = most_search_steps;
  return difference.can_equal(static_cast<int64_t>(start_of(b) - start_of(a)), steps);
}

std::optional<bool> repeats_elements(const Buffer& buffer) {
  if (pitched_axes(buffer) == 0) return false;
  int64_t steps = most_search_steps;
  // Two such indices first differ along some axis.
  for (int first = 0; first < buffer.rank(); ++first) {
    if (buffer.shape()[first] == 1) continue;
    BoundedSum difference;
    for (int axis = first; axis < buffer.rank(); ++axis) {
      const int64_t last = buffer.shape()[axis] - 1;
      difference.add(stride_bytes(buffer, axis), axis == first ? 1 : -last, last);
    }
    if (const auto repeats = difference.can_equal(0, steps); repeats != false) return repeats;
  }
  return false;
}

}  // namespace weft
