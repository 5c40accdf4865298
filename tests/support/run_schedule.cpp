#include <weft/ir/signature.h>

#include <support/guarded_buffer.h>
#include <support/run_schedule.h>

#include <algorithm>

namespace weft::testing {

std::vector<Target> test_targets() {
#ifdef __x86_64__
  return {Target::host(), target_named("x86-64")};
#else
  return {Target::host()};
#endif
}

Values run_checked(const Schedule& schedule, const std::vector<Tensor>& inputs, const std::vector<Buffer>& buffers) {
  Sizes sizes;
  sizes.match(inputs, buffers, "input");
  Values values;
  for (const Target& target : test_targets()) {
    const Kernel kernel = compile(schedule, inputs, {.target = target});
    for (const Side side : {Side::start, Side::end}) {
      std::vector<Buffer> arguments;
      std::vector<Buffer> results;
      for (const Buffer& buffer : buffers) arguments.push_back(guarded(buffer, side));
      for (const Tensor& output : schedule.outputs()) {
        results.push_back(guarded(poisoned(output.type(), sizes.shape_of(output)), side));
      }
      kernel.run(arguments, results);
      const Verdict verdict =
          verify_results(schedule.outputs(), results, inputs, buffers, {.samples = VerifyOptions::all, .exact = true});
      EXPECT_TRUE(verdict.ok) << verdict << "on " << target.cpu << " with\n" << schedule;
      EXPECT_TRUE(std::ranges::all_of(results, margins_intact)) << schedule;
      values = values_of(results[0]);
    }
  }
  return values;
}

Values run_checked(const Schedule& schedule, const std::vector<Tensor>& inputs) {
  std::vector<Buffer> buffers;
  for (const Tensor& input : inputs) buffers.push_back(small_integers(input, buffers.size() + 1));
  return run_checked(schedule, inputs, buffers);
}

}  // namespace weft::testing
