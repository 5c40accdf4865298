#include <weft/compiler/gpu/warp_reduction.h>
#include <weft/ir/combine_terms.h>
#include <weft/runtime/gpu/device.h>

namespace weft::gpu {

bool fits_block(std::span<const Loop> loops) {
  double threads = 1;
  for (const Loop& loop : loops) {
    if (loop.kind == LoopKind::threads) threads *= double(loop.variable.extent().as_integer().value_or(INT32_MAX));
  }
  return threads <= most_threads;
}

Stmt combine_across(const Axis& lane, const Combiner& combiner, const std::vector<Expr>& accumulators) {
  const auto lanes = static_cast<int>(*lane.extent().as_integer());
  std::vector<Expr> others;
  for (const Expr& own : accumulators) {
    Storage storage = *as<Load>(own)->storage;
    storage.name += ".other";
    storage.size = make_integer(i64, 1);
    others.push_back(make_load(std::make_shared<const Storage>(std::move(storage)), make_zero(i64)));
  }
  Block steps;
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
    for (size_t i = 0; i < others.size(); ++i)
      steps.statements.push_back(make_stmt(Exchange{others[i], accumulators[i], distance, lanes}));
    steps.statements.push_back(make_stmt(Store{accumulators, combine_terms(combiner, accumulators, others)}));
  }
  Stmt result = make_stmt(steps);
  for (const Expr& other : others) result = make_stmt(Allocate{as<Load>(other)->storage, result});
  return result;
}

}  // namespace weft::gpu
