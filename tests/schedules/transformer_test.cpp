// The automatic rules on a transformer's layer, spelled as exporters do: a stage for each reshaping and each operation.

#include <weft/weft.h>

#include <support/run_schedule.h>
#include <support/targets.h>

#include <algorithm>

namespace weft::testing {
namespace {

constexpr int64_t heads = 6, head = 32, width = heads * head;

struct Layer {
  int64_t tokens;
  bool is_joined;  ///< one product gives the queries, the keys and the values
  std::vector<Tensor> inputs = {placeholder("x", f32, {tokens, width}), placeholder("mask", f32, {tokens, tokens})};

  Tensor linear(const std::string& name, const Tensor& x, int64_t columns) {
    const Tensor w = inputs.emplace_back(parameter(name + ".w", f32, {x.shape()[1], columns}));
    const Tensor bias = inputs.emplace_back(parameter(name + ".b", f32, {columns}));
    const Axis k = reduce_axis("k", x.shape()[1]);
    return compute(name, {tokens, columns}, [&](Expr i, Expr j) { return sum(x(i, k) * w(k, j), {k}) / 16 + bias(j); });
  }

  Tensor attention() {
    const Tensor x = inputs[0], mask = inputs[1], joined = is_joined ? linear("qkv", x, 3 * width) : Tensor();
    const auto by_head = [&](const std::string& name, int64_t place) {
      const Tensor flat = is_joined ? joined : linear(name, x, width);
      const int64_t first = is_joined ? place * width : 0;
      return compute(name + ".heads", {heads, tokens, head},
                     [&](Expr h, Expr i, Expr e) { return flat(i, first + h * head + e); });
    };
    const Tensor q = by_head("q", 0), k = by_head("k", 1), v = by_head("v", 2);
    const Axis d = reduce_axis("d", head), t = reduce_axis("t", tokens);
    const Shape square = {heads, tokens, tokens}, rows = {heads, tokens};
    const Tensor scores = compute(
        "scores", square, [&](Expr h, Expr i, Expr j) { return sum(q(h, i, d) * k(h, j, d), {d}) + mask(i, j); });
    const Tensor top = compute("top", rows, [&](Expr h, Expr i) { return maximum(scores(h, i, t), {t}); });
    const Tensor powers =
        compute("powers", square, [&](Expr h, Expr i, Expr j) { return exp(scores(h, i, j) - top(h, i)); });
    const Tensor total = compute("total", rows, [&](Expr h, Expr i) { return sum(powers(h, i, t), {t}); });
    const Tensor weights =
        compute("weights", square, [&](Expr h, Expr i, Expr j) { return powers(h, i, j) / total(h, i); });
    const Tensor guarded = compute("guarded", square, [&](Expr h, Expr i, Expr j) {
      return select(weights(h, i, j) != weights(h, i, j), 0, weights(h, i, j));
    });
    const Tensor mixed =
        compute("mixed", v.shape(), [&](Expr h, Expr i, Expr e) { return sum(guarded(h, i, t) * v(h, t, e), {t}); });
    const Tensor by_token =
        compute("by_token", {tokens, heads, head}, [&](Expr i, Expr h, Expr e) { return mixed(h, i, e); });
    return linear("out", compute("flat", x.shape(), [&](Expr i, Expr j) { return by_token(i, j / head, j % head); }),
                  width);
  }
};

Explanation::Stage stage_of(const Explanation& explanation, const std::string& name) {
  const auto found = std::ranges::find(explanation.stages, name, &Explanation::Stage::name);
  if (found == explanation.stages.end()) throw std::runtime_error(name + " is not in\n" + to_string(explanation));
  return *found;
}

TEST(Transformer, AttentionIsOneStripAndRepeatsNothing) {
  for (const auto& [cpu, tokens, is_joined] : {std::tuple{"haswell", 197, false},
                                               {"haswell", 1500, true},
                                               {"skylake-avx512", 128, true},
                                               {"skylake-avx512", 1500, false}}) {
    const Tensor y = Layer{tokens, is_joined}.attention();
    const Explanation explanation = explain(auto_schedule({y}, {two_cores_of(cpu)}));
    const Explanation::Stage scores = stage_of(explanation, "scores");
    EXPECT_EQ(scores.root, stage_of(explanation, "mixed").root) << explanation;
    EXPECT_LE(scores.scratch_bytes, 1 << 20) << explanation;
    EXPECT_GT(scores.in_full_vectors, 0.9) << explanation;
    for (const Explanation::Stage& stage : explanation.stages) {
      if (stage.work > head * stage.computed - 1) {
        EXPECT_LT(stage.computed, 1.1 * stage.elements) << stage.name << '\n' << explanation;
      }
    }
  }
}

TEST(Transformer, AttentionIsRight) {
  Target target = Target::host();
  target.threads = 3;
  target.l2_bytes = 64 << 10;
  for (const bool is_joined : {false, true}) {
    Layer layer{77, is_joined};
    const Schedule schedule = auto_schedule({layer.attention()}, {target});
    std::vector<Buffer> data;
    for (const Tensor& input : layer.inputs) data.push_back(random_buffer(input, data.size()));
    const Verdict verdict = verify(compile(schedule, layer.inputs, {.target = target}), data);
    EXPECT_TRUE(verdict.ok) << verdict << schedule;
  }
}

TEST(Transformer, AnActivationInSingleOperationsStaysWithItsProduct) {
  Layer layer{128, false};
  const Tensor input = layer.inputs[0], x = layer.linear("hidden", input, 4 * width);
  const Tensor curve = compute("curve", x.shape(), [&](Expr i, Expr j) { return erf(x(i, j)) + 1; });
  const Tensor half = compute("half", x.shape(), [&](Expr i, Expr j) { return x(i, j) / 2; });
  const Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return half(i, j) * curve(i, j); });
  const Explanation explanation = explain(auto_schedule({y}, {two_cores_of("haswell")}));
  EXPECT_EQ(std::ranges::count(explanation.stages, "hidden", &Explanation::Stage::name), 0) << explanation;
}

}  // namespace
}  // namespace weft::testing
