#pragma once

#include <weft/compiler/program.h>
#include <weft/runtime/target.h>

#include <string>
#include <unordered_map>
#include <vector>

namespace weft {

/// Compiles each distinct function once. Most of a candidate's stages are those of an earlier one.
class CodeCache {
 public:
  struct Code {
    std::string object;  ///< defines `symbol_of(0)`
    Expr worker_bytes;
    std::vector<StoragePtr> parameters;  ///< held so that the function's key stays its own
  };

  explicit CodeCache(Target target) : target_(std::move(target)) {}

  /// The code of each function of a program that has been through no pass yet. What is new is compiled in parallel.
  std::vector<const Code*> compile(const Program& program);

 private:
  Target target_;
  std::unordered_map<std::string, Code> by_key_;
};

}  // namespace weft
