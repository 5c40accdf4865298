#include <weft/runtime/dlpack.h>
#include <weft/runtime/dlpack_types.h>
#include <weft/weft.h>

#include <gtest/gtest.h>

#include <algorithm>

#include "emulated_program.h"
#include "stand_in_driver.h"
#include "support/errors.h"
#include "support/values.h"

namespace weft::testing {
namespace {

class Driver : public ::testing::Test {
 protected:
  void SetUp() override { driver = {}; }

  void TearDown() override {
    EXPECT_EQ(driver.violations, std::vector<std::string>());
    EXPECT_EQ(driver.held(), held_before);
    EXPECT_EQ(driver.queued(), 0);
  }

  Kernel compiled(const Tensor& output, const std::vector<Tensor>& inputs,
                  const Target& target = target_named("sm_90")) {
    Schedule schedule(std::vector{output});
    for (Stage stage : schedule.stages()) {
      if (!stage.loops().empty()) stage.bind(stage.loops()[0], GpuUnit::blocks);
    }
    driver.emulator = emulator_of(lowered_for_gpu(schedule));
    return compile(schedule, inputs, {.target = target});
  }

  int64_t calls_of(const std::string& name) const { return std::ranges::count(driver.calls, name); }

  StandInDriver& driver = stand_in_driver();
  std::map<std::string, int> held_before = driver.held();

