// The tables hold the features whose instructions LLVM selects for ordinary code, under its names for them.

#include <weft/compiler/llvm/cpu_check.h>
#include <weft/compiler/llvm/targets.h>

#include <algorithm>
#include <array>
#include <map>

namespace weft {
namespace {

enum Register : uint8_t { eax, ebx, ecx, edx };

constexpr int64_t extended = 0x80000000;

/// The bits of XCR0 by which the system says that it saves these registers.
constexpr int64_t ymm = 0x6, zmm = 0xe6, apx = 1 << 19;

struct CpuidFeature {
  std::string_view name;
  int64_t leaf;
  int subleaf;
  Register word;
  int bit;
  int64_t state = 0;
};

constexpr auto x86_features = std::to_array<CpuidFeature>({
    {"sse3", 1, 0, ecx, 0},
    {"ssse3", 1, 0, ecx, 9},
    {"sse4.1", 1, 0, ecx, 19},
    {"sse4.2", 1, 0, ecx, 20},
    {"movbe", 1, 0, ecx, 22},
    {"popcnt", 1, 0, ecx, 23},
    {"avx", 1, 0, ecx, 28, ymm},
    {"fma", 1, 0, ecx, 12, ymm},
    {"f16c", 1, 0, ecx, 29, ymm},
    {"avx2", 7, 0, ebx, 5, ymm},
    {"bmi", 7, 0, ebx, 3},
    {"bmi2", 7, 0, ebx, 8},
    {"avx512f", 7, 0, ebx, 16, zmm},
    {"avx512dq", 7, 0, ebx, 17, zmm},
    {"avx512ifma", 7, 0, ebx, 21, zmm},
    {"avx512cd", 7, 0, ebx, 28, zmm},
    {"avx512bw", 7, 0, ebx, 30, zmm},
    {"avx512vl", 7, 0, ebx, 31, zmm},
    {"avx512vbmi", 7, 0, ecx, 1, zmm},
    {"avx512vbmi2", 7, 0, ecx, 6, zmm},
    {"gfni", 7, 0, ecx, 8},
    {"avx512vnni", 7, 0, ecx, 11, zmm},
    {"avx512bitalg", 7, 0, ecx, 12, zmm},
    {"avx512vpopcntdq", 7, 0, ecx, 14, zmm},
    {"avx512fp16", 7, 0, edx, 23, zmm},
    {"avxvnni", 7, 1, eax, 4, ymm},
    {"avx512bf16", 7, 1, eax, 5, zmm},
    {"avxifma", 7, 1, eax, 23, ymm},
    {"avxvnniint8", 7, 1, edx, 4, ymm},
    {"avxneconvert", 7, 1, edx, 5, ymm},
    {"avxvnniint16", 7, 1, edx, 10, ymm},
    {"egpr", 7, 1, edx, 21, apx},
    {"lzcnt", extended + 1, 0, ecx, 5},
    {"sse4a", extended + 1, 0, ecx, 6},
    {"xop", extended + 1, 0, ecx, 11, ymm},
    {"fma4", extended + 1, 0, ecx, 16, ymm},
    {"tbm", extended + 1, 0, ecx, 21},
});

/// Entries of Linux's auxiliary vector.
constexpr int hwcap = 16, hwcap2 = 26;

struct HwcapFeature {
  std::string_view name;
  int entry;
  int bit;
};

constexpr auto aarch64_features = std::to_array<HwcapFeature>({
    {"neon", hwcap, 1},
    {"lse", hwcap, 8},
    {"fullfp16", hwcap, 10},
    {"rdm", hwcap, 12},
    {"complxnum", hwcap, 14},
    {"dotprod", hwcap, 20},
    {"sve", hwcap, 22},
    {"fp16fml", hwcap, 23},
    {"sve2", hwcap2, 1},
    {"i8mm", hwcap2, 13},
    {"bf16", hwcap2, 14},
});

/// Whether the machine has each feature.
using Presence = std::vector<std::pair<std::string_view, Expr>>;

Expr has_bit(const Expr& word, int bit) { return ((word >> bit) & 1) != 0; }

/// Runs an instruction that takes eax and ecx, and returns the four registers.
std::array<Expr, 4> run_instruction(Routine& routine, std::string_view instruction, int64_t in_eax, int64_t in_ecx) {
  constexpr std::string_view constraints = "={ax},={bx},={cx},={dx},{ax},{cx}";
  const Builder& out = routine.out();
  LLVMTypeRef word = out.module().type(i32);
  std::array words = {word, word, word, word};
  LLVMTypeRef type =
      LLVMFunctionType(LLVMStructTypeInContext(out.module().context(), words.data(), 4, 0), words.data(), 2, 0);
  Value code = LLVMGetInlineAsm(type, instruction.data(), instruction.size(), constraints.data(), constraints.size(), 1,
                                0, LLVMInlineAsmDialectATT, 0);
  std::array args = {LLVMConstInt(word, in_eax, 0), LLVMConstInt(word, in_ecx, 0)};
  Value results = LLVMBuildCall2(out.get(), type, code, args.data(), args.size(), "");
  std::array<Expr, 4> registers;
  for (unsigned i = 0; i < 4; ++i)
    registers[i] = routine.of(LLVMBuildExtractValue(out.get(), results, i, "")) & int64_t{0xffffffff};
  return registers;
}

Presence read_cpuid(Routine& routine) {
  // A hypervisor takes microseconds to answer, so each leaf is read once.
  std::map<std::pair<int64_t, int>, std::array<Expr, 4>> leaves;
  const auto cpuid = [&](int64_t leaf, int subleaf, Register word) {
    const auto [entry, added] = leaves.try_emplace({leaf, subleaf});
    if (added) entry->second = run_instruction(routine, "cpuid", leaf, subleaf);
    return entry->second[word];
  };
  constexpr int has_xgetbv = 27;
  const Expr cell = routine.on_stack({0});
  routine.when(has_bit(cpuid(1, 0, ecx), has_xgetbv),
               [&] { routine.store(cell, run_instruction(routine, "xgetbv", 0, 0)[eax]); });
  const Expr saved = routine.load(cell);

  Presence presence;
  for (const CpuidFeature& feature : x86_features) {
    // The first leaf of each range gives its last, past which the answers mean nothing.
    const Expr exists = cpuid(feature.leaf & extended, 0, eax) >= feature.leaf;
    presence.emplace_back(feature.name, exists &&
                                            has_bit(cpuid(feature.leaf, feature.subleaf, feature.word), feature.bit) &&
                                            (saved & feature.state) == feature.state);
  }
  return presence;
}

Presence read_hwcaps(Routine& routine) {
  Presence presence;
  for (const HwcapFeature& feature : aarch64_features) {
    Value word = routine.call("getauxval", routine.out().module().type(i64), {routine.value(feature.entry)});
    presence.emplace_back(feature.name, has_bit(routine.of(word), feature.bit));
  }
  return presence;
}

}  // namespace

void require_cpu(Routine& routine) {
  const Module& module = routine.out().module();
  const std::vector<std::string> wanted = features_of(module.target());
  Routine::Message message = {"this machine cannot run code for '" + cpu_name(module.target()) + "': it lacks"};
  Expr all = true;
  for (const auto& [name, present] : routine.is_x86() ? read_cpuid(routine) : read_hwcaps(routine)) {
    if (std::ranges::count(wanted, name) == 0) continue;
    all = all && present;
    message.emplace_back(LLVMBuildSelect(routine.out().get(), routine.value(present), module.add_constant(""),
                                         module.add_constant(" " + std::string(name)), ""));
  }
  routine.require(all, Status::unsupported_cpu, message);
}

}  // namespace weft
