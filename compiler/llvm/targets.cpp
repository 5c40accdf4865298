// This file alone uses LLVM's C++ interface: the C one can't tell which CPUs exist, which features each has, or how
// fast each runs an instruction.

#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/llvm/cpu_features.h>
#include <weft/compiler/llvm/known_cpus.h>
#include <weft/compiler/llvm/module.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/host.h>
#include <weft/runtime/thread_choice.h>

#include <llvm/Config/llvm-config.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Triple.h>
#include <sys/auxv.h>

#include <algorithm>
#include <functional>
#include <optional>

namespace weft {
namespace {

constexpr int threads_elsewhere = 4;

#if LLVM_VERSION_MAJOR >= 22
using TripleArgument = llvm::Triple;
#else
using TripleArgument = std::string;
#endif

const llvm::Target* architecture(const std::string& triple) {
  std::string reason;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(TripleArgument(triple), reason);
  if (target == nullptr || !llvm::Triple(triple).isArch64Bit() || !llvm::Triple(triple).isLittleEndian()) {
    fail("cannot generate code for '{}': it is not a 64-bit little-endian target that LLVM knows", triple);
  }
  return target;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const std::string& triple, const std::string& cpu) {
  const llvm::Target* target = architecture(triple);
  const auto& name = TripleArgument(triple);
  // Asked for a CPU that it doesn't know, LLVM prints a complaint and may abort later.
  if (!std::unique_ptr<llvm::MCSubtargetInfo>(target->createMCSubtargetInfo(name, "", ""))->isCPUStringValid(cpu))
    return nullptr;
  std::unique_ptr<llvm::MCSubtargetInfo> info(target->createMCSubtargetInfo(name, cpu, ""));
  const bool is_32_bit = llvm::Triple(triple).isX86() && !info->checkFeatures("+64bit");
  return is_32_bit ? nullptr : std::move(info);
}

/// Of the features that code may use on this architecture, those for which `keep` holds.
template <class F>
std::vector<std::string> known_features(const llvm::Triple& triple, const F& keep) {
  std::vector<std::string> names;
  const auto add = [&](const auto& table) {
    for (const auto& feature : table) {
      if (keep(std::string(feature.name))) names.emplace_back(feature.name);
    }
  };
  if (triple.isX86()) add(cpu::x86_features);
  if (triple.isAArch64()) add(cpu::aarch64_features);
  return names;
}

llvm::Triple host_triple() { return llvm::Triple(MachineName(Target()).triple); }

const std::vector<std::string>& host_features() {
  static const std::vector<std::string> features = [] {
    const llvm::Triple triple = host_triple();
    // LLVM's list for these leaves out several, and what the CPU's name implies may have been switched off.
    if (triple.isAArch64()) return features_in_hwcaps(getauxval(cpu::hwcap), getauxval(cpu::hwcap2));
    const std::string listed = "," + take_message(LLVMGetHostCPUFeatures()) + ",";
    return known_features(triple,
                          [&](const std::string& name) { return listed.find(",+" + name + ",") != std::string::npos; });
  }();
  return features;
}

bool is_on_host(const std::string& feature) { return std::ranges::count(host_features(), feature) > 0; }

/// What LLVM's scheduling model of one CPU says about instructions, which go by LLVM's names for them.
class InstructionTimes {
 public:
  struct Time {
    double per_cycle;
    double latency;
  };

  explicit InstructionTimes(const MachineName& name)
      : cpu_(subtarget(name.triple, name.cpu)), instructions_(architecture(name.triple)->createMCInstrInfo()) {}

  /// Nothing if the CPU has no model, or its model doesn't cover the instruction.
  std::optional<Time> of(const std::string& instruction) const {
    const llvm::MCSchedModel& model = cpu_->getSchedModel();
    if (instruction.empty() || !model.hasInstrSchedModel()) return std::nullopt;
    for (unsigned code = 0; code < instructions_->getNumOpcodes(); ++code) {
      if (instructions_->getName(code) != instruction) continue;
      const llvm::MCSchedClassDesc& kind = *model.getSchedClassDesc(instructions_->get(code).getSchedClass());
      if (!kind.isValid() || kind.isVariant()) break;
      return Time{1 / llvm::MCSchedModel::getReciprocalThroughput(*cpu_, kind),
                  static_cast<double>(llvm::MCSchedModel::computeInstrLatency(*cpu_, kind))};
    }
    return std::nullopt;
  }

  double issue_width() const { return cpu_->getSchedModel().IssueWidth; }

