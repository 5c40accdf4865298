#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>

#include <support/run_schedule.h>

namespace weft::testing {
namespace {

/// Runs the loops and branches of a statement, and counts the stores to storage of this name.
int64_t stores_to(const std::string& name, const Stmt& stmt, ExprMap<Expr> values = {}) {
  const auto value_of = [&](const Expr& expr) { return simplify(expr, {}, values).as_integer().value(); };
  int64_t count = 0;
  if (const auto* loop = as<For>(stmt)) {
    for (int64_t i = value_of(loop->begin), end = value_of(loop->end); i < end; ++i) {
      values[loop->variable] = make_integer(i64, i);
      count += stores_to(name, loop->body, values);
    }
  } else if (const auto* branch = as<If>(stmt)) {
    count = stores_to(name, value_of(branch->condition) != 0 ? branch->then : branch->otherwise, values);
  } else if (const auto* store = as<Store>(stmt)) {
    count = as<Load>(store->targets[0])->storage->name == name ? 1 : 0;
  } else if (stmt) {
    for_each_child(stmt, [&](const Stmt& child) { count += stores_to(name, child, values); });
  }
  return count;
}

int64_t evaluations(const Schedule& schedule, const Tensor& tensor) {
  return stores_to(tensor.name(), build_program(schedule.graph()).functions.back().body);
}

TEST(Regions, AProducerAtAFusedAndSplitLoopEvaluatesEachElementOnce) {
  for (const Shape& shape : {Shape{12, 7}, Shape{3, 4, 7}}) {
    const Tensor x = placeholder("x", f32, shape);
    const Tensor b = compute("b", shape, [&](const std::vector<Expr>& at) { return x(at) + 1; });
    const Tensor c = compute("c", shape, [&](const std::vector<Expr>& at) { return b(at) * 2; });
    for (const int factor : {1, 3, 7, 9, 14, 16, 40}) {
      Schedule schedule({c});
      Stage stage = schedule[c];
      while (stage.loops().size() > 1) stage.fuse(stage.loops()[0], stage.loops()[1]);
      schedule[b].compute_at(stage, stage.split(stage.loops()[0], factor)[0]);
      EXPECT_EQ(evaluations(schedule, b), 84) << schedule;
      run_checked(schedule, {x});
    }
  }
}

TEST(Regions, AStencilRecomputesOnlyItsOverlap) {
  const Tensor b = compute("b", {22}, [](Expr i) { return i * i; });
  const Tensor c = compute("c", {20}, [&](Expr i) { return b(i) + b(i + 2); });
  Schedule schedule({c});
  schedule[b].compute_at(schedule[c], schedule[c].split(schedule[c].axes()[0], 8)[0]);
  EXPECT_EQ(evaluations(schedule, b), 10 + 10 + 6);
}

TEST(Regions, FollowTheConditionsOfSelects) {
  const Tensor b = compute("b", {100}, [](Expr i) { return i * i; });
  const Tensor c = compute("c", {2, 100}, [&](Expr i, Expr j) { return select(j < 3, b(j), i); });
  Schedule schedule({c});
  schedule[b].compute_at(schedule[c], schedule[c].axes()[0]);
  EXPECT_EQ(evaluations(schedule, b), 2 * 3);
}

}  // namespace
}  // namespace weft::testing
