#include <weft/algorithms/alternatives.h>
#include <weft/compiler/explain/explain.h>
#include <weft/ir/signature.h>
#include <weft/runtime/fail.h>
#include <weft/schedules/candidates.h>
#include <weft/schedules/graph.h>
#include <weft/schedules/rules/schedule_stages.h>

#include <fuzz/random_bindings.h>
#include <fuzz/random_schedule.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

namespace weft::fuzz {
namespace {

/// Makes the moves of a recipe. Most choices aim at a legal step, and the rest are blind.
class Mover {
 public:
  Mover(const Program& program, const Target& target, Coverage& coverage)
      : schedule_(program.outputs), target_(target), coverage_(coverage) {
    sizes_.match(program.inputs, program.buffers, "input");
  }

  void make(const Numbers& numbers) {
    choices_ = Choices(numbers);
    const auto move = static_cast<Move>(choices_.below(static_cast<int>(Move::automatic) + 1));
    if (move == Move::automatic) {
      automatic();
    } else if (move == Move::algorithm) {
      algorithm();
    } else if (move == Move::rules) {
      rules();
    } else if (move >= Move::launch) {
      bind_at_random(move, schedule_, choices_, std::bind_front(&Mover::attempt, this));
    } else if (move < Move::split) {
      restructure(move);
    } else if (move < Move::compute_at) {
      change_loops(move, choices_.among(computed()));
    } else if (move == Move::nest_all) {
      nest_all();
    } else if (move == Move::slide_all) {
      slide_all();
    } else if (move == Move::store_at) {
      store_outside();
    } else {
      place(move);
    }
  }

  Schedule finish() {
    for (const Stage& stage : schedule_.stages()) {
      const bool placed = state_of(stage).at.has_value();
      coverage_.placed_with |= placed && state_of(stage).with;
      coverage_.compute_at |= placed;
      coverage_.vector_body_and_tail |= !placed && with_tail_.contains(stage.id());
    }
    for (const Step& step : schedule_.graph().steps()) {
      const auto* family = std::ranges::find_if(algorithms, [&](auto name) { return step.text.starts_with(name); });
      if (family != algorithms.end() && step.primitive != "bind") coverage_.uses.at(family - algorithms.begin()) = true;
    }
    return schedule_;
  }

 private:
  const StageState& state_of(const Stage& stage) const { return schedule_.graph()[stage.id()]; }

  bool attempt(std::string_view primitive, const std::function<void()>& step) {
    const size_t index = std::ranges::find(primitives, primitive) - primitives.begin();
    const auto state = [&] {
      std::string text = schedule_.to_json();
      for (const Stage& stage : schedule_.stages()) {
        text += stage.name();
        for (const Axis& loop : stage.loops()) text += loop.name();
      }
      return text;
    };
    const std::string before = state();
    ++coverage_.tried.at(index);
    try {
      step();
    } catch (const ScheduleError& refusal) {
      if (state() != before) fail("this refusal changed the schedule: {}", refusal.what());
      return false;
    }
    ++coverage_.accepted.at(index);
    return true;
  }

  /// The stages that have loops, or now and then all.
  std::vector<Stage> computed() {
    std::vector<Stage> stages = schedule_.stages();
    if (!choices_.chance(3)) std::erase_if(stages, [](const Stage& stage) { return stage.loops().empty(); });
    return stages.empty() ? schedule_.stages() : stages;
  }

  /// One of the stage's loops, if possible one that `suits`; now and then an axis that is no loop of it.
  Axis loop_of(const Stage& stage, const std::function<bool(const Axis&)>& suits = {}) {
    std::vector<Axis> loops = choices_.chance(3) ? choices_.among(schedule_.stages()).axes() : stage.loops();
    if (suits && !choices_.chance(10) && std::ranges::any_of(loops, suits)) std::erase_if(loops, std::not_fn(suits));
    return loops.empty() ? reduce_axis("stranger", 4) : choices_.among(loops);
  }

  static bool is_spatial(const Axis& loop) { return !Loop{loop}.is_reduction(); }
  static bool is_short(const Axis& loop) { return loop.extent().as_integer().value_or(1000) <= 8; }

