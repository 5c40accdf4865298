#include <weft/schedules/bindings.h>
#include <weft/schedules/graph.h>

#include <fuzz/random_bindings.h>

#include <algorithm>

namespace weft::fuzz {
namespace {

bool is_term(const Axis& loop) { return Loop{loop}.is_reduction(); }

class Binder {
 public:
  Binder(Schedule& schedule, Choices& choices, const Attempt& attempt)
      : schedule_(&schedule), choices_(&choices), attempt_(&attempt) {}

  /// From the last stage to the first: each goes into a loop of a reader or stays a kernel, and gets threads.
  void launch() {
    std::vector<Stage> stages = computed();
    std::ranges::reverse(stages);
    for (const Stage& stage : stages) {
      if (!state_of(stage).consumers.empty() && choices_->chance(65)) place(stage);
      if (!is_in_thread(schedule_->graph(), stage.id()) && !choices_->chance(8)) spread(stage);
    }
  }

  void bind_blindly() {
    if (computed().empty()) return;
    Stage stage = choices_->among(computed());
    const Axis loop = choices_->among(stage.loops());
    bind(stage, loop, choices_->among({GpuUnit::threads, GpuUnit::threads, GpuUnit::blocks}));
  }

  void store_in() {
    std::vector<Stage> stages = computed();
    if (!choices_->chance(10)) std::erase_if(stages, [&](const Stage& stage) { return !state_of(stage).at; });
    if (stages.empty()) return;
    Stage stage = choices_->among(stages);
    const bool is_private = is_in_thread(schedule_->graph(), stage.id()) != choices_->chance(10);
    (*attempt_)("store_in", [&] { stage.store_in(is_private ? GpuMemory::registers : GpuMemory::shared); });
  }

 private:
  const StageState& state_of(const Stage& stage) const { return schedule_->graph()[stage.id()]; }

  std::vector<Stage> computed() const {
    std::vector<Stage> stages = schedule_->stages();
    std::erase_if(stages, [](const Stage& stage) { return stage.loops().empty(); });
    return stages;
  }

  void bind(Stage stage, const Axis& loop, GpuUnit unit) {
    if (loop.defined()) (*attempt_)("bind", [&] { stage.bind(loop, unit); });
  }

  /// The outer part stays in `loop`. The inner one is undefined after a refusal.
  Axis split(Stage stage, Axis& loop, int64_t factor) {
    Axis inner;
    (*attempt_)("split", [&] { std::tie(loop, inner) = std::tuple_cat(stage.split(loop, factor)); });
    return inner;
  }

  void place(Stage stage) {
    Stage host = schedule_->stage(*state_of(stage).consumers.begin());
    while (state_of(host).at && choices_->chance(40)) host = schedule_->stage(state_of(host).at->stage);
    if (host.loops().empty()) return;
    // The last loop over blocks, if there is one, makes it shared.
    const std::vector<Loop>& loops = state_of(host).nest.loops;
    const auto blocks = std::ranges::count(loops, LoopKind::blocks, &Loop::kind);
    const Axis loop = blocks > 0 && choices_->chance(50) ? loops[blocks - 1].variable : choices_->among(host.loops());
    (*attempt_)("compute_at", [&] { stage.compute_at(host, loop); });
  }

  /// Blocks, perhaps chunks of terms, threads, perhaps lanes that share terms, the other terms, and a thread's tile.
  void spread(Stage stage) {
    std::vector<Axis> outer, terms, threads, tile;
    for (const Axis& loop : stage.loops()) (is_term(loop) ? terms : outer).push_back(loop);
    if (outer.size() > 1 && choices_->chance(40)) {
      (*attempt_)("fuse", [&] {
        outer[outer.size() - 2] = stage.fuse(outer[outer.size() - 2], outer.back());
        outer.pop_back();
      });
    }
    const size_t first = outer.size() - std::min<size_t>(outer.size(), choices_->among({1, 1, 2}));
    for (Axis& loop : std::span(outer).subspan(first)) {
      if (choices_->chance(35)) tile.push_back(split(stage, loop, choices_->among({4, 2, 3, 8})));
      threads.push_back(split(stage, loop, choices_->among({4, 8, 2, 3, 5, 16, 1, first + 1 < outer.size() ? 6 : 40})));
    }
    std::vector<Axis> chunks;
    if (!terms.empty() && choices_->chance(35)) {
      threads.push_back(split(stage, terms.back(), choices_->among({4, 2, 8, 32, 16, 3})));
    } else if (!terms.empty() && choices_->chance(50)) {
      chunks = {terms[0]};
      terms[0] = split(stage, chunks[0], choices_->among({2, 4, 3, 8}));
    }
    std::vector<Axis> order;
    for (const std::vector<Axis>* part : {&outer, &chunks, &threads, &terms, &tile})
      std::ranges::copy_if(*part, std::back_inserter(order), &Axis::defined);
    (*attempt_)("reorder", [&] { stage.reorder(order); });
    outer.resize(state_of(stage).at ? 0 : choices_->chance(70) ? outer.size() : choices_->below(std::ssize(outer) + 1));
    for (const Axis& loop : outer) bind(stage, loop, GpuUnit::blocks);
    for (const Axis& loop : tile) {
      if (loop.defined()) (*attempt_)("unroll", [&] { stage.unroll(loop); });
    }
    for (const Axis& loop : threads) bind(stage, loop, GpuUnit::threads);
  }

  Schedule* schedule_;
  Choices* choices_;
  const Attempt* attempt_;
};

}  // namespace

void bind_at_random(Move move, Schedule& schedule, Choices& choices, const Attempt& attempt) {
  Binder binder(schedule, choices, attempt);
  if (move == Move::launch) binder.launch();
  if (move == Move::bind) binder.bind_blindly();
  if (move == Move::store_in) binder.store_in();
}

}  // namespace weft::fuzz
