// Exported kernels as they are deployed: in C programs, natively and under emulation.

#include <weft/runtime/files.h>
#include <weft/weft.h>

#include <fmt/format.h>

#include <cstring>
#include <filesystem>

#include "support/errors.h"
#include "support/process.h"
#include "support/temporary_directory.h"
#include "support/values.h"

namespace weft::testing {
namespace {

bool is_installed(const std::string& program) { return run_program({"sh", "-c", "command -v " + program}).status == 0; }

/// An operator of float32 tensors, whose first input is the one that is not a parameter.
struct Layer {
  std::vector<Tensor> inputs;
  Tensor output;

  /// Small integers, on which every schedule and CPU must agree exactly.
  std::vector<Buffer> data() const {
    std::vector<Buffer> buffers;
    for (const Tensor& input : inputs)
      buffers.push_back(
          Buffer::of(f32, input.extents(), values_of(random_buffer(i32, input.extents(), buffers.size()))));
    return buffers;
  }

  Schedule schedule(const Target& target) const {
    return auto_schedule({output}, {.target = target, .inexact = false});
  }
};

Layer convolution() {
  Tensor x = placeholder("x", f32, {1, 5, 9, 11}), w = parameter("w", f32, {19, 5, 3, 3}),
         b = parameter("b", f32, {19});
  return {{x, w, b}, conv(x, w, b, {.pads = {1, 1, 1, 1}})};
}

Layer transposed_convolution() {
  Tensor x = placeholder("x", f32, {1, 6, 5, 7}), w = parameter("w", f32, {6, 9, 4, 4});
  return {{x, w}, conv_transpose(x, w, {.strides = {2, 2}, .pads = {1, 1, 1, 1}})};
}

Layer pooling() {
  Tensor x = placeholder("x", f32, {1, 3, 13, 21});
  return {{x}, max_pool(x, {.kernel_shape = {3, 3}, .strides = {2, 2}, .pads = {1, 1, 1, 1}})};
}

/// Of bytes, many of which have saturated at the ends of their range. Float32 holds every sum.
Layer integer_product(DType first, DType second) {
  const Tensor x = placeholder("x", f32, {13, 70}), w = parameter("w", f32, {70, 19});
  const Tensor a = compute("a", x.shape(), [&](Expr i, Expr k) { return cast(first, x(i, k) * 90); });
  const Tensor b = compute("b", w.shape(), [&](Expr k, Expr j) { return cast(second, w(k, j) * 90); });
  const Axis k = reduce_axis("k", 70);
  return {{x, w}, compute("y", {13, 19}, [&](Expr i, Expr j) {
            return cast(f32, sum((cast(i32, a(i, k)) - 7) * cast(i32, b(k, j)), {k}));
          })};
}

std::string c_tensor(const std::string& name, const Buffer& buffer) {
  std::string shape, values;
  for (const int64_t extent : buffer.shape()) shape += fmt::format("{},", extent);
  for (const double value : values_of(buffer)) values += fmt::format("{},", value);
  return fmt::format(
      "static float {0}_data[] = {{{1}}};\nstatic int64_t {0}_shape[] = {{{2}}};\n"
      "static DLTensor {0} = {{{0}_data, {{kDLCPU, 0}}, {3}, {{kDLFloat, 32, 1}}, {0}_shape, NULL, 0}};\n",
      name, values, shape, buffer.rank());
}

class CProgram : public ::testing::Test {
 protected:
  /// Builds `program`, which writes the layer's output to standard output, or its error to standard error.
  void build(const Layer& layer, const Target& target, std::vector<std::string> compiler = {"cc"}) {
    export_kernel(layer.schedule(target), layer.inputs, folder / "layer", {.target = target});
    const std::vector<Buffer> data = layer.data();
    std::string tensors = c_tensor("x", data[0]) + c_tensor("y", Buffer(f32, layer.output.extents())), parameters;
    for (size_t i = 1; i < data.size(); ++i) {
      tensors += c_tensor(fmt::format("p{}", i), data[i]);
      parameters += fmt::format("&p{}, ", i);
    }
    link(fmt::format(R"(#include <stdio.h>
#include "layer.h"
{}
int main(void) {{
  layer_kernel* kernel;
  weft_error error;
  int status = layer_bind(&kernel, {}NULL, &error);
  if (status == WEFT_OK) status = layer_run(kernel, &x, &y, NULL, &error);
  if (status == WEFT_OK) fwrite(y_data, sizeof y_data, 1, stdout);
  if (status != WEFT_OK) fputs(error.message, stderr);
  layer_free(kernel);
  return status;
}})",
                     tensors, parameters),
         std::move(compiler));
  }

