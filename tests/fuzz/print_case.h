#pragma once

#include <fuzz/random_program.h>

#include <string>

namespace weft::fuzz {

/// C++ statements that define the program's tensors, and vectors named `outputs`, `inputs` and `buffers`.
std::string to_cpp(const Program& program);

}  // namespace weft::fuzz
