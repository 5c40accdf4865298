#pragma once

#include <weft/compiler/image.h>
#include <weft/compiler/kernel.h>

#include <functional>
#include <string>
#include <vector>

namespace weft {

/// What a kernel is to be compiled from.
struct Order {
  std::vector<Tensor> outputs;
  std::vector<Tensor> inputs;
  std::function<Schedule()> schedule;  ///< is not called if the cache has the kernel
  std::function<std::string()> steps;  ///< tells this schedule from others, for the cache's key
};

struct BuiltImage {
  Image image;
  std::function<Schedule()> schedule;  ///< gives the one that it was compiled from
  std::vector<Timing> timings;
  bool is_from_cache = false;
};

/// Takes the image from the options' cache, or else compiles it and stores it there.
BuiltImage build_image(const Order& order, const CompileOptions& options);

}  // namespace weft