  // Three kernels: one at bind, and one that leaves its results in scratch memory.
  Tensor x = placeholder("x", f32, {size_var("n")}), w = parameter("w", f32, {2});
  Tensor doubled = compute("doubled", {2}, [&](Expr i) { return 2 * w(i); });
  Tensor scaled = compute("scaled", x.shape(), [&](Expr i) { return x(i) * doubled(0); });
  Tensor y = compute("y", x.shape(), [&](Expr i) { return scaled(x.shape()[0] - 1 - i) + doubled(1); });
  Buffer xs = Buffer::of(f32, {3}, {1, 2, 3}), ws = Buffer::of(f32, {2}, {5, 0.5});
  Values ys = {31, 21, 11};
};

TEST_F(Driver, CopiesTheHostsBuffersBothWays) {
  const Kernel kernel = compiled(y, {x, w});
  EXPECT_EQ(values_of(kernel.run({xs, ws})[0]), ys);
  EXPECT_EQ(values_of(kernel.bind({ws}).run({xs})[0]), ys);
  EXPECT_EQ(kernel.run({Buffer(f32, {0}), ws})[0].size(), 0);
  EXPECT_TRUE(verify(kernel, {xs.to_device(), ws}).ok);
}

TEST_F(Driver, UsesTheDevicesBuffersWhereTheyAre) {
  const Kernel kernel = compiled(y, {x, w}).bind({ws});
  const Buffer input = xs.to_device();
  driver.calls.clear();
  const Buffer result = kernel.run({input})[0];
  EXPECT_EQ(calls_of("cuMemcpyHtoDAsync_v2") + calls_of("cuMemcpyDtoHAsync_v2"), 0);
  EXPECT_EQ(driver.queued(), 0);
  EXPECT_EQ(result.device(), 0);
  EXPECT_EQ(values_of(result.to_host()), ys);
  EXPECT_TRUE(fails_with<CallError>([&] { result.get(0); }, {"GPU 0", "to_host()"}));
}

TEST_F(Driver, QueuesOnAStreamWithoutWaitingOrAllocating) {
  const Kernel kernel = compiled(y, {x, w}).bind({ws});
  const Buffer input = xs.to_device(), other = Buffer::of(f32, {3}, {0, 0, 1}).to_device();
  const Buffer first = Buffer(f32, {3}).to_device(), second = Buffer(f32, {3}).to_device();
  int one = 0, two = 0;
  kernel.run_on({&one}, {input}, {first});
  driver.calls.clear();
  kernel.run_on({&two}, {other}, {second});
  EXPECT_EQ(calls_of("cuStreamSynchronize") + calls_of("cuCtxSynchronize") + calls_of("cuMemAlloc_v2"), 0);
  EXPECT_EQ(driver.queued(), 5);  // the calls share their scratch memory, so one also waits for the other

  gpu::cuda_device(0)->synchronize({&two});
  EXPECT_EQ(values_of(first.to_host()), ys);
  EXPECT_EQ(values_of(second.to_host()), (Values{11, 1, 1}));
}

TEST_F(Driver, FreesNothingThatQueuedWorkNeeds) {
  const Buffer result = Buffer(f32, {3}).to_device();
  int stream = 0;
  compiled(y, {x, w}).bind({ws}).run_on({&stream}, {xs.to_device()}, {result});
  EXPECT_EQ(values_of(result.to_host()), ys);
}

TEST_F(Driver, ReportsABadIndex) {
  const Tensor at = placeholder("at", i32, {2});
  const Kernel kernel = compiled(compute("picked", {2}, [&](Expr i) { return x(at(i)); }), {x, at});
  EXPECT_TRUE(fails_with<CallError>([&] { kernel.run({xs, Buffer::of(i32, {2}, {0, 7})}); }, {"out of range", "7"}));
  EXPECT_EQ(values_of(kernel.run({xs, Buffer::of(i32, {2}, {2, 0})})[0]), (Values{3, 1}));
}

TEST_F(Driver, PassesDeviceBuffersThroughDlpack) {
  const Buffer original = xs.to_device(1);
  DLManagedTensorVersioned* tensor = to_dlpack_versioned(original);
  EXPECT_EQ(tensor->dl_tensor.device.device_type, kDLCUDA);
  EXPECT_EQ(tensor->dl_tensor.device.device_id, 1);
  tensor->dl_tensor.shape[0] = tensor->dl_tensor.strides[0] = 2;
  const Buffer view = from_dlpack(tensor);
  EXPECT_EQ(view.address(), original.address());
  EXPECT_EQ(values_of(view.to_host()), (Values{1, 3}));
}

TEST_F(Driver, RefusesTheWrongDevice) {
  Target target = target_named("sm_90");
  target.device = 1;
  EXPECT_TRUE(fails_with<CallError>([&] { compiled(y, {x, w}, target).run({xs.to_device(0), ws}); },
                                    {"'x' is on GPU 0", "runs on GPU 1"}));
  EXPECT_TRUE(fails_with<CallError>([&] { compile(Schedule({y}), {x, w}).run({xs.to_device(), ws}); }, {"the CPU"}));
  target.device = 2;
  EXPECT_TRUE(fails_with([&] { compiled(y, {x, w}, target); }, {"cannot use GPU 2", "CUDA_ERROR_INVALID_DEVICE"}));
  driver.capability = 86;
  EXPECT_TRUE(host_can_run(target_named("sm_80")));
  driver.calls.clear();
  EXPECT_FALSE(host_can_run(target_named("sm_90")));
  EXPECT_EQ(calls_of("cuDevicePrimaryCtxRetain"), 0);
  EXPECT_TRUE(fails_with([&] { compiled(y, {x, w}); }, {"capability 8.6", "sm_90"}));
}

TEST_F(Driver, NamesEachCallThatFails) {
  const Schedule schedule({y});
  const auto emulator = emulator_of(lowered_for_gpu(schedule));
  const auto work = [&] {
    const Kernel kernel = compile(schedule, {x, w}, {.target = target_named("sm_90")}).bind({ws});
    const Buffer input = xs.to_device(), output = Buffer(f32, {3}).to_device();
    kernel.run_on({}, {input}, {output});
    EXPECT_EQ(values_of(kernel.run({xs})[0]), ys);
    EXPECT_EQ(values_of(output.to_host()), ys);
  };
  driver.emulator = emulator;
  work();
  const std::vector<std::string> calls = driver.calls;
  // A destructor cannot report a failure, and gives up if it cannot make its context current.
  const auto gives_back = [&](size_t i) {
    return i < calls.size() && (calls[i] == "cuCtxSynchronize" || calls[i] == "cuMemFree_v2" ||
                                calls[i] == "cuModuleUnload" || calls[i] == "cuEventDestroy_v2");
  };
  for (size_t i = 0; i < calls.size(); ++i) {
    if (gives_back(i - 1) || gives_back(i) || gives_back(i + 1)) continue;
    driver = {.emulator = emulator, .failing_call = static_cast<int64_t>(i)};
    const char* log = calls[i] == "cuModuleLoadDataEx" ? "the assembler's log" : "";
    ASSERT_TRUE(fails_with(work, {calls[i], "a planted error", "CUDA_ERROR_UNKNOWN", log})) << "call " << i;
    ASSERT_EQ(driver.held(), held_before) << calls[i];
    ASSERT_EQ(driver.violations, std::vector<std::string>()) << calls[i];
  }
}

}  // namespace
}  // namespace weft::testing
