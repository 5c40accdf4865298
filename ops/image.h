#pragma once

#include <weft/ir/tensor.h>
#include <weft/ops/layout.h>

#include <functional>
#include <string>
#include <vector>

namespace weft {

/// An activation's indices or extents, by their meaning. It lets one formula serve both layouts.
struct ImageAxes {
  Expr batch;
  Expr channel;
  std::vector<Expr> spatial;

  static ImageAxes of(const std::vector<Expr>& stored, Layout layout);
  std::vector<Expr> stored(Layout layout) const;
};

/// The extents of an activation, which must have a spatial axis.
ImageAxes image_shape(const Tensor& x, Layout layout);

/// "w"; "h", "w"; "d", "h", "w"; then numbered.
std::vector<std::string> spatial_names(size_t count);

/// `compute` and `compute_tuple` over an activation.
Tensor compute_image(const std::string& name, const ImageAxes& shape, Layout layout,
                     const std::function<Expr(const ImageAxes&)>& body);
std::vector<Tensor> compute_images(const std::string& name, const ImageAxes& shape, Layout layout,
                                   const std::function<std::vector<Expr>(const ImageAxes&)>& body);

/// The sums that `make_sums(name)` defines, plus a bias for each channel if that is defined, rounded to `type`.
Tensor finish_sums(const std::string& name, DType type, const Tensor& bias, Layout layout,
                   const std::function<Tensor(const std::string&)>& make_sums);

}  // namespace weft
