#pragma once

#include <weft/compiler/machine_code.h>
#include <weft/compiler/program.h>
#include <weft/ir/signature.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// All that it takes to bind and run a compiled program. It refers to no tensor and no schedule, so it can pass to
/// another process. An `Executable` makes its calls, and export generates code that does.
struct Image {
  struct Slot {
    Storage::Scope scope;
    Expr offset;  ///< in bytes, within the packed or the scratch memory. Undefined elsewhere, and if no call uses it
    std::optional<Buffer> table;

    // On a GPU.
    std::string name = {};
    DType type = u8;
    Expr size = {};
  };

  struct Call {
    std::string name;
    int function;
    std::vector<int> slots;   ///< for the function's parameters
    std::vector<int> stages;  ///< that it computes

    // On a GPU.
    Expr blocks = {};
    int threads = 0;
    bool may_fail = false;
  };

  struct Phase {
    std::vector<Call> calls;
    Expr scratch_bytes;
    Expr worker_bytes;  ///< for each worker thread
  };

  std::vector<Slot> slots;
  std::vector<int> arguments;  ///< the slot of each input, or -1 if it has none, and then that of each output
  Phase bind;                  ///< its memory depends on no size variable
  Phase run;
  int64_t packed_bytes = 0;

  // As in `Program`.
  std::vector<Expr> sizes;
  std::vector<std::pair<std::string, Shape>> variable_shapes;
  std::vector<std::string> failures = {};

  MachineCode code;

  /// For each slot, the last of the phase's calls that uses it, or -1.
  std::vector<int> last_uses(const Phase& phase) const;
};

/// Of a program whose memory has been planned, for calls that pass these `inputs`.
Image image_of(const Program& program, std::span<const Tensor> inputs, MachineCode code = {});

/// Replaces the size variables by their values.
void fix_sizes(Image& image, const Sizes& sizes);

/// The image as bytes, which only the same build of weft can read. A size variable is saved as its place in
/// `variables`.
std::string encode(const Image& image, std::span<const Expr> variables = {});

/// The bytes are trusted to be what `encode` returned.
Image decode_image(std::string_view bytes, std::span<const Expr> variables = {});

}  // namespace weft
