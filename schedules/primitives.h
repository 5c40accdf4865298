#pragma once

#include <weft/runtime/fail.h>
#include <weft/schedules/graph.h>

/// What each step does to the graph. `Stage` documents them. They check what is particular to them, and may throw at
/// any point: `apply_step` rolls back, and checks what all steps must keep.
namespace weft::primitives {

void split(Graph& graph, Step& step);
void tile(Graph& graph, Step& step);
void fuse(Graph& graph, Step& step);
void reorder(Graph& graph, Step& step);
void vectorize(Graph& graph, Step& step);
void unroll(Graph& graph, Step& step);
void parallel(Graph& graph, Step& step);
void bind(Graph& graph, Step& step);
void prefetch(Graph& graph, Step& step);

void compute_at(Graph& graph, Step& step);
void compute_root(Graph& graph, Step& step);
void compute_with(Graph& graph, Step& step);
void store_at(Graph& graph, Step& step);
void store_root(Graph& graph, Step& step);
void store_in(Graph& graph, Step& step);

void compute_inline(Graph& graph, Step& step);
void cache_read(Graph& graph, Step& step);
void cache_write(Graph& graph, Step& step);
void reindex(Graph& graph, Step& step);
void rfactor(Graph& graph, Step& step);
void use_alternative(Graph& graph, Step& step);
void rewrite(Graph& graph, Step& step);

void transform_layout(Graph& graph, Step& step);

/// Gives the reason, and what would be legal. `apply_step` puts the stage and the step before it.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> reason, Args&&... args) {
  fail<ScheduleError>(reason, std::forward<Args>(args)...);
}

/// Refuses unless the stage's loops are as they began, and nothing is placed in them.
void require_plain_loops(const Graph& graph, int id);

/// Refuses if anything is placed in them, or shares them.
void require_unused_loops(const Graph& graph, int id);

/// Adds a stage that is computed where stage `beside` is.
int add_beside(Graph& graph, int beside, std::string name, Formula formula);

/// Gives a stage another formula, and plain loops for it.
void replace_formula(Graph& graph, int id, Formula formula);

/// "i.outer, j", or "none".
std::string loop_names(const LoopNest& nest);

/// For a step that was given a reduction's loop and needs another, or the reverse: the names of the loops on which it
/// succeeds, found by trying. Empty if there are none. The step must not have edited the graph yet.
std::string loops_that_take(const Graph& graph, const Step& step);

}  // namespace weft::primitives
