#include <weft/ir/reduction.h>
#include <weft/ops/formulas.h>
#include <weft/ops/image.h>
#include <weft/ops/operands.h>
#include <weft/ops/paddle.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {
namespace {

/// In ONNX's order: top, left, bottom, right.
std::vector<int64_t> resolve_pads(const Shape& input, const WindowAttributes& window,
                                  const PaddleConvTransposeOptions& options) {
  const std::vector<int64_t>& given = options.paddings;
  if (given.size() == 3 || given.size() > 4) {
    fail<DefinitionError>("paddings {} must have 1, 2 or 4 numbers", describe(given));
  }
  check_range("paddings", given, 0);
  std::vector<int64_t> pads(4, 0);
  for (size_t i = 0; i < 2; ++i) {
    if (options.padding_algorithm == PaddlePadding::same) {
      // Paddle applies a forward convolution's rule to the transposed one's input.
      const int64_t size = constant_extent("under SAME, the input's size", input[i]);
      const int64_t stride = window.strides[i];
      const int64_t total = std::max<int64_t>(0, ((size - 1) / stride * stride) + window.kernel[i] - size);
      pads[i] = total / 2;
      pads[2 + i] = total - pads[i];
    } else if (options.padding_algorithm == PaddlePadding::explicit_pads && !given.empty()) {
      pads[i] = given[given.size() == 4 ? 2 * i : i % given.size()];
      pads[2 + i] = given.size() == 4 ? given[(2 * i) + 1] : pads[i];
    }
  }
  return pads;
}

Window resolve_window(const Shape& input, const Tensor& w, const PaddleConvTransposeOptions& options) {
  WindowAttributes attributes{kernel_of(w), pair_of("strides", options.strides, 1),
                              pair_of("dilations", options.dilations, 1)};
  if (options.padding_algorithm == PaddlePadding::same) attributes.dilations = {1, 1};
  attributes.pads = resolve_pads(input, attributes, options);
  std::vector<int64_t> extra = pair_of("output_padding", options.output_padding, 0);
  if (!options.output_size.empty()) {
    const std::vector<int64_t> wanted = pair_of("output_size", options.output_size, 1);
    const Window uncropped = spread_from(input, {attributes.kernel, attributes.strides, attributes.dilations}, {}, {});
    for (size_t i = 0; i < 2; ++i) {
      const int64_t least = constant_extent("with output_size, the input's size", uncropped.axes[i].image) -
                            attributes.pads[i] - attributes.pads[2 + i];
      extra[i] = wanted[i] - least;
      if (extra[i] < 0 || extra[i] >= attributes.strides[i]) {
        fail<DefinitionError>("output_size {} on spatial axis {} must lie in [{}, {}) with stride {}", wanted[i], i,
                              least, least + attributes.strides[i], attributes.strides[i]);
      }
    }
  }
  // Stricter than ONNX, which also allows anything under the dilation.
  if (extra[0] >= attributes.strides[0] || extra[1] >= attributes.strides[1]) {
    fail<DefinitionError>("output_padding {} must be less than strides {}", describe(extra),
                          describe(attributes.strides));
  }
  return spread_from(input, attributes, extra, {});
}

struct Quantized {
  Tensor values;
  Tensor magnitude;  ///< what `range` stands for
};

Quantized quantize(const std::string& name, const Tensor& tensor, double range, DType type) {
  const Tensor magnitude = compute(name + ".magnitude", {}, [&] {
    const std::vector<Axis> axes = reduce_axes(tensor.shape());
    return max(cast(f64, maximum(abs(tensor(std::vector<Expr>(axes.begin(), axes.end()))), axes)), 1e-30);
  });
  const Tensor values = compute(name, tensor.shape(), [&](const std::vector<Expr>& at) {
    return cast(type, round(cast(f64, tensor(at)) * range / magnitude()));
  });
  return {values, magnitude};
}

}  // namespace

Tensor paddle_conv2d_transpose(const Tensor& x, const Tensor& w, const PaddleConvTransposeOptions& options) {
  check_rank("the input", x, 4);
  const Layout layout = options.layout;
  const Groups groups = transposed_groups(x, w, options.groups.value_or(1), "groups", layout);
  const Window window = resolve_window(image_shape(x, layout).spatial, w, options);
  if (options.precision == PaddlePrecision::floating) {
    return finish_sums(options.name, x.type(), Tensor(), layout, [&](const std::string& name) {
      return conv_transpose_sums(name, x, w, window, groups, layout);
    });
  }

  const bool narrow = options.precision == PaddlePrecision::int16;
  const double range = narrow ? (1 << 15) - 1 : (1 << 30) - 1;
  const Quantized input = quantize(options.name + ".x", x, range, narrow ? i64 : f64);
  const Quantized weights = quantize(options.name + ".w", w, range, narrow ? i64 : f64);
  const Tensor sums = conv_transpose_sums(options.name + ".sum", input.values, weights.values, window, groups, layout);
  return compute_image(options.name, image_shape(sums, layout), layout, [&](const ImageAxes& at) {
    const Expr scale = input.magnitude() * weights.magnitude() / (range * range);
    return cast(x.type(), cast(f64, sums(at.stored(layout))) * scale);
  });
}

Tensor paddle_depthwise_conv2d_transpose(const Tensor& x, const Tensor& w, const PaddleConvTransposeOptions& options) {
  const int64_t channels = constant_extent("the input's channel count", image_shape(x, options.layout).channel);
  PaddleConvTransposeOptions depthwise = options;
  depthwise.groups = channels;
  if (options.groups && options.groups != channels) {
    fail<DefinitionError>("groups {} must equal the {} input channels in a depthwise operator", *options.groups,
                          channels);
  }
  return paddle_conv2d_transpose(x, w, depthwise);
}

}  // namespace weft
