#pragma once

#include <string>
#include <vector>

namespace weft {

/// A program's functions as object files. No object needs another, and two may define the same symbol.
struct MachineCode {
  struct Function {
    std::string name;  ///< for people
    int object;
    std::string symbol;
  };

  std::vector<std::string> objects;
  std::vector<Function> functions;
};

}  // namespace weft
