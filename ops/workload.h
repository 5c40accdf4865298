#pragma once

#include <weft/ir/tensor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace weft {

/// A line of a workload file, not yet built.
struct WorkloadLine {
  std::string name;
  std::string text;    ///< one JSON object
  std::string origin;  ///< "file:line", with which its errors begin
};

/// Something to compile and run.
struct Workload {
  std::string name;
  std::string op;
  std::vector<Tensor> inputs;  ///< a line's first input is a placeholder, and the rest are parameters
  std::vector<Tensor> outputs;
  double flops = 0;  ///< of the textbook algorithm, a multiply-add counting as two
};

/// The lines whose names match the shell pattern `glob`, in order. It is an error if there are none, or if any line
/// of the file is not a JSON object.
std::vector<WorkloadLine> read_workloads(const std::filesystem::path& path, const std::string& glob = "*");

Workload build_workload(const WorkloadLine& line);

}  // namespace weft
