#pragma once

#include <weft/runtime/buffer.h>

#include <filesystem>
#include <optional>

namespace weft {

/// An array as NumPy saves it: format versions 1 to 3, C or Fortran order, either byte order. The result is dense.
/// NumPy has no bfloat16; `ml_dtypes` saves it as two raw bytes (`V2`), which is how it is read and written here.
/// An array of another type than `expected` is an error that names both.
Buffer read_npy(const std::filesystem::path& path, std::optional<DType> expected = std::nullopt);

/// Saves the buffer for `numpy.load`. The file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const Buffer& buffer);

}  // namespace weft
