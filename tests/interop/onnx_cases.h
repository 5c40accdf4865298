#pragma once

#include <weft/interop/onnx.h>

#include <filesystem>
#include <set>

// The ONNX project's published cases, read where they are installed.

namespace weft::testing {

inline std::vector<Buffer> tensors_in(const std::filesystem::path& folder, const std::string& prefix) {
  std::vector<Buffer> tensors;
  const auto next = [&] { return folder / "test_data_set_0" / (prefix + std::to_string(tensors.size()) + ".pb"); };
  while (std::filesystem::exists(next())) tensors.push_back(read_tensor_proto(next()));
  // ONNX 1.12 saved its bfloat16 data as uint16.
  for (Buffer& tensor : tensors) {
    if (tensor.type() != u16 || folder.string().find("BFLOAT16") == std::string::npos) continue;
    tensor = Buffer::view(tensor.data(), bf16, tensor.shape()).copy();
  }
  return tensors;
}

inline std::set<std::filesystem::path> cases_in(const std::filesystem::path& folder) {
  std::set<std::filesystem::path> cases;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (std::filesystem::exists(entry.path() / "model.onnx")) cases.insert(entry.path());
  }
  return cases;
}

}  // namespace weft::testing