 private:
  std::unique_ptr<llvm::MCSubtargetInfo> cpu_;
  std::unique_ptr<llvm::MCInstrInfo> instructions_;
};

/// One instruction of each kind on a whole vector of floats. Those that the CPU lacks are empty.
struct VectorInstructions {
  std::string multiply_add, multiply, add, shuffle, load, store, masked_store;
};

VectorInstructions vector_instructions(const Target& target, const llvm::Triple& triple, bool has_sve) {
  if (triple.isAArch64()) return {"FMLAv4f32", "", "", "ZIP1v4i32", "LDRQui", "STRQui", has_sve ? "ST1W_IMM" : ""};
  if (!triple.isX86()) return {};
  if (target.lane_masks) return {"VFMADD231PSZr", "", "", "VUNPCKLPSZrr", "VMOVUPSZrm", "VMOVUPSZmr", "VMOVUPSZmrk"};
  if (target.vector_bytes == 16) return {"", "MULPSrr", "ADDPSrr", "UNPCKLPSrr", "MOVUPSrm", "MOVUPSmr", ""};
  const char* multiply_add = target.fused_multiply_add ? "VFMADD231PSYr" : "";
  return {multiply_add, "VMULPSYrr", "VADDPSYrr", "VUNPCKLPSYrr", "VMOVUPSYrm", "VMOVUPSYmr", "VMASKMOVPSYmr"};
}

/// What the model leaves open keeps `Core`'s default.
Core modelled_core(const InstructionTimes& times, const VectorInstructions& instructions) {
  Core core;
  if (const auto fused = times.of(instructions.multiply_add)) {
    core.arithmetic_ports = fused->per_cycle;
    core.latency = fused->latency;
  } else if (const auto multiply = times.of(instructions.multiply), add = times.of(instructions.add); multiply && add) {
    // Such cores have a unit for each of the two, and a sum waits only for its additions.
    core.arithmetic_ports = 2 * std::min(multiply->per_cycle, add->per_cycle);
    core.latency = add->latency;
  }
  if (const auto shuffle = times.of(instructions.shuffle)) core.shuffle_ports = shuffle->per_cycle;
  if (const auto store = times.of(instructions.store)) core.store_ports = store->per_cycle;
  if (const auto masked = times.of(instructions.masked_store)) core.masked_store_cycles = 1 / masked->per_cycle;
  if (const auto load = times.of(instructions.load)) {
    core.load_ports = load->per_cycle;
    core.issue_width = times.issue_width();
  }
  return core;
}

ByteDots byte_dots_of(const Target& target) {
  const std::vector<std::string> features = features_of(target);
  const auto has = [&](std::string_view feature) { return std::ranges::count(features, feature) > 0; };
  if (has(target.lane_masks ? "avx512vnni" : "avxvnni")) return ByteDots::unsigned_by_signed;
  return has("dotprod") ? ByteDots::signed_by_signed : ByteDots::none;
}

/// All that the name of a CPU tells. LLVM must know the name.
Target describe(const std::string& cpu, const std::string& triple_or_empty) {
  Target target{.triple = triple_or_empty, .cpu = cpu};
  const MachineName name(target);
  const llvm::Triple triple(name.triple);
  const std::vector<std::string> features = features_of(target);
  const auto has = [&](std::string_view feature) { return std::ranges::count(features, feature) > 0; };
  target.lane_masks = has("avx512f") && has("avx512vl") && has("avx512bw");
  target.vector_bytes = target.lane_masks ? 64 : has("avx") ? 32 : 16;
  target.vector_registers = target.lane_masks || !triple.isX86() ? 32 : 16;
  target.fused_multiply_add = triple.isX86() ? has("fma") && has("f16c") : triple.isAArch64();
  target.byte_dots = byte_dots_of(target);
  set_known_caches(target);

  const VectorInstructions instructions = vector_instructions(target, triple, has("sve"));
  target.core = modelled_core(InstructionTimes(name), instructions);
  correct_core(target);
  // Part of a vector takes as long as all of it. With no instruction for that, each lane has a branch of its own.
  const double branches = instructions.masked_store.empty() ? target.vector_bytes / 4.0 : 0;
  target.core.masked_store_cycles = std::max({target.core.masked_store_cycles, 1 / target.core.store_ports, branches});
  return target;
}

Target gpu_named(const std::string& name, const std::string& triple) {
  constexpr const char* nvptx = "nvptx64-nvidia-cuda";
  if ((name != "sm_80" && name != "sm_90") || !(triple.empty() || triple == nvptx))
    fail("there is no GPU target '{}'. Choose sm_80 or sm_90, whose code also runs on later GPUs.", name);
  return {.triple = nvptx, .cpu = name, .fused_multiply_add = true, .threads = thread_count()};
}

Target detect_host() {
  Target host;
  const MachineName name(host);
  const Target named = subtarget(name.triple, name.cpu) ? describe(name.cpu, "") : Target();
  host.l1_bytes = named.l1_bytes;
  host.l2_bytes = named.l2_bytes;
  host.l3_bytes = named.l3_bytes;
  detect_caches(host);
  detect_vectors(host);
  host.byte_dots = byte_dots_of(host);
  // A hypervisor may hide the widest vectors, and a CPU that is newer than LLVM gets a generic name.
  if (host.vector_bytes == named.vector_bytes) host.core = named.core;
  return host;
}

}  // namespace

Target Target::host() {
  static const Target detected = detect_host();
  Target target = detected;
  target.threads = thread_count();
  return target;
}

std::vector<std::string> features_in_hwcaps(uint64_t first, uint64_t second) {
  std::vector<std::string> names;
  for (const cpu::HwcapFeature& feature : cpu::aarch64_features) {
    if ((((feature.entry == cpu::hwcap ? first : second) >> feature.bit) & 1) != 0) names.emplace_back(feature.name);
  }
  return names;
}

std::vector<std::string> features_of(const Target& target) {
  const MachineName name(target);
  const llvm::Triple triple(name.triple);
  if (target.cpu == "native") {
    if (triple.getArch() != host_triple().getArch())
      fail("the CPU 'native' is the host's, not one for {}", name.triple);
    return host_features();
  }
  const auto info = subtarget(name.triple, name.cpu);
  if (!info) fail("LLVM knows no 64-bit CPU named '{}' for {}", name.cpu, name.triple);
  return known_features(triple, [&](const std::string& wanted) {
    return std::ranges::any_of(info->getAllProcessorFeatures(), [&](const llvm::SubtargetFeatureKV& feature) {
      return wanted == feature.Key && info->hasFeature(feature.Value);
    });
  });
}

InstructionSet instruction_set_of(const Target& target) {
  const MachineName name(target);
  const llvm::Triple triple(name.triple);
  const bool is_native = target.cpu == "native";
  std::vector<std::string> switches;
  for (const std::string& feature : features_of(target)) switches.push_back("+" + feature);
  if (target.is_gpu()) return {name.cpu, "+ptx81"};  // the first with room for more than 512 parameters
  if (!triple.isX86() && !triple.isAArch64())
    return {name.cpu, is_native ? take_message(LLVMGetHostCPUFeatures()) : ""};
  if (is_native) {
    // One feature implies others, which a hypervisor may have hidden. Switching those off takes it along.
    for (const std::string& feature : known_features(triple, std::not_fn(is_on_host)))
      switches.push_back("-" + feature);
  }
  return {triple.isX86() ? "x86-64" : "generic", fmt::format("{}", fmt::join(switches, ","))};
}

Target target_named(const std::string& cpu, const std::string& triple) {
  if (cpu == "native" && triple.empty()) return Target::host();
  if (cpu == "native") fail("the CPU 'native' is the host's, and takes no triple");

  if (cpu.starts_with("sm_")) return gpu_named(cpu, triple);

  const std::string own_triple = host_triple().str();
  std::vector<std::string> triples = {own_triple, "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"};
  if (!triple.empty()) triples = {llvm::Triple::normalize(triple)};
  const auto found =
      std::ranges::find_if(triples, [&](const std::string& candidate) { return subtarget(candidate, cpu) != nullptr; });
  if (found == triples.end()) {
    fail(
        "LLVM knows no 64-bit CPU named '{}'. Some that it knows: native, x86-64, x86-64-v3, haswell, znver4, "
        "neoverse-n1.",
        cpu);
  }
  Target target = describe(cpu, *found != own_triple ? *found : "");
  // This machine's cores matter only to code that may run on it.
  target.threads = host_can_run(target) ? thread_count() : chosen_thread_count().value_or(threads_elsewhere);
  return target;
}

std::vector<std::string> features_missing_on_host(const Target& target) {
  const llvm::Triple wanted(MachineName(target).triple);
  if (wanted.getArch() != host_triple().getArch()) return {wanted.getArchName().str()};
  std::vector<std::string> missing = features_of(target);
  std::erase_if(missing, is_on_host);
  return missing;
}

void require_runnable(const Target& target) {
  if (target.is_gpu()) gpu::require_device(target);
  if (target.is_gpu() || target.cpu == "native") return;
  if (const auto missing = features_missing_on_host(target); !missing.empty())
    fail("this machine cannot run code for '{}': it lacks {}", target.cpu, fmt::join(missing, ", "));
}

bool host_can_run(const Target& target) {
  if (!target.is_gpu()) return features_missing_on_host(target).empty();
  try {
    gpu::require_device(target);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace weft
