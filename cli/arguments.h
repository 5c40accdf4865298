#pragma once

#include <weft/ir/expr.h>
#include <weft/runtime/target.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace weft::cli {

/// The command line. Each subcommand reads the part that it declares in main.cpp.
struct Arguments {
  std::string source;
  std::string case_glob = "*";
  std::vector<std::string> inputs;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, SizeHints> ranges;

  std::string target = "native";
  std::shared_ptr<const MachineModel> model;
  int threads = 0;
  bool inexact = true;
  bool perf_map = false;
  std::string log;
  std::string cache;

  std::string output;
  std::string engine = "jit";
  std::string stage;
  bool json = false;
  bool speedup = false;
  bool profile = false;
  bool verify = false;
  double seconds = 0.3;

  std::string name;
  bool shared = false;
  std::string linker = "cc";

  std::string strategy = "guided";
  uint64_t seed = 0;
  int64_t trials = 0;
  double timeout = 0;
  double compile_timeout = 0;
  size_t shard = 1;
  size_t shards = 1;
  std::vector<std::string> logs;

  std::string timings;
  std::string refit;
};

}  // namespace weft::cli
