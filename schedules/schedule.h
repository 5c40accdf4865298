#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/target.h>
#include <weft/schedules/gpu_places.h>

#include <array>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

namespace weft {

class Graph;

/// One stage of one schedule. Each step either keeps the result or throws a `ScheduleError` and leaves the schedule as
/// it was. It does not keep the schedule alive: once that is gone, using the stage is a `ScheduleError` too.
class Stage {
 public:
  Stage(Graph& graph, int id);

  std::string name() const;
  int id() const { return id_; }  ///< see `Schedule::stage`

  std::vector<Axis> axes() const;  ///< of its tensor
  std::vector<Axis> reduce_axes() const;
  std::vector<Axis> loops() const;  ///< as they now stand, outermost first

  template <size_t N>
  std::array<Axis, N> axes() const {
    const std::vector<Axis> all = counted_axes(N);
    std::array<Axis, N> result;
    for (size_t i = 0; i < N; ++i) result[i] = all[i];
    return result;
  }

  /// Returns {outer, inner}. Any positive factor works.
  ///
  ///     for i < 10: f(i)    =>    for i.outer < 3: for i.inner < 4:
  ///                                 if (4·i.outer + i.inner < 10) f(4·i.outer + i.inner)
  std::array<Axis, 2> split(const Axis& loop, int64_t factor);

  /// Splits both loops, and returns them in their new order: {x.outer, y.outer, x.inner, y.inner}.
  std::array<Axis, 4> tile(const Axis& x, const Axis& y, int64_t x_factor, int64_t y_factor);

  /// Joins a loop and the one directly inside it.
  ///
  ///     for i < 3: for j < 7: f(i, j)    =>    for i.j < 21: f(i.j / 7, i.j % 7)
  Axis fuse(const Axis& outer, const Axis& inner);

  /// Puts these loops in this order, outermost first, in the places that they now hold.
  Stage reorder(const std::vector<Axis>& loops);

  /// Runs all iterations of a loop as lanes of vectors, inside every other loop of the stage. One loop a stage.
  ///
  ///     for i < 8: y[i] = x[i]    =>    y[0:8] = x[0:8]
  Stage vectorize(const Axis& loop);

  ///     for i < 2: f(i)    =>    f(0); f(1)
  Stage unroll(const Axis& loop);

  /// Shares the iterations among threads. Inside another parallel loop, it runs on that loop's thread.
  Stage parallel(const Axis& loop);

  /// For a GPU: gives each iteration to a block, or to a thread of a block. Loops over blocks are the outermost of a
  /// root stage. A stage's loops over threads are adjacent, and the last may run over up to 32 terms of a reduction.
  ///
  ///     for i.outer < 8: for i.inner < 256: f(i)    =>    8 blocks of 256 threads, each of which runs f once
  Stage bind(const Axis& loop, GpuUnit unit);

  /// Computes, in each iteration of `loop`, the part of this stage that the iteration reads. All its readers must lie
  /// inside that loop, so place consumers before their producers.
  ///
  ///     for i: b[i] = ...              for i.outer:
  ///     for i.outer:             =>      for i < 4: b[i] = ...
  ///       for i.inner < 4: use b         for i.inner < 4: use b
  Stage compute_at(const Stage& consumer, const Axis& loop);

  /// Keeps a stage that `compute_at` has placed for a whole iteration of `loop`, which lies further out. Where the part
  /// that is read slides along one axis, only its new rows are computed, and only the live ones are stored. The loops
  /// between the two places cannot be parallel.
  ///
  ///     for i.inner < 8:                    for i.inner in -2..8:
  ///       for r < 3: b[r] = ...       =>      b[(i + 2) % 3] = ...
  ///       use b[0], b[1], b[2]                if (i.inner >= 0) use b[i % 3], b[(i + 1) % 3], b[(i + 2) % 3]
  Stage store_at(const Stage& consumer, const Axis& loop);

  /// As `store_at`, outside all loops.
  Stage store_root();

  /// On a GPU, a stage that is computed outside the loops over threads is shared by its block, and one inside them is
  /// in registers. If it is too large for that, it goes to slower memory, unless this step has named the memory.
  Stage store_in(GpuMemory memory);

  /// Computes the whole stage before its readers, as is the default.
  Stage compute_root();

  /// Replaces every read of the stage by its formula. The stage takes no further steps.
  void compute_inline();

  /// Shares the loops of an independent stage, from the outermost down to its `loop`. This stage is then computed
  /// wherever that one is.
  ///
  ///     for i: a[i] = ...;  for i: b[i] = ...    =>    for i: { a[i] = ...; b[i] = ... }
  Stage compute_with(const Stage& sibling, const Axis& loop);

  /// Returns a new stage that copies this one, and makes `readers` (by default, all) read the copy.
  Stage cache_read(const std::vector<Stage>& readers = {});

  /// Moves the formula to a new stage, which it returns, and makes this one a copy of it. On a reduction, it comes
  /// before loop steps.
  Stage cache_write();

  /// Returns a new stage that holds what this one reads from `producer`, laid out over the axes of this stage that
  /// the read depends on.
  ///
  ///     y[i] = Σr x[2·i + r]    =>    x.reindexed[i, r] = x[2·i + r];  y[i] = Σr x.reindexed[i, r]
  Stage reindex(const Stage& producer);