  /// Builds `program` from this text and the exported "layer".
  void link(const std::string& text, std::vector<std::string> compiler) {
    const std::string source = folder.write("main.c", text);
    compiler.insert(compiler.end(),
                    {"-std=c99", "-Wall", "-Werror", "-pedantic", source, folder / "layer.o", "-o", program});
    const Outcome built = run_program(compiler);
    ASSERT_EQ(built.status, 0) << built.err;
  }

  static void expect_output(const Outcome& outcome, const Buffer& expected) {
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    ASSERT_EQ(std::ssize(outcome.out), expected.bytes());
    const Buffer result(f32, expected.shape());
    std::memcpy(result.data(), outcome.out.data(), outcome.out.size());
    EXPECT_EQ(values_of(result), values_of(expected));
  }

  static void expect_interpreters_output(const Outcome& outcome, const Layer& layer) {
    expect_output(outcome, interpret({layer.output}, layer.inputs, layer.data())[0]);
  }

  TemporaryDirectory folder;
  std::string program = folder / "program";
};

TEST_F(CProgram, GetsTheJitsResultWithOnlyTheCLibrary) {
  const Layer layer = convolution();
  build(layer, Target::host());
  const Outcome outcome = run_program({program});
  expect_output(outcome, compile(layer.schedule(Target::host()), layer.inputs).run(layer.data())[0]);
  expect_interpreters_output(outcome, layer);

  const std::string libraries = run_program({"ldd", program}).out;
  EXPECT_TRUE(contains(libraries, {"libc.so"}));
  for (const char* name : {"libLLVM", "libweft", "libstdc++", "libtbb"}) EXPECT_FALSE(contains(libraries, {name}));
}

TEST_F(CProgram, RunsOnAArch64WithNeon) {
  if (!is_installed("aarch64-linux-gnu-gcc") || !is_installed("qemu-aarch64"))
    GTEST_SKIP() << "needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user";
  for (const Layer& layer : {convolution(), transposed_convolution(), pooling()}) {
    SCOPED_TRACE(layer.output.name());
    build(layer, target_named("cortex-a53"), {"aarch64-linux-gnu-gcc", "-static"});
    expect_interpreters_output(run_program({"qemu-aarch64", "-cpu", "cortex-a53", program}), layer);
    const std::string code = run_program({"aarch64-linux-gnu-objdump", "-d", folder / "layer.o"}).out;
    EXPECT_NE(code.find(".4s"), std::string::npos) << "no instruction works on four lanes";
  }
}

TEST_F(CProgram, MultipliesBytesExactlyOnAArch64) {
  if (!is_installed("aarch64-linux-gnu-gcc") || !is_installed("qemu-aarch64"))
    GTEST_SKIP() << "needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user";
  for (const auto& [cpu, first, second, instruction] :
       {std::tuple("neoverse-n1", u8, i8, "sdot"), std::tuple("neoverse-n1", i8, i8, "sdot"),
        std::tuple("neoverse-n1", u8, u8, "udot"), std::tuple("cortex-a53", u8, i8, "mla")}) {
    const Layer layer = integer_product(first, second);
    build(layer, target_named(cpu), {"aarch64-linux-gnu-gcc", "-static"});
    expect_interpreters_output(run_program({"qemu-aarch64", "-cpu", cpu, program}), layer);
    EXPECT_TRUE(contains(run_program({"aarch64-linux-gnu-objdump", "-d", folder / "layer.o"}).out, {instruction}));
  }
}

TEST_F(CProgram, NamesTheFeaturesThatAnAArch64CpuLacks) {
  if (!is_installed("aarch64-linux-gnu-gcc") || !is_installed("qemu-aarch64"))
    GTEST_SKIP() << "needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user";
  const Layer layer = pooling();
  build(layer, target_named("neoverse-n1"), {"aarch64-linux-gnu-gcc", "-static"});
  const Outcome outcome = run_program({"qemu-aarch64", "-cpu", "cortex-a53", program});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.err, "this machine cannot run code for 'neoverse-n1': it lacks lse fullfp16 rdm dotprod");
  expect_interpreters_output(run_program({"qemu-aarch64", "-cpu", "max", program}), layer);

