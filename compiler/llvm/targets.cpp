// Which features a named CPU has is the one thing that LLVM's C interface doesn't tell.

#include <weft/compiler/llvm/module.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/runtime/fail.h>

#include <llvm/Config/llvm-config.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Triple.h>

#include <algorithm>
#include <sstream>

namespace weft {
namespace {

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const std::string& triple, const std::string& cpu) {
#if LLVM_VERSION_MAJOR >= 22
  const llvm::Triple name(triple);
#else
  const std::string& name = triple;
#endif
  std::string reason;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(name, reason);
  if (target == nullptr || !llvm::Triple(triple).isArch64Bit() || !llvm::Triple(triple).isLittleEndian()) {
    fail("cannot generate code for '{}': it is not a 64-bit little-endian target that LLVM knows", triple);
  }
  // Asked for a CPU that it doesn't know, LLVM prints a complaint and may abort later.
  if (!std::unique_ptr<llvm::MCSubtargetInfo>(target->createMCSubtargetInfo(name, "", ""))->isCPUStringValid(cpu))
    return nullptr;
  std::unique_ptr<llvm::MCSubtargetInfo> info(target->createMCSubtargetInfo(name, cpu, ""));
  const bool is_32_bit = llvm::Triple(triple).isX86() && !info->checkFeatures("+64bit");
  return is_32_bit ? nullptr : std::move(info);
}

/// Whether generated code may use the instructions of this feature.
bool is_used_by_code(std::string_view feature) {
  constexpr std::array families = {"sse",      "ssse",    "avx",  "fma",  "f16c", "bmi", "lzcnt", "popcnt",
                                   "movbe",    "xop",     "tbm",  "gfni", "egpr", "ndd", "neon",  "sve",
                                   "fullfp16", "dotprod", "i8mm", "bf16", "lse",  "rdm"};
  return std::ranges::any_of(families, [&](std::string_view family) { return feature.starts_with(family); }) &&
         feature.find("-unaligned") == std::string_view::npos;
}

}  // namespace

std::vector<std::string> features_of(const Target& target) {
  const MachineName name(target);
  std::vector<std::string> features;
  std::istringstream listed(name.features);
  for (std::string feature; std::getline(listed, feature, ',');) {
    if (feature.starts_with('+')) features.push_back(feature.substr(1));
  }
  if (target.cpu == "native") return features;
  const auto info = subtarget(name.triple, name.cpu);
  if (!info) fail("LLVM knows no 64-bit CPU named '{}' for {}", name.cpu, name.triple);
  for (const llvm::SubtargetFeatureKV& feature : info->getAllProcessorFeatures()) {
    if (info->hasFeature(feature.Value)) features.emplace_back(feature.Key);
  }
  return features;
}

Target target_named(const std::string& cpu, const std::string& triple) {
  Target target = Target::host();
  const std::string host_triple = MachineName(target).triple;
  if (cpu == "native" && triple.empty()) return target;
  if (cpu == "native") fail("the CPU 'native' is the host's, and takes no triple");

  std::vector<std::string> triples = {host_triple, "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"};
  if (!triple.empty()) triples = {llvm::Triple::normalize(triple)};
  const auto found =
      std::ranges::find_if(triples, [&](const std::string& candidate) { return subtarget(candidate, cpu) != nullptr; });
  if (found == triples.end()) {
    fail(
        "LLVM knows no 64-bit CPU named '{}'. Some that it knows: native, x86-64, x86-64-v3, haswell, znver4, "
        "neoverse-n1.",
        cpu);
  }
  target.cpu = cpu;
  if (*found != host_triple) target.triple = *found;

  const std::vector<std::string> features = features_of(target);
  const auto has = [&](std::string_view feature) { return std::ranges::count(features, feature) > 0; };
  const bool is_x86 = llvm::Triple(*found).isX86();
  target.lane_masks = has("avx512f") && has("avx512vl") && has("avx512bw");
  target.vector_bytes = target.lane_masks ? 64 : has("avx") ? 32 : 16;
  target.vector_registers = target.lane_masks || !is_x86 ? 32 : 16;
  target.fused_multiply_add = is_x86 ? has("fma") && has("f16c") : llvm::Triple(*found).isAArch64();
  return target;
}

std::vector<std::string> features_missing_on_host(const Target& target) {
  const MachineName host(Target::host());
  const llvm::Triple wanted(MachineName(target).triple);
  if (wanted.getArch() != llvm::Triple(host.triple).getArch()) return {wanted.getArchName().str()};
  // The host's list names each instruction set that it lacks. Features beyond those only tune the code, and code
  // generation uses none of the system's and cryptography's.
  std::vector<std::string> missing = features_of(target);
  std::erase_if(missing, [&](const std::string& feature) {
    return !is_used_by_code(feature) || ("," + host.features + ",").find(",-" + feature + ",") == std::string::npos;
  });
  return missing;
}

bool host_can_run(const Target& target) { return features_missing_on_host(target).empty(); }

}  // namespace weft
