#include "engines.h"

#include <weft/compiler/kernel.h>
#include <weft/ir/interpreter.h>
#include <weft/schedules/auto_schedule.h>

#include <array>
#include <cmath>
#include <cstring>

namespace weft::testing {

std::ostream& operator<<(std::ostream& out, Engine engine) {
  return out << std::array{"interpreter", "plain_loops", "automatic", "emulator"}[static_cast<size_t>(engine)];
}

Target emulated_gpu() {
  Target target = target_named("sm_90");
  target.emulated = true;
  return target;
}

std::vector<Buffer> run_on(Engine engine, const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                           const std::vector<Buffer>& buffers) {
  if (engine == Engine::interpreter) return interpret(outputs, inputs, buffers);
  if (engine == Engine::emulator) return auto_compile(outputs, inputs, {.target = emulated_gpu()}, false).run(buffers);
  const Schedule schedule =
      engine == Engine::automatic ? auto_schedule(outputs, {.inexact = false}) : Schedule(outputs);
  return compile(schedule, inputs).run(buffers);
}

::testing::AssertionResult matches(const Buffer& actual, const Buffer& expected, double relative, double absolute) {
  const auto failure = [&](const std::string& what) {
    return ::testing::AssertionFailure() << what << "\nactual: " << actual << "\nexpected: " << expected;
  };
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) return failure("type or shape differs");
  if (!is_float(actual.type())) {
    const bool same =
        actual.size() == 0 || std::memcmp(actual.copy().data(), expected.copy().data(), actual.bytes()) == 0;
    return same ? ::testing::AssertionSuccess() : failure("elements differ");
  }
  for (int64_t i = 0; i < actual.size(); ++i) {
    const double a = actual.get(i);
    const double e = expected.get(i);
    if (a == e || (std::isnan(a) && std::isnan(e))) continue;
    if (std::isfinite(e) && std::abs(a - e) <= absolute + relative * std::abs(e)) continue;
    return failure((::testing::Message() << "element " << i << " is " << a << ", not " << e).GetString());
  }
  return ::testing::AssertionSuccess();
}

}  // namespace weft::testing