  // This CPU has instructions that Debian 12's emulator lacks, and that the check doesn't know.
  build(layer, target_named("ampere1b"), {"aarch64-linux-gnu-gcc", "-static"});
  expect_interpreters_output(run_program({"qemu-aarch64", "-cpu", "max", program}), layer);
}

#ifdef __x86_64__
TEST_F(CProgram, NamesTheFeaturesThatAnX86CpuLacks) {
  if (!is_installed("qemu-x86_64")) GTEST_SKIP() << "needs qemu-user";
  const Layer layer = convolution();
  build(layer, target_named("haswell"));
  // The emulator traps on instructions that its CPU lacks, so this also shows that the check uses none.
  Outcome outcome = run_program({"qemu-x86_64", "-cpu", "Opteron_G1", program});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(contains(outcome.err, {"cannot run code for 'haswell': it lacks", " ssse3 ", " fma ", " avx2 "}));

  outcome = run_program({"qemu-x86_64", "-cpu", "Haswell,-bmi2", program});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_TRUE(outcome.err.ends_with("it lacks bmi2")) << outcome.err;

  build(layer, target_named("x86-64"));
  expect_interpreters_output(run_program({"qemu-x86_64", "-cpu", "Opteron_G1", program}), layer);
}
#endif

/// Makes a subnormal number, with flush-to-zero on and a pool that sets flush-to-zero and walks the stack. Prints the
/// result's bits, whether the modes were kept, and whether the walk got from the pool back to `main`'s caller.
constexpr const char* prying_host = R"(#include <stdio.h>
#include <unwind.h>
#include "layer.h"
#ifdef __x86_64__
static unsigned long mode(void) { return __builtin_ia32_stmxcsr() & ~0x3fu; }
static void set_mode(unsigned long bits) { __builtin_ia32_ldmxcsr(bits); }
static const unsigned long flushing = 0x9fc0;
#else
static unsigned long mode(void) { return __builtin_aarch64_get_fpcr(); }
static void set_mode(unsigned long bits) { __builtin_aarch64_set_fpcr(bits); }
static const unsigned long flushing = 1 << 24;
#endif
static void* above_main;
static int kept = 1, unwound = 0;
static _Unwind_Reason_Code visit(struct _Unwind_Context* frame, void* unused) {
  unwound |= _Unwind_GetIP(frame) == (_Unwind_Ptr)above_main;
  return _URC_NO_REASON;
}
static void parallel_for(const weft_pool* pool, int64_t count, weft_task task, void* closure) {
  const unsigned long own = mode();
  _Unwind_Backtrace(visit, NULL);
  set_mode(flushing);
  task(closure, 0, count, 0);
  kept &= mode() == flushing;
  set_mode(own);
}
int main(void) {
  uint32_t in[2] = {0x01000004, 0x01000004}, out[2];
  int64_t shape = 2;
  DLTensor x = {in, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &shape, NULL, 0}, y = x;
  weft_pool pool = {parallel_for, NULL, 1};
  layer_kernel* kernel;
  y.data = out;
  above_main = __builtin_return_address(0);
  set_mode(flushing);
  if (layer_bind(&kernel, &pool, NULL) != WEFT_OK || layer_run(kernel, &x, &y, &pool, NULL) != WEFT_OK) return 1;
  printf("%08x kept=%d unwound=%d", out[1], kept && mode() == flushing, unwound);
  return 0;
})";

