#pragma once

#include <weft/ir/tensor.h>
#include <weft/runtime/buffer.h>

#include <Halide.h>

#include <vector>

// Halide lists dimensions innermost first, so every shape and index below is weft's in reverse.

namespace weft {

struct HalideOptions {
  /// Keep weft's IEEE arithmetic and its NaN-propagating `min` and `max`. Without it, floats are Halide's usual ones:
  /// faster, and undefined for NaN and infinities.
  bool strict_floats = true;
};

/// Unscheduled Funcs. Where extents are constants, inputs and outputs carry them as estimates for an autoscheduler.
struct HalidePipeline {
  std::vector<Halide::ImageParam> inputs;
  std::vector<Halide::Func> outputs;
  std::vector<Halide::Func> stages;  ///< every computed Func, producers first
};

/// The definitions of `outputs` as Halide Funcs. Halide's `select` evaluates both arms, so reads are clamped to their
/// tensors: one that would be an error in weft yields the nearest element. Extents must be under 2^30.
HalidePipeline to_halide(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const HalideOptions& options = {});

/// A view of the same memory, which does not keep it alive.
Halide::Buffer<> to_halide(const Buffer& buffer);

/// A view of the same memory, which shares its ownership. Index 0 is Halide's `min`.
Buffer from_halide(const Halide::Buffer<>& buffer);

}  // namespace weft
