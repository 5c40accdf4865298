#pragma once

#include <weft/ir/definition.h>
#include <weft/ir/stmt.h>
#include <weft/runtime/target.h>
#include <weft/schedules/gpu_places.h>
#include <weft/schedules/loops.h>
#include <weft/schedules/step.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

namespace weft {

/// The inside of one loop of one stage.
struct Site {
  static constexpr int root = -1;  ///< as a stage: outside all loops

  int stage;
  Axis loop;
};

struct PrefetchRequest {
  int producer;
  Axis loop;
  int64_t distance;
};

/// A tensor of a schedule: its formula as steps have rewritten it, its loops and its place.
struct StageState {
  enum class Status : uint8_t { live, inlined, unused };

  std::string name;
  Definition::Kind kind = Definition::Kind::computed;
  Tensor origin;  ///< the tensor that it was made from, unless a step made it
  Shape shape;
  std::vector<DType> types;
  Status status = Status::live;
  bool is_output = false;
  bool is_laid_out = false;  ///< its axes are no longer those of `origin`

  Formula formula;  ///< simplified, with `Access` nodes for reads
  std::vector<int> producers;
  std::vector<int> consumers;

  LoopNest nest;
  std::optional<Site> at;      ///< where `compute_at` put it
  std::optional<Site> stored;  ///< where `store_at` or `store_root` put it
  std::optional<Site> with;    ///< whose loops it shares
  std::vector<int> guests;     ///< who shares its loops
  std::vector<PrefetchRequest> prefetches;
  std::optional<GpuMemory> memory;  ///< that `store_in` has named

  int past = -1;  ///< of a scan that it is, is a step of, or is the past of
  int scan = -1;  ///< of a past: the stage whose elements it stands for

  bool is_computed() const { return kind == Definition::Kind::computed; }
  bool is_step() const { return past >= 0 && is_computed() && !formula.scan; }
};

/// The stages of a schedule. Copies share the stages that neither has changed.
class Graph : public std::enable_shared_from_this<Graph> {
 public:
  struct Output {
    int stage;
    int component;
  };

  explicit Graph(const std::vector<Tensor>& outputs);

  int size() const { return static_cast<int>(stages_.size()); }

  /// The reference is good until the stage is next edited.
  const StageState& operator[](int id) const { return *stages_[id]; }

  /// The stage made from a tensor, or -1.
  int find(const Tensor& tensor) const;

  /// The live stages, producers first.
  std::vector<int> order() const;

  const std::vector<Tensor>& output_tensors() const { return output_tensors_; }
  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<Step>& steps() const { return steps_; }

  /// Whether the definition moves a window along an axis of this size, and so cannot mean it as a batch.
  bool has_windows_along(const Expr& size) const { return windowed_sizes_.contains(size); }

  /// The summed error bounds of the inexact alternatives in use.
  double error_bound() const { return bounds_.sum; }

  /// The greatest of those that belong to weft's own algorithms.
  double algorithm_bound() const { return bounds_.of_algorithms; }

  /// What the steps were chosen for, if that is known. They are right for any target.
  const std::optional<Target>& target() const { return target_; }
  void set_target(Target target) { target_ = std::move(target); }

  // For primitives, between `begin` and `commit` or `roll_back`.

  StageState& edit(int id);

  /// Adds a stage with plain loops. A step goes into its scan's innermost loop over time.
  int add(std::string name, Formula formula);

  /// Adds the stages that `tensor` reads and that are not here yet, and returns its formula in their terms.
  Formula import_formula(const Tensor& tensor);

  /// Simplifies and stores the formula. Stages that nothing reads any more become unused.
  void set_formula(int id, Formula formula);

  /// Marks the stages from `first` on that nothing reads as unused: simplifying may have removed their only reader.
  void drop_unread(int first);

  /// Replaces the reads of `producer` in `consumer`.
  void rewrite_reads(int consumer, int producer, const ExprRule& replacement);

  /// Reads an element of a stage.
  Expr access(int id, int component, std::vector<Expr> indices) const;

  void add_error_bound(double bound) { bounds_.sum += bound; }
  void note_algorithm(double bound) { bounds_.of_algorithms = std::max(bounds_.of_algorithms, bound); }

  void begin();
  std::vector<int> edited() const;
  const Step& commit(Step step);
  void roll_back();

  bool has_guests() const { return has_guests_; }
  void note_guest() { has_guests_ = true; }

  /// Whether a step has bound a loop or named a memory, which makes this a schedule for GPUs.
  bool is_for_gpus() const { return is_for_gpus_; }

 private:
  using StagePtr = std::shared_ptr<StageState>;

  struct ErrorBounds {
    double sum = 0;
    double of_algorithms = 0;
  };

  int append(StageState state);
  void import_stage(const Tensor& tensor);
  void place_step(int id);
  void find_windowed_sizes();
  Formula translate(const Tensor& tensor) const;
  void set_producers(int id, std::vector<int> producers);

  std::vector<StagePtr> stages_;
  std::unordered_map<const Definition*, std::vector<int>> ids_;  ///< the last one that exists counts
  std::vector<Tensor> output_tensors_;
  std::vector<Output> outputs_;
  ExprMap<bool> windowed_sizes_;
  std::vector<Step> steps_;
  std::optional<Target> target_;
  ErrorBounds bounds_;
  bool has_guests_ = false;
  bool is_for_gpus_ = false;

  std::map<int, StagePtr> saved_;  ///< as they were before the open step; null for new stages
  ErrorBounds saved_bounds_;
};

/// The distinct `Access` nodes of a formula.
std::vector<Expr> accesses_of(const Formula& formula);

/// The distinct reads that a stage makes of one producer.
std::vector<Expr> reads_of(const StageState& consumer, int producer);

}  // namespace weft