  int64_t factor() { return choices_.chance(2) ? 0 : choices_.among({2, 3, 4, 4, 5, 7, 8, 8, 16, 1, 20}); }

  /// The rules' own choice, or another of the candidates that the tuner would try. They must refuse no program.
  void automatic() {
    const bool explores = choices_.chance(50);
    const Chooser choose = [&](const std::string&, const std::vector<Option>& options) {
      return static_cast<size_t>(explores ? choices_.below(std::ssize(options)) : 0);
    };
    const Schedule chosen = auto_candidate(schedule_.outputs(), {.target = target_}, choose).schedule;
    attempt("auto_schedule", [&] { schedule_ = chosen; });
  }

  /// One of the algorithms that are offered, which must then be accepted. Each family is as likely as another.
  void algorithm() {
    for (Stage stage : schedule_.stages()) {
      const Tensor origin = state_of(stage).origin;
      if (!origin.defined() || (stage.reduce_axes().empty() && !origin->formula.scan)) continue;
      std::vector<std::string> names = alternative_names(origin);
      const bool is_exact = choices_.chance(40);
      const auto is_other = [&](const std::string& name) { return (name.find("winograd") == name.npos) != is_exact; };
      if (!std::ranges::all_of(names, is_other)) std::erase_if(names, is_other);
      const std::string name = names.empty() ? "separable" : choices_.among(names);
      if (schedule_.graph().steps().empty() && !names.empty())
        Schedule(schedule_).stage(stage.id()).use_alternative(name);
      attempt("use_alternative", [&] { stage.use_alternative(name); });
    }
  }

  /// The rules' plans for the stages as they are, whether or not they would have chosen the algorithm.
  void rules() {
    const std::vector<int> order = schedule_.graph().order();
    rules::Scope scope(schedule_, target_, {order.begin(), order.end()});
    const size_t places = choices_.among({1, 30});
    rules::schedule_stages(
        scope, [&](const rules::PlanSearch& search, bool) { return choices_.among(search.best(places)).plan; });
  }

  void restructure(Move move) {
    std::vector<Stage> internal = computed();
    const bool needs_reduction = move == Move::use_alternative || move == Move::rewrite || move == Move::rfactor;
    if (internal.size() > 1 && move != Move::cache_write && !needs_reduction) {
      if (!choices_.chance(10)) internal.pop_back();
    }
    Stage stage = choices_.among(internal);
    if (needs_reduction) {
      std::erase_if(internal, [](const Stage& each) { return each.reduce_axes().empty(); });
      if (!internal.empty()) stage = choices_.among(internal);
    }
    switch (move) {
      case Move::use_alternative:
        attempt("use_alternative", [&] { stage.use_alternative("reversed"); });
        break;
      case Move::cache_read: {
        Stage source = choices_.among(schedule_.stages());
        std::vector<Stage> readers;
        if (choices_.chance(25)) readers.push_back(after(source));
        attempt("cache_read", [&] { source.cache_read(readers); });
        break;
      }
      case Move::cache_write:
        attempt("cache_write", [&] { stage.cache_write(); });
        break;
      case Move::reindex: {
        const Stage source = choices_.among(schedule_.stages());
        attempt("reindex", [&] { after(source).reindex(source); });
        break;
      }
      case Move::transform_layout:
        attempt("transform_layout", [&] {
          stage.transform_layout([&](const std::vector<Expr>& at) { return layout(stage, at); },
                                 choices_.among({0, 1}));
        });
        break;
      case Move::compute_inline:
        attempt("compute_inline", [&] { stage.compute_inline(); });
        break;
      case Move::rewrite:
        rewrite(stage);
        break;
      default:
        attempt("rfactor", [&] { stage.rfactor(loop_of(stage, std::not_fn(is_spatial))); });
    }
  }

