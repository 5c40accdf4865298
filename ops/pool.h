#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>
#include <weft/ops/padding.h>

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

enum class StorageOrder : uint8_t { row_major, column_major };

/// The attributes of ONNX's MaxPool and AveragePool. An empty list stands for its default.
struct PoolOptions {
  std::vector<int64_t> kernel_shape;
  std::vector<int64_t> strides = {};  ///< 1 by default, not the kernel's size
  std::vector<int64_t> dilations = {};
  std::vector<int64_t> pads = {};  ///< all begins, then all ends
  AutoPad auto_pad = AutoPad::none;
  bool ceil_mode = false;
  bool count_include_pad = false;                        ///< for `average_pool`
  StorageOrder storage_order = StorageOrder::row_major;  ///< for `max_pool_with_indices`
  Layout layout = Layout::channels_first;
  std::string name = "pool";
};

/// The greatest real element of each window. NaN wins, and a window of padding alone gives `lowest`.
Tensor max_pool(const Tensor& x, const PoolOptions& options);

struct PooledMaxima {
  Tensor values;
  Tensor indices;  ///< int64, in both layouts (n·C + c)·∏I plus the offset in the plane; -1 for padding alone
};

/// The first maximum in row-major window order wins.
PooledMaxima max_pool_with_indices(const Tensor& x, const PoolOptions& options);

Tensor average_pool(const Tensor& x, const PoolOptions& options);

struct GlobalPoolOptions {
  Layout layout = Layout::channels_first;
  std::string name = "pool";
};

/// One window over the whole image. The spatial axes stay, with extent 1.
Tensor global_max_pool(const Tensor& x, const GlobalPoolOptions& options = {});
Tensor global_average_pool(const Tensor& x, const GlobalPoolOptions& options = {});

}  // namespace weft
