// Which of its parameters a bound kernel holds.

#include <weft/weft.h>

#include <support/errors.h>
#include <support/values.h>

namespace weft::testing {
namespace {

/// y = x · 2a + 3b + c, where 2a and 3b are stored at bind.
class Bind : public ::testing::Test {
 protected:
  /// Two elements, that add their name to `freed` with their last handle, and are overwritten then.
  Buffer watched(char name, float first, float second) {
    const std::shared_ptr<float> values(new float[]{first, second}, [this, name](float* data) {
      freed += name;
      std::fill_n(data, 2, NAN);
      when_freed();
      delete[] data;
    });
    return Buffer::view(values.get(), f32, {2}, {}, values);
  }

  std::vector<Buffer> parameters() {
    return {watched('a', 1, 2), watched('b', 3, 4), watched('c', 5, 6), watched('u', 0, 0)};
  }

  std::string freed;
  std::function<void()> when_freed = [] {};
  Tensor x = placeholder("x", f32, {2}), a = parameter("a", f32, {2}), b = parameter("b", f32, {2}),
         c = parameter("c", f32, {2}), unread = parameter("unread", f32, {2});
  Tensor twice = compute("twice", {2}, [&](Expr i) { return a(i) * 2; });
  Tensor thrice = compute("thrice", {2}, [&](Expr i) { return b(i) * 3; });
  Tensor y = compute("y", {2}, [&](Expr i) { return x(i) * twice(i) + thrice(i) + c(i); });
  Kernel kernel = compile(Schedule({y}), {x, a, b, c, unread});
  Buffer input = Buffer::of(f32, {2}, {10, 100});
};

TEST_F(Bind, KeepsEveryBufferByDefault) {
  const Kernel bound = kernel.bind(parameters());
  EXPECT_EQ(freed, "");
  EXPECT_TRUE(verify(bound, {input}).ok);
}

TEST_F(Bind, KeepsOnlyWhatCallsReadIfAsked) {
  const Kernel bound = kernel.bind(parameters(), {.keep_parameters = false});
  EXPECT_EQ(freed, "uab");
  EXPECT_EQ(values_of(bound.run({input})[0]), (Values{34, 418}));

  const Verdict verdict = verify(bound, {input});
  EXPECT_EQ(verdict.outcome(), Verdict::Outcome::not_checked);
  EXPECT_TRUE(contains(verdict.first_mismatch, {"keep_parameters"}));
  EXPECT_TRUE(verify(bound.bind(parameters()), {input}).ok);
}

TEST_F(Bind, LetsOneGoBeforeItPacksTheNext) {
  std::vector<Buffer> buffers = parameters();
  when_freed = [this, of_b = buffers[1].as<float>()] {
    if (freed.back() == 'a') of_b[0] = 1000;
  };
  const Kernel bound = kernel.bind(std::move(buffers), {.keep_parameters = false});
  EXPECT_EQ(values_of(bound.run({input})[0]), (Values{3025, 418}));
}

TEST_F(Bind, KeepsAParameterThatOnlyGivesASize) {
  const Expr n = size_var("n");
  const Tensor sized = parameter("sized", f32, {n}), ramp = compute("ramp", {n}, [](Expr i) { return i; });
  const Kernel bound = compile(Schedule({ramp}), {sized}).bind({Buffer(f32, {3})}, {.keep_parameters = false});
  EXPECT_EQ(values_of(bound.run({})[0]), (Values{0, 1, 2}));
}

}  // namespace
}  // namespace weft::testing