  /// Most rules fit few formulas, so all are tried. `write_out` leaves no reduction, but a sum for the last two.
  void rewrite(Stage stage) {
    std::vector<std::string> rules = {"skip_masked", "pad_operand", "hoist_factors", "split_terms", "pack_nibbles"};
    choices_.shuffle(rules);
    rules.emplace_back(choices_.among({"dot_pairs", "dot_u8s8", "dot_s8s8"}));
    if (choices_.chance(50)) rules.emplace_back("write_out");
    rules.insert(rules.end(), {"group_rows", "fuse_products"});
    for (const std::string& rule : rules) attempt("rewrite", [&] { stage.rewrite(rule); });
  }

  /// Cuts the indices into digits, shuffles those and joins some. Now and then the result is no valid layout.
  std::vector<Expr> layout(const Stage& stage, const std::vector<Expr>& at) {
    struct Digit {
      Expr index;
      Expr extent;
    };
    std::vector<Digit> digits;
    for (size_t i = 0; i < at.size(); ++i) {
      const Expr extent = stage.axes()[i].extent();
      const int64_t base = choices_.among({1, 1, 2, 3, 4, 8});
      if (base == 1) {
        digits.push_back({at[i], extent});
      } else if (choices_.chance(20)) {
        digits.insert(digits.end(), {{at[i] / (2 * base), (extent - 1) / (2 * base) + 1}, {at[i] / base % 2, 2}});
      } else {
        digits.push_back({at[i] / base, (extent - 1) / base + 1});
      }
      if (base > 1) digits.push_back({at[i] % base, base});
    }
    choices_.shuffle(digits);
    std::vector<Expr> indices;
    for (const auto& [index, extent] : digits) {
      if (!indices.empty() && choices_.chance(20)) {
        indices.back() = indices.back() * (choices_.chance(10) ? extent + choices_.among({1, -1}) : extent) + index;
      } else if (!choices_.chance(2)) {
        indices.push_back(choices_.chance(2) ? index + 1 : index);
      }
    }
    return indices;
  }

  void change_loops(Move move, Stage stage) {
    std::vector<Axis> loops = stage.loops();
    switch (move) {
      case Move::split:
        attempt("split", [&] { stage.split(loop_of(stage), factor()); });
        break;
      case Move::tile: {
        const Axis x = loop_of(stage);
        const Axis y = loop_of(stage, [&](const Axis& loop) { return !loop.same_as(x); });
        const std::array factors = {factor(), factor()};
        attempt("tile", [&] { stage.tile(x, y, factors[0], factors[1]); });
        break;
      }
      case Move::fuse: {
        if (loops.size() < 2 || choices_.chance(10)) loops = {loop_of(stage), loop_of(stage)};
        const int64_t outer = choices_.below(std::ssize(loops) - 1);
        attempt("fuse", [&] { stage.fuse(loops[outer], loops[outer + 1]); });
        break;
      }
      case Move::reorder:
        if (choices_.chance(5)) loops.push_back(loop_of(stage));
        choices_.shuffle(loops);
        if (loops.size() > 2 && choices_.chance(30)) loops.pop_back();
        attempt("reorder", [&] { stage.reorder(loops); });
        break;
      case Move::vectorize:
        attempt("vectorize", [&] { stage.vectorize(loop_of(stage, is_spatial)); });
        break;
      case Move::unroll:
        attempt("unroll", [&] { stage.unroll(loop_of(stage, is_short)); });
        break;
      case Move::parallel:
        attempt("parallel", [&] { stage.parallel(loop_of(stage, is_spatial)); });
        break;
      default:
        tile_for_vectors(stage, move == Move::register_tile);
    }
  }

