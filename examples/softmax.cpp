// Softmax over each row. The two reductions are factored into lanes, and each row stays in the cache.

#include <weft/weft.h>

#include <iostream>

int main() {
  using namespace weft;

  Tensor x = placeholder("x", f32, {64, 1000});
  Axis k = reduce_axis("k", 1000);
  Tensor peak = compute("peak", {64}, [&](Expr i) { return maximum(x(i, k), {k}); });
  Tensor e = compute("e", {64, 1000}, [&](Expr i, Expr j) { return exp(x(i, j) - peak(i)); });
  Tensor total = compute("total", {64}, [&](Expr i) { return sum(e(i, k), {k}); });
  Tensor y = compute("y", {64, 1000}, [&](Expr i, Expr j) { return e(i, j) / total(i); });

  Schedule schedule({y});
  Axis row = schedule[y].axes()[0];
  schedule[y].parallel(row);
  for (const Tensor& tensor : {total, e, peak}) schedule[tensor].compute_at(schedule[y], row);
  for (Stage stage : {schedule[e], schedule[y]}) stage.vectorize(stage.split(stage.axes()[1], 16)[1]);
  for (Stage stage : {schedule[peak], schedule[total]}) {
    Stage lanes = stage.rfactor(stage.split(k, 16)[1]);
    lanes.vectorize(lanes.axes()[1]);
  }

  Verdict verdict = verify(compile(schedule, {x}), {random_buffer(x, 1)});
  std::cout << lower(schedule) << verdict;
  return verdict.ok ? 0 : 1;
}