  /// Returns a new stage of partial results, with a reduction loop as its last axis and the other reduction loops as
  /// its `reduce_axes`. This stage then reduces over that loop alone.
  ///
  ///     y = Σa Σb x[a, b]    =>    y.partial[b] = Σa x[a, b];  y = Σb y.partial[b]
  Stage rfactor(const Axis& loop);

  /// Stores an internal stage under new axes, gives it loops over them and returns them. `map` takes the old indices
  /// and returns the new ones, each made of digits such as `i / 8` and `i % 8`, or several joined, as in `i * 7 + j`.
  /// An axis that a digit doesn't divide is rounded up, and the new elements hold `fill` (in a reduction, its
  /// identity). It comes before loop steps.
  ///
  ///     w[k < 20, c]    =>    w[k / 8 < 3, c, k % 8]
  template <class F>
  std::vector<Axis> transform_layout(const F& map, double fill = 0) {
    constexpr int count = detail::index_count<F>();
    const std::vector<Axis> old = count < 0 ? axes() : counted_axes(count);
    return lay_out(detail::call_with(map, std::vector<Expr>(old.begin(), old.end())), fill);
  }

  /// In each iteration of `loop`, asks the cache for what the iteration `distance` later reads from `producer`.
  Stage prefetch(const Stage& producer, const Axis& loop, int64_t distance = 1);

  /// Computes the stage by one of `alternative_names`. It comes before other steps on the stages concerned.
  Stage use_alternative(const std::string& name);

  /// Spells a formula another way. Returns the stage that the rule adds, or else this one. It comes before loop
  /// steps. Some rules are inexact on floats: docs/language.md says how.
  ///
  ///     "hoist_factors"    y = Σr a[r]·c                  =>    y.unscaled = Σr a[r];  y = y.unscaled·c
  ///     "skip_masked"      y[i] = Σr (r <= i ? a[r] : 0)  =>    y[i] = Σr a[r] where r <= i
  ///     "pad_operand"      y = Σr (r > 0 ? a[r - 1] : 0)  =>    a.pad[i] = i > 0 ? a[i - 1] : 0;  y = Σr a.pad[r]
  ///     "write_out"        y = Σr<2 a[r]                  =>    y = 0 + a[0] + a[1]
  ///     "group_rows"       y = a + 2·b + 2·c + 4·d        =>    y = (a + 2·b) + 2·(c + 2·d)
  ///     "fuse_products"    y = a·b + c·d + e·f            =>    y = fma(e, f, fma(c, d, a·b))
  ///     "split_terms"      y = Σr<8 a[r]·s[r / 4]         =>    y = Σg<2 Σr<4 a[4g + r]·s[g]
  ///     "pack_nibbles"     y = Σr x[r]·(4 bits of w)      =>    y = Σr x[r]·(bits of w.nibbles[r / 8])
  ///     "dot_pairs"        y = Σr<8 a[r]·b[r]             =>    y.dots = Σr<4 dot(a.words[r], b.words[r]);  y = y.dots
  ///     "dot_u8s8", "dot_s8s8"                                  the same with four bytes to a word
  Stage rewrite(const std::string& rule);

 private:
  Graph& graph() const;
  int id_of(const Stage& other) const;
  std::vector<Axis> counted_axes(size_t count) const;
  std::vector<Axis> lay_out(const std::vector<Expr>& indices, double fill);

  std::weak_ptr<Graph> graph_;
  int id_;
};

/// How to compute some tensors: a copyable value, made by a list of steps that can be printed, saved and replayed.
class Schedule {
 public:
  /// Every stage whole, in plain loops, on one thread.
  explicit Schedule(const std::vector<Tensor>& outputs);
  explicit Schedule(std::initializer_list<Tensor> outputs) : Schedule(std::vector<Tensor>(outputs)) {}
  Schedule(const Schedule& other);
  Schedule(Schedule&& other) noexcept;
  Schedule& operator=(Schedule other) noexcept;
  ~Schedule();

  Stage operator[](const Tensor& tensor);

  /// Stages are numbered from 0: first those of the definition, producers first, then those that steps add.
  Stage stage(int id);

  /// The stages that the outputs need, producers first, inputs included.
  std::vector<Stage> stages();

  const std::vector<Tensor>& outputs() const;

  /// What `auto_schedule`, `tune` or `best_schedule` made it for, to pass on to `compile`, `lower` or `export_kernel`.
  /// For a schedule that began otherwise, `from_json` included, it is the host.
  Target target() const;

  /// The steps as one line of versioned JSON.
  std::string to_json() const;

  /// Replays saved steps on `outputs`, checking each one again.
  static Schedule from_json(const std::vector<Tensor>& outputs, const std::string& json);

  /// The steps as C++ statements on a `Schedule` named `schedule`.
  std::string to_cpp() const;

  /// The stage graph, which is not part of the public interface.
  Graph& graph();
  const Graph& graph() const;

 private:
  std::shared_ptr<Graph> graph_;  // never shared with another schedule; stages watch it
};

/// Prints `to_cpp()`.
std::ostream& operator<<(std::ostream& out, const Schedule& schedule);

}  // namespace weft