  void tile_for_vectors(Stage stage, bool unrolls) {
    const auto extent_of = [&](const Axis& loop) { return sizes_.evaluate(loop.extent()); };
    const Axis loop = loop_of(stage, [&](const Axis& each) { return is_spatial(each) && extent_of(each) > 2; });
    int64_t lanes = choices_.among({4, 8, 16, 8, 16, 32, 3, 6});
    while (lanes > 2 && lanes >= extent_of(loop) && !choices_.chance(15)) lanes /= 2;
    std::array<Axis, 2> parts;
    if (!attempt("split", [&] { parts = stage.split(loop, lanes); })) return;
    if (!attempt("vectorize", [&] { stage.vectorize(parts[1]); })) return;
    // An inner loop of an earlier split may stop short of its extent.
    const bool runs_whole = loop.name().find("inner") == std::string::npos;
    if (runs_whole && extent_of(loop) > lanes && extent_of(loop) % lanes != 0) with_tail_.insert(stage.id());

    if (!unrolls) return;
    const Axis row = loop_of(stage, [&](const Axis& each) { return is_spatial(each) && !each.same_as(parts[1]); });
    std::array<Axis, 2> rows;
    if (!attempt("split", [&] { rows = stage.split(row, choices_.among({2, 3, 4, 8})); })) return;
    std::vector<Axis> order;
    for (const bool spatial : {true, false}) {
      for (const Axis& each : stage.loops()) {
        if (is_spatial(each) == spatial && !each.same_as(rows[1]) && !each.same_as(parts[1])) order.push_back(each);
      }
    }
    order.insert(order.end(), {rows[1], parts[1]});
    attempt("reorder", [&] { stage.reorder(order); });
    attempt("unroll", [&] { stage.unroll(rows[1]); });
  }

  /// A stage that may well read this one.
  Stage after(const Stage& stage) {
    std::vector<Stage> later = schedule_.stages();
    if (choices_.chance(5) || later.back().id() == stage.id()) return choices_.among(later);
    later.erase(later.begin(), std::ranges::find(later, stage.id(), &Stage::id) + 1);
    while (later.size() > 1 && (later[0].loops().empty() || choices_.chance(15))) later.erase(later.begin());
    return later[0];
  }

  /// Takes the stages from the last to the first, which is the order in which they can go inside each other.
  void nest_all() {
    const std::vector<Stage> stages = computed();
    for (auto i = std::ssize(stages) - 2; i >= 0; --i) {
      Stage stage = stages[i];
      const Stage& host = stages[choices_.chance(30) ? choices_.between(i + 1, std::ssize(stages) - 1) : i + 1];
      attempt("compute_at", [&] { stage.compute_at(host, loop_of(host)); });
    }
  }

  /// Cuts the last stage into strips, and computes the others at its rows or in their readers' loops.
  void slide_all() {
    std::vector<Stage> stages = computed();
    std::ranges::reverse(stages);
    Stage last = stages[0];
    if (last.loops().empty()) return;
    std::optional<Axis> strip;
    Axis row = choices_.chance(15) ? loop_of(last) : last.loops()[0];
    if (choices_.chance(65)) {
      attempt("split",
              [&] { std::tie(strip, row) = std::tuple_cat(last.split(row, choices_.among({8, 5, 16, 3, 12}))); });
    }
    if (strip && choices_.chance(60)) attempt("parallel", [&] { last.parallel(*strip); });
    if (choices_.chance(35)) attempt("split", [&] { row = last.split(row, choices_.among({2, 3, 4}))[0]; });
    if (choices_.chance(10)) attempt("unroll", [&] { last.unroll(row); });
    const bool in_vectors = choices_.chance(60), nests = choices_.chance(15), deeper = choices_.chance(15);
    for (Stage stage : stages) {
      if (in_vectors && !stage.axes().empty()) {
        const int64_t lanes = choices_.among({4, 8});
        std::array<Axis, 2> parts;
        if (attempt("split", [&] { parts = stage.split(stage.axes().back(), lanes); }))
          attempt("vectorize", [&] { stage.vectorize(parts[1]); });
      }
      if (stage.id() == last.id()) {
        if (deeper || state_of(last).nest.position(row) < 0) row = loop_of(last);
        continue;
      }
      const Stage reader = after(stage);
      if (!nests || !attempt("compute_at", [&] { stage.compute_at(reader, loop_of(reader)); }))
        attempt("compute_at", [&] { stage.compute_at(last, row); });
      if (choices_.chance(10)) continue;
      if (!strip || choices_.chance(20)) attempt("store_root", [&] { stage.store_root(); });
      if (strip && !state_of(stage).stored) attempt("store_at", [&] { stage.store_at(last, *strip); });
    }
  }

