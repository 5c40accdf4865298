#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace weft {

struct MachineModel;

/// Facts about one core, for vectors of the target's width. A port starts one instruction a cycle.
struct Core {
  double arithmetic_ports = 2;  ///< that multiply and add floats
  double shuffle_ports = 1;
  double load_ports = 2;
  double store_ports = 1;
  double issue_width = 4;          ///< instructions a cycle, in all
  double latency = 4;              ///< cycles, of a multiply-add
  double masked_store_cycles = 1;  ///< between two stores of part of a vector

  bool operator==(const Core&) const = default;
};

/// The instructions that add four products of bytes to a 32-bit lane.
enum class ByteDots : uint8_t {
  none,
  unsigned_by_signed,  ///< x86's VNNI
  signed_by_signed,    ///< Arm's `sdot`
};

/// The machine that code is scheduled and compiled for. `target_named` describes any CPU that LLVM knows, and GPUs.
struct Target {
  std::string triple;          ///< LLVM's target triple; empty for the host's
  std::string cpu = "native";  ///< LLVM's name of the CPU; "native" for the host with all its features
  int vector_bytes = 16;
  int vector_registers = 16;
  bool fused_multiply_add = false;
  bool lane_masks = false;               ///< mask registers, as in AVX-512: masked stores are as cheap as plain ones
  int64_t l1_bytes = int64_t{32} << 10;  ///< data cache of one core
  int64_t l2_bytes = int64_t{512} << 10;
  int64_t l3_bytes = int64_t{16} << 20;  ///< shared
  int threads = 1;                       ///< that automatic schedules divide their work among
  Core core = {};

  /// The coefficients that automatic schedules predict times with, from `load_machine_model`. Null means weft's own.
  std::shared_ptr<const MachineModel> model = {};

  ByteDots byte_dots = ByteDots::none;

  int device = 0;         ///< of a GPU: CUDA's number for the one that runs the code
  bool emulated = false;  ///< of a GPU: the emulator runs the code, on this machine's CPU

  bool is_gpu() const { return triple.starts_with("nvptx"); }

  /// This machine, with the current `thread_count()`.
  static Target host();
};

}  // namespace weft