TEST_F(CProgram, KeepsSubnormalsAndCanBeUnwound) {
  const Tensor x = placeholder("x", f32, {2});
  const Tensor quarter = compute("quarter", {2}, [&](Expr i) { return x(i) * 0.25; });
  const Tensor y = compute("y", {2}, [&](Expr i) { return quarter(i) * 0.5; });
  Schedule schedule({y});
  schedule[y].parallel(schedule[y].axes()[0]);
  const std::string expected = "00200001 kept=1 unwound=1";
  export_kernel(schedule, {x}, folder / "layer");
  link(prying_host, {"cc"});
  EXPECT_EQ(run_program({program}).out, expected);

  if (!is_installed("aarch64-linux-gnu-gcc") || !is_installed("qemu-aarch64"))
    GTEST_SKIP() << "needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user";
  export_kernel(schedule, {x}, folder / "layer", {.target = target_named("cortex-a53")});
  link(prying_host, {"aarch64-linux-gnu-gcc", "-static"});
  EXPECT_EQ(run_program({"qemu-aarch64", "-cpu", "cortex-a53", program}).out, expected);
}

TEST_F(CProgram, LinksSeveralKernelsWhateverTheirNames) {
  const Expr n = size_var("n */\n#error \\");
  const Tensor a = placeholder("int", f32, {n}), b = placeholder("int!", f32, {n});
  const Tensor y = compute("größe", {n}, [&](Expr i) { return a(i) + b(i); });
  export_kernel(Schedule({y}), {a, b}, folder / "3x3 conv.v2");
  export_kernel(Schedule({y}), {a, b}, folder / "other", {.name = "__a-b__"});
  EXPECT_TRUE(contains(read_file(folder / "other.h"), {"in_int,", "in_int_2,", "out_gr_e,"}));
  const std::string source = folder.write("main.c", R"(#include "3x3 conv.v2.h"
#include "other.h"
int main(void) {
  weft_3x3_conv_v2_kernel* first;
  a_b_kernel* second;
  return weft_3x3_conv_v2_bind(&first, NULL, NULL) + a_b_bind(&second, NULL, NULL);
})");
  for (const char* compiler : {"cc", "c++"}) {
    const Outcome built = run_program(
        {compiler, "-Wall", "-Werror", source, folder / "3x3 conv.v2.o", folder / "other.o", "-o", program});
    ASSERT_EQ(built.status, 0) << built.err;
    EXPECT_EQ(run_program({program}).status, 0);
  }
}

TEST_F(CProgram, AFailedExportLeavesNoFile) {
  const Layer layer = pooling();
  const auto exporting = [&](const std::string& prefix, const ExportOptions& options) {
    return [=] { export_kernel(Schedule({layer.output}), layer.inputs, prefix, options); };
  };
  EXPECT_TRUE(fails_with(exporting(folder / "", {}), {"must end in a name"}));
  EXPECT_TRUE(fails_with(exporting(folder / "k", {.shared = true, .linker = folder / "absent"}),
                         {"cannot run the linker", "absent", "No such file"}));
  EXPECT_TRUE(fails_with(exporting(folder / "k", {.shared = true, .linker = "false"}), {"the linker 'false' failed"}));
  EXPECT_TRUE(fails_with(exporting(folder / "k", {.parameters = {Buffer(f32, {1})}}), {"expected 0 parameters"}));
  EXPECT_TRUE(fails_with(exporting(folder / "k", {.target = target_named("apple-m1", "arm64-apple-darwin")}),
                         {"cannot export for", "Linux"}));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace weft::testing
