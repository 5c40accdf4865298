// Layer normalization, with weights that are bound once and a scalar argument.

#include <weft/weft.h>

#include <iostream>

int main() {
  using namespace weft;

  constexpr int tokens = 50, features = 768;
  Tensor x = placeholder("x", f32, {tokens, features});
  Tensor epsilon = placeholder("epsilon", f32, {});
  Tensor gain = parameter("gain", f32, {features});
  Tensor bias = parameter("bias", f32, {features});

  // A reduction inside a larger formula becomes a stage of its own.
  Axis k = reduce_axis("k", features);
  Tensor centered =
      compute("centered", x.shape(), [&](Expr i, Expr j) { return x(i, j) - sum(x(i, k), {k}) / features; });
  Tensor scale = compute("scale", {tokens}, [&](Expr i) {
    return 1 / sqrt(sum(centered(i, k) * centered(i, k), {k}) / features + epsilon());
  });
  Tensor y = compute("y", x.shape(), [&](Expr i, Expr j) { return centered(i, j) * scale(i) * gain(j) + bias(j); });

  Kernel kernel = compile(auto_schedule({y}), {x, epsilon, gain, bias});
  kernel = kernel.bind({random_buffer(gain, 1), random_buffer(bias, 2)});

  Verdict verdict = verify(kernel, {random_buffer(x, 3), Buffer::scalar(1e-5F)});
  std::cout << to_string({y}) << verdict;
  return verdict.ok ? 0 : 1;
}
