#pragma once

#include <weft/runtime/target.h>

namespace weft {

/// A problem's work, and the rates that the machine can reach.
struct Roofline {
  double flops = 0;
  double bytes = 0;             ///< of the inputs and outputs
  double flops_per_second = 0;  ///< of float32 multiply-adds on registers
  double bytes_per_second = 0;  ///< of a copy that touches as many bytes, and so the same cache
};

/// Takes about a tenth of a second.
Roofline measure_roofline(double flops, double bytes, const Target& target);

}  // namespace weft
