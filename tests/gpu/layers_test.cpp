// The benchmark's layers, by the emulator's counts and by NVIDIA's assembler.

#include <weft/ops/workload.h>

#include <nlohmann/json.hpp>

#include <regex>

#include "run_emulated.h"
#include "support/errors.h"
#include "support/process.h"
#include "support/temporary_directory.h"

namespace weft::testing {
namespace {

struct Layer {
  std::string name;
  Schedule schedule;
  bool is_window;  ///< pooling, col2im or a depthwise convolution
  int64_t results;
};

std::vector<Layer> layers_at(int batch) {
  std::vector<Layer> layers;
  for (WorkloadLine line : read_workloads(WEFT_SOURCE_DIR "/benchmarks/layers.jsonl")) {
    nlohmann::json json = nlohmann::json::parse(line.text);
    if (json["op"] != "MatMul") json["inputs"][0][0] = json["inputs"][0][0].get<int>() * batch;
    line.text = json.dump();
    const Workload workload = build_workload(line);
    const bool is_window = workload.inputs.size() == 1 || line.name.find("depthwise") != std::string::npos;
    int64_t results = 1;
    for (const int64_t extent : workload.outputs[0].extents()) results *= extent;
    layers.push_back(
        {line.name, auto_schedule(workload.outputs, {.target = target_named("sm_90")}), is_window, results});
  }
  return layers;
}

TEST(GpuLayers, WindowsUseTheSectorsThatTheyRequest) {
  for (const int batch : {1, 32}) {
    for (const Layer& layer : layers_at(batch)) {
      if (!layer.is_window) continue;
      const std::vector<Explanation::Launch> launches = explain(layer.schedule).launches;
      ASSERT_EQ(launches.size(), 1) << layer.name;
      EXPECT_GE(launches[0].sector_use, 0.8) << layer.name << " at batch " << batch;
    }
  }
}

TEST(GpuLayers, ContractionsReadTheirTilesWithNoConflicts) {
  int tiled = 0;
  for (const Layer& layer : layers_at(32)) {
    if (layer.schedule.to_cpp().find("reindex") == std::string::npos) continue;
    ++tiled;
    // One conflict in the inner loop would come again for each term. The finished tile is read once.
    EXPECT_LE(explain(layer.schedule).launches.back().read_conflicts, layer.results / 32) << layer.name;
  }
  EXPECT_EQ(tiled, 22);  // all dense layers but the two with under 8 output channels
}

TEST(GpuLayers, AssembleWithNoSpills) {
  if (std::string_view(WEFT_PTXAS).empty()) GTEST_SKIP() << "ptxas is not installed";
  const TemporaryDirectory folder;
  for (const auto& [target, batch] : {std::pair("sm_80", 1), {"sm_90", 1}, {"sm_80", 32}, {"sm_90", 32}}) {
    for (const Layer& layer : layers_at(batch)) {
      const std::string file = folder.write("layer.ptx", ptx_of(layer.schedule, target));
      const Outcome outcome = run_program({WEFT_PTXAS, "-v", "-arch", target, "-o", folder / "layer.cubin", file});
      EXPECT_EQ(outcome.status, 0) << layer.name << outcome.err;
      EXPECT_TRUE(contains(outcome.err, {" 0 bytes spill stores"})) << layer.name;
      EXPECT_FALSE(std::regex_search(outcome.err, std::regex(R"([1-9]\d* bytes (spill|stack))")))
          << layer.name << outcome.err;
    }
  }
}

}  // namespace
}  // namespace weft::testing
