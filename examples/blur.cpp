// A separable 3×3 box blur. The horizontal pass is computed for one strip of rows at a time.

#include <weft/weft.h>

#include <iostream>

int main() {
  using namespace weft;

  constexpr int height = 150, width = 203;
  Tensor image = placeholder("image", u8, {height, width});
  Tensor padded = pad(image, {1, 1}, {1, 1}, PadMode::edge);
  Tensor across = compute("across", {height + 2, width},
                          [&](Expr y, Expr x) {
                            return cast(u16, padded(y, x)) + cast(u16, padded(y, x + 1)) + cast(u16, padded(y, x + 2));
                          },
                          {"y", "x"});
  Tensor blurred =
      compute("blurred", {height, width},
              [&](Expr y, Expr x) { return cast(u8, (across(y, x) + across(y + 1, x) + across(y + 2, x) + 4) / 9); },
              {"y", "x"});

  Schedule schedule({blurred});
  Axis strip = schedule[blurred].split(schedule[blurred].axes()[0], 16)[0];
  schedule[blurred].parallel(strip);
  schedule[padded].compute_inline();
  schedule[across].compute_at(schedule[blurred], strip);
  for (Stage stage : {schedule[across], schedule[blurred]}) stage.vectorize(stage.split(stage.axes()[1], 16)[1]);

  Buffer pixels(u8, {height, width});
  for (int64_t i = 0; i < pixels.size(); ++i) pixels.as<uint8_t>()[i] = static_cast<uint8_t>(i * i / 7);
  Verdict verdict = verify(compile(schedule, {image}), {pixels});
  std::cout << lower(schedule) << verdict;
  return verdict.ok ? 0 : 1;
}
