#include <weft/ops/image.h>
#include <weft/ops/operands.h>
#include <weft/runtime/fail.h>

namespace weft {

ImageAxes ImageAxes::of(const std::vector<Expr>& stored, Layout layout) {
  if (layout == Layout::channels_first) return {stored[0], stored[1], {stored.begin() + 2, stored.end()}};
  return {stored[0], stored.back(), {stored.begin() + 1, stored.end() - 1}};
}

std::vector<Expr> ImageAxes::stored(Layout layout) const {
  std::vector<Expr> axes = spatial;
  axes.insert(layout == Layout::channels_first ? axes.begin() : axes.end(), channel);
  axes.insert(axes.begin(), batch);
  return axes;
}

ImageAxes image_shape(const Tensor& x, Layout layout) {
  check_defined("the input", x);
  if (x.rank() < 3) {
    fail<DefinitionError>("the input needs a batch, a channel and a spatial axis, but its shape is {}",
                          describe(x.shape()));
  }
  return ImageAxes::of(x.shape(), layout);
}

std::vector<std::string> spatial_names(size_t count) {
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = count <= 3 ? std::string{"dhw"[3 - count + i]} : fmt::format("s{}", i);
  return names;
}

std::vector<Tensor> compute_images(const std::string& name, const ImageAxes& shape, Layout layout,
                                   const std::function<std::vector<Expr>(const ImageAxes&)>& body) {
  std::vector<std::string> names = spatial_names(shape.spatial.size());
  names.insert(layout == Layout::channels_first ? names.begin() : names.end(), "k");
  names.insert(names.begin(), "n");
  return compute_tuple(
      name, shape.stored(layout), [&](const std::vector<Expr>& at) { return body(ImageAxes::of(at, layout)); }, names);
}

Tensor compute_image(const std::string& name, const ImageAxes& shape, Layout layout,
                     const std::function<Expr(const ImageAxes&)>& body) {
  return compute_images(name, shape, layout, [&](const ImageAxes& at) { return std::vector{body(at)}; })[0];
}

Tensor finish_sums(const std::string& name, DType type, const Tensor& bias, Layout layout,
                   const std::function<Tensor(const std::string&)>& make_sums) {
  if (!bias.defined() && sum_type(type) == type) return make_sums(name);
  const Tensor sums = make_sums(name + ".sum");
  const ImageAxes shape = image_shape(sums, layout);
  if (bias.defined()) {
    check_type("the bias", bias, type);
    if (bias.rank() != 1 || !same_extent(bias.shape()[0], shape.channel)) {
      fail<DefinitionError>("the bias must have shape [{}], one for each output channel, not {}",
                            to_string(shape.channel), describe(bias.shape()));
    }
  }
  return compute_image(name, shape, layout, [&](const ImageAxes& at) {
    const Expr total = sums(at.stored(layout));
    return cast(type, bias.defined() ? total + widen(bias(at.channel)) : total);
  });
}

}  // namespace weft
