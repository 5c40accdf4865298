#include <weft/tuner/log.h>
#include <weft/weft.h>

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "support/engines.h"
#include "support/errors.h"

namespace weft::testing {
namespace {

class GpuCommands : public Command {
 protected:
  Outcome on_gpu(const std::string& command, std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {command, source, "--target", "sm_90"});
    return weft(arguments);
  }

  std::string source = folder.write("cases.jsonl", R"({"name": "a", "op": "MatMul", "inputs": [[48, 32], [32, 64]]})");
};

TEST_F(GpuCommands, RunAndBenchOnTheEmulator) {
  const Outcome run = on_gpu("run", {"--engine", "emulator", "--output-dir", folder / "gpu"});
  ASSERT_EQ(run.status, 0) << run.err;
  ASSERT_EQ(weft({"run", source, "--engine", "interpreter", "--output-dir", folder / "oracle"}).status, 0);
  EXPECT_TRUE(matches(read_npy(folder / "gpu/output_0.npy"), read_npy(folder / "oracle/output_0.npy"), 0, 1e-5));

  const Outcome bench = on_gpu("bench", {"--engine", "emulator", "--json", "--seconds", "0.01"});
  ASSERT_EQ(bench.status, 0) << bench.err;
  EXPECT_TRUE(contains(bench.err, {"say nothing of a GPU's"}));
  EXPECT_EQ(nlohmann::json::parse(bench.out)["verified"], true);
  EXPECT_EQ(nlohmann::json::parse(bench.out)["emulated"], true);
}

TEST_F(GpuCommands, ShowAndExplainNeedNoDevice) {
  const Outcome shown = on_gpu("show", {"--stage", "asm", "--case", "a"});
  EXPECT_TRUE(shown.out.starts_with("//")) << shown.out;
  EXPECT_TRUE(contains(shown.out, {".target sm_90", ".entry"}));
  EXPECT_TRUE(contains(on_gpu("show", {"--stage", "barriers"}).out, {"barrier"}));
  EXPECT_TRUE(contains(on_gpu("explain", {}).out, {"blocks", "sectors", "conflicts"}));
  EXPECT_GT(nlohmann::json::parse(on_gpu("explain", {"--json"}).out)["launches"].back()["shared_bytes"], 0);
}

TEST_F(GpuCommands, TuneOnTheEmulator) {
  const Outcome tuned = on_gpu("tune", {"--engine", "emulator", "--trials", "3", "--log", folder / "log.jsonl"});
  ASSERT_EQ(tuned.status, 0) << tuned.err;
  for (const Record& record : read_log(folder / "log.jsonl", {})) {
    EXPECT_TRUE(record.trial.status == Trial::Status::measured || record.trial.status == Trial::Status::cut_short);
    EXPECT_TRUE(contains(record.trial.schedule, {"bind"}));
  }
}

TEST_F(GpuCommands, SayWhatIsMissing) {
  EXPECT_TRUE(
      contains(weft({"run", source, "--engine", "emulator", "--output-dir", folder / "out"}).err, {"--target sm_80"}));
  EXPECT_TRUE(contains(weft({"show", source, "--stage", "asm", "--target", "sm_75"}).err, {"Choose sm_80 or sm_90"}));
  EXPECT_TRUE(contains(on_gpu("export", {"--output", folder / "kernel"}).err, {"GPU"}));
  if (host_can_run(target_named("sm_80"))) GTEST_SKIP() << "this machine has a GPU";
  const Outcome run = on_gpu("run", {"--output-dir", folder / "out"});
  EXPECT_EQ(run.status, 1);
  EXPECT_TRUE(contains(run.err, {"--engine emulator"}));
}

}  // namespace
}  // namespace weft::testing