  /// Mostly for a placed stage, and at a loop of a stage that lies around it.
  void store_outside() {
    std::vector<Stage> placed = computed();
    std::erase_if(placed, [&](const Stage& each) { return !state_of(each).at; });
    if (placed.empty() && !choices_.chance(10)) return;
    Stage stage = choices_.among(placed.empty() ? computed() : placed);
    Stage host = state_of(stage).at ? schedule_.stage(state_of(stage).at->stage) : after(stage);
    while (state_of(host).at && choices_.chance(50)) host = schedule_.stage(state_of(host).at->stage);
    if (choices_.chance(40)) {
      attempt("store_root", [&] { stage.store_root(); });
    } else {
      attempt("store_at", [&] { stage.store_at(host, loop_of(host)); });
    }
  }

  void place(Move move) {
    std::vector<Stage> stages = move == Move::prefetch ? schedule_.stages() : computed();
    if (stages.size() > 1 && !choices_.chance(5)) stages.pop_back();
    Stage stage = choices_.among(stages);
    Stage other = after(stage);
    const Axis loop = loop_of(other);
    if (move == Move::compute_at) {
      attempt("compute_at", [&] { stage.compute_at(other, loop); });
    } else if (move == Move::compute_root) {
      attempt("compute_root", [&] { stage.compute_root(); });
    } else if (move == Move::prefetch) {
      attempt("prefetch", [&] { other.prefetch(stage, loop, choices_.among({1, 2, 100})); });
    } else {
      share_loops(stage, other);
    }
  }

  /// Independent stages of one extent are rare, so this mostly looks for a pair.
  void share_loops(Stage guest, Stage host) {
    std::vector<std::pair<Stage, Stage>> pairs;
    for (const Stage& a : choices_.chance(85) ? schedule_.stages() : std::vector<Stage>()) {
      for (const Stage& b : schedule_.stages()) {
        Schedule trial = schedule_;
        try {
          if (!b.loops().empty()) trial.stage(a.id()).compute_with(trial.stage(b.id()), b.loops()[0]);
        } catch (const ScheduleError&) {
          continue;
        }
        if (!b.loops().empty()) pairs.emplace_back(a, b);
      }
    }
    if (!pairs.empty()) std::tie(guest, host) = choices_.among(pairs);
    const Axis loop = choices_.chance(50) && !pairs.empty() ? host.loops()[0] : loop_of(host, is_spatial);
    attempt("compute_with", [&] { guest.compute_with(host, loop); });
  }

  Schedule schedule_;
  Target target_;
  Coverage& coverage_;
  Sizes sizes_;
  Choices choices_{{}};
  std::set<int> with_tail_;
};

/// Whether the steps that place storage spare any stage some of its elements.
bool slides(const Schedule& schedule, const Program& program, const Target& target) {
  nlohmann::json saved = nlohmann::json::parse(schedule.to_json());
  const auto stores = [](const nlohmann::json& step) { return step["do"] == "store_at" || step["do"] == "store_root"; };
  if (std::erase_if(saved["steps"].get_ref<nlohmann::json::array_t&>(), stores) == 0) return false;
  const auto computed = [&](const Schedule& which) {
    double total = 0;
    for (const auto& stage : explain(which, {.target = target, .sizes = program.sizes}).stages) total += stage.computed;
    return total;
  };
  return computed(schedule) < computed(Schedule::from_json(program.outputs, saved.dump()));
}

}  // namespace

Schedule random_schedule(const Recipe& recipe, const Program& program, const Target& target, Coverage& coverage) {
  Mover mover(program, target, coverage);
  for (const Numbers& numbers : recipe.steps) mover.make(numbers);
  const Schedule schedule = mover.finish();
  Schedule replayed = Schedule::from_json(program.outputs, schedule.to_json());
  if (replayed.to_cpp() != schedule.to_cpp()) fail("saving and loading changes the schedule");
  for (size_t i = 0; i < algorithms.size(); ++i) coverage.uses[i] |= program.constructs.contains(algorithms[i]);
  coverage.slides = !target.is_gpu() && slides(schedule, program, target);
  return replayed;
}

}  // namespace weft::fuzz
