#pragma once

#include <weft/schedules/graph.h>
#include <weft/schedules/rules/estimates.h>

#include <cmath>
#include <cstdint>
#include <vector>

/// The automatic rules. They see a stage as loops that walk through memory, and know no operator.
namespace weft::rules {

/// A number for each of a stage's dimensions.
using Extents = std::vector<int64_t>;

/// What neighbouring elements of a stencil have in common, and compute once if they are in one tile.
struct Overlap {
  double operations = 0;  ///< as a share of one element's
  double loads = 0;       ///< likewise
  double carried = 0;     ///< the values that pass from one to the next, each in a register
};

/// One of a stage's loops, before tiling.
struct Dim {
  Axis loop;
  int64_t extent;  ///< an estimate, if it is symbolic
  bool symbolic;
  bool reduction;
  bool tested = false;      ///< a condition depends on it
  bool structural = false;  ///< the formula has a case for each of its values, so it must be unrolled
  bool is_phase = false;    ///< a test for divisibility gives each of its values other terms
  bool guessed = false;     ///< symbolic, with no hint of its size
  bool bounded = false;     ///< a condition ends a long loop over terms by it, so that few terms are tested
  bool skips = false;       ///< `where` leaves out terms by it and by other short dimensions alone
  bool cut = false;         ///< the extent is that of a strip's part of the loop
  Overlap overlap = {};     ///< of an elementwise formula, from one step to the next
};

inline constexpr double line_bytes = 64;

/// The memory that a box of iterations touches.
struct Touched {
  double bytes = 0;
  double runs = 0;       ///< of neighbouring bytes
  double alignment = 0;  ///< the greatest power of two, up to a page, that divides the distances between runs
};

/// Counts the places that loops reach, given in the order of rising strides.
struct Spread {
  double count = 1, span = 1, unit = 1;

  void add(double stride, double steps) {
    if (steps == 0) return;
    // A step shorter than what is covered already overlaps it, as windows do, and adds only its share.
    count *= 1 + (stride >= span ? steps : steps * stride / (unit * std::ceil(span / unit)));
    if (stride >= span) unit = stride;
    span += stride * steps;
  }
};

/// How reads that differ only by constants, or the write, move through a tensor.
struct AccessPattern {
  int stage;
  int element_bytes;
  Extents strides;              ///< in elements, without sign; an average where irregular
  std::vector<bool> irregular;  ///< the position is not linear in this dimension
  std::vector<size_t> order;    ///< the dimensions that it moves along, by rising stride
  int copies = 1;

  bool moves(size_t dim) const { return strides[dim] != 0; }
  void sort_dims();

  /// About how many elements a box of iterations touches.
  double footprint(const Extents& box) const;

  /// The same in bytes. A gap shorter than a cache line counts as touched.
  Touched touched(const Extents& box) const;
};

/// How the reads of one tensor move along each of its axes: what region inference will find, as a function of the box.
struct Reach {
  struct Along {
    std::vector<double> slopes;  ///< for each dimension
    double spread = 0;           ///< what the reads span within one iteration
    int64_t extent;
    int same_dim = -1;  ///< the dimension that is this index in every read
  };

  int stage;
  std::vector<Along> axes;

  /// Widens `region` to what a box of iterations reads.
  void cover(const Extents& box, Extents& region) const;
};

/// The arithmetic that makes one factor of a product, such as widening a weight. All results that use it share it.
struct FactorWork {
  double operations;
  std::vector<size_t> dims = {};  ///< that the factor depends on
};

struct View {
  int stage;
  std::vector<Dim> dims;
  std::vector<AccessPattern> reads;
  std::vector<Reach> reaches;
  AccessPattern write;
  double operations;  ///< vector operations for one term or element, the combining included
  bool is_reduction;
  int element_bytes;      ///< of the arithmetic
  int accumulator_bytes;  ///< of all components

  double elements = 1;
  double terms = 1;  ///< of one element
  double kept = 1;   ///< the share of them that those conditions keep
  double chain = 0;  ///< the operations of transcendental functions that each wait for the one before
  std::vector<FactorWork> factor_work = {};  ///< which is part of `operations`

  Extents extents() const;

  /// Of a term whose factors are at hand.
  double own_operations() const;

  /// Whether every access treats the two as one longer dimension, and no condition tells them apart. With size
  /// variables, it may be so under this view's guess alone.
  bool can_merge(size_t outer, size_t inner) const;
};

/// `region` has the extents of the axes that a strip cuts, and 0 for the others. It may be empty.
View view_of(const Graph& graph, int id, Guess guess = Guess::large, const Extents& region = {});

/// Whether the view can merge a dimension with the next one, whatever the sizes.
bool can_merge(const Graph& graph, const View& view, size_t outer);

/// The longest of the reduction dimensions, or -1.
int longest_term(const View& view);

/// After how many steps along `axis` a reduction's test for divisibility picks the same terms again: 4 for
/// (i - k) % 4 == 0. It is 1 if there is no such test.
int64_t phase_count(const Formula& formula, const Axis& axis);

/// The divisors by which a formula cuts an axis into digits, greatest first: {49, 7} for i / 49, i / 7 % 7 and i % 7.
/// Its `phase_count` is one of them.
std::vector<int64_t> digit_divisors(const Formula& formula, const Axis& axis);

inline double real(int64_t value) { return static_cast<double>(value); }

inline double volume(const Extents& extents) {
  double product = 1;
  for (const int64_t extent : extents) product *= static_cast<double>(extent);
  return product;
}

}  // namespace weft::rules
