#include <weft/ops/attribute_reader.h>
#include <weft/ops/col2im.h>
#include <weft/ops/conv.h>
#include <weft/ops/conv_transpose.h>
#include <weft/ops/formulas.h>
#include <weft/ops/image.h>
#include <weft/ops/matmul.h>
#include <weft/ops/operands.h>
#include <weft/ops/paddle.h>
#include <weft/ops/pool.h>
#include <weft/ops/registry.h>
#include <weft/ops/volume.h>
#include <weft/runtime/fail.h>

#include <fmt/format.h>

#include <algorithm>

namespace weft {
namespace {

Tensor optional_input(const OperatorCall& call, size_t i) { return i < call.inputs.size() ? call.inputs[i] : Tensor(); }

/// Of the axes from `first` on.
double volume(const Tensor& tensor, int first = 0) {
  return weft::volume({tensor.shape().begin() + std::min(first, tensor.rank()), tensor.shape().end()});
}

AutoPad auto_pad(const AttributeReader& attrs) {
  return attrs.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// ONNX's convolutions may repeat the weights' extents as an attribute.
void check_kernel_shape(const AttributeReader& attrs, const Tensor& w) {
  const std::vector<int64_t> stated = attrs.integers("kernel_shape");
  if (!stated.empty() && stated != kernel_of(w)) {
    fail<DefinitionError>("kernel_shape {} differs from the weights' {}", describe(stated), describe(kernel_of(w)));
  }
}

ConvOptions conv_options(const OperatorCall& call, const AttributeReader& attrs) {
  return {.strides = attrs.integers("strides"),
          .dilations = attrs.integers("dilations"),
          .pads = attrs.integers("pads"),
          .auto_pad = auto_pad(attrs),
          .group = attrs.integer("group", 1),
          .layout = call.layout,
          .name = call.name};
}

OperatorResult conv_result(const Tensor& y, const Tensor& w, const AttributeReader& attrs) {
  check_kernel_shape(attrs, w);
  return {{y}, 2 * volume(y) * volume(w, 1)};
}

OperatorResult transposed_result(const Tensor& y, const OperatorCall& call, const AttributeReader& attrs) {
  check_kernel_shape(attrs, call.inputs[1]);
  return {{y}, 2 * volume(call.inputs[0]) * volume(call.inputs[1], 1)};
}

OperatorResult build_conv(const OperatorCall& call, const AttributeReader& attrs) {
  const Tensor y = conv(call.inputs[0], call.inputs[1], optional_input(call, 2), conv_options(call, attrs));
  return conv_result(y, call.inputs[1], attrs);
}

OperatorResult build_conv_integer(const OperatorCall& call, const AttributeReader& attrs) {
  const Tensor y = conv_integer(call.inputs[0], call.inputs[1], optional_input(call, 2), optional_input(call, 3),
                                conv_options(call, attrs));
  return conv_result(y, call.inputs[1], attrs);
}

OperatorResult build_tvm_conv(const OperatorCall& call, const AttributeReader& attrs) {
  const bool named = attrs.has("padding") && std::holds_alternative<std::string>(*attrs.find("padding"));
  const std::vector<int64_t> pads =
      named || !attrs.has("padding") ? std::vector<int64_t>{0} : attrs.integers("padding");
  const TvmConvOptions options{.stride = attrs.integers("stride"),
                               .padding = named ? Padding(attrs.text("padding", "")) : Padding(pads),
                               .dilation = attrs.integers("dilation"),
                               .groups = attrs.integer("groups", 1),
                               .layout = call.layout,
                               .name = call.name};
  return conv_result(tvm_conv2d_nchw(call.inputs[0], call.inputs[1], options), call.inputs[1], attrs);
}

OperatorResult build_conv_transpose(const OperatorCall& call, const AttributeReader& attrs) {
  const Tensor y = conv_transpose(call.inputs[0], call.inputs[1], optional_input(call, 2),
                                  {.strides = attrs.integers("strides"),
                                   .dilations = attrs.integers("dilations"),
                                   .pads = attrs.integers("pads"),
                                   .auto_pad = auto_pad(attrs),
                                   .group = attrs.integer("group", 1),
                                   .output_padding = attrs.integers("output_padding"),
                                   .output_shape = attrs.integers("output_shape"),
                                   .layout = call.layout,
                                   .name = call.name});
  return transposed_result(y, call, attrs);
}

template <auto Operator>
OperatorResult build_paddle(const OperatorCall& call, const AttributeReader& attrs) {
  const Layout layout = attrs.has("data_format") ? attrs.choice<Layout>("data_format", {"NCHW", "NHWC"}) : call.layout;
  if (call.layout == Layout::channels_last && layout != call.layout) {
    fail<DefinitionError>("data_format NCHW contradicts the layout channels_last");
  }
  const Tensor y =
      Operator(call.inputs[0], call.inputs[1],
               {.strides = attrs.integers("strides"),
                .dilations = attrs.integers("dilations"),
                .paddings = attrs.integers("paddings"),
                .padding_algorithm = attrs.choice<PaddlePadding>("padding_algorithm", {"EXPLICIT", "SAME", "VALID"}),
                .groups = attrs.has("groups") ? std::optional(attrs.integer("groups", 1)) : std::nullopt,
                .output_padding = attrs.integers("output_padding"),
                .output_size = attrs.integers("output_size"),
                .precision = attrs.choice<PaddlePrecision>("precision", {"float", "int16", "int31"}),
                .layout = layout,
                .name = call.name});
  return transposed_result(y, call, attrs);
}

BlockOptions block_options(const OperatorCall& call, const AttributeReader& attrs) {
  return {.block_shape = attrs.integers("block_shape"),
          .strides = attrs.integers("strides"),
          .dilations = attrs.integers("dilations"),
          .pads = attrs.integers("pads"),
          .layout = call.layout,
          .name = call.name};
}

OperatorResult build_col2im(const OperatorCall& call, const AttributeReader& attrs) {
  const std::vector<int64_t> image = attrs.integers("image_shape");
  return {{col2im(call.inputs[0], {image.begin(), image.end()}, block_options(call, attrs))}, volume(call.inputs[0])};
}

OperatorResult build_im2col(const OperatorCall& call, const AttributeReader& attrs) {
  return {{im2col(call.inputs[0], block_options(call, attrs))}, 0};
}

PoolOptions pool_options(const OperatorCall& call, const AttributeReader& attrs) {
  return {.kernel_shape = attrs.integers("kernel_shape"),
          .strides = attrs.integers("strides"),
          .dilations = attrs.integers("dilations"),
          .pads = attrs.integers("pads"),
          .auto_pad = auto_pad(attrs),
          .ceil_mode = attrs.flag("ceil_mode"),
          .count_include_pad = attrs.flag("count_include_pad"),
          .storage_order = attrs.flag("storage_order") ? StorageOrder::column_major : StorageOrder::row_major,
          .layout = call.layout,
          .name = call.name};
}

OperatorResult pool_result(const std::vector<Tensor>& outputs, const PoolOptions& options) {
  double flops = volume(outputs[0]);
  for (const int64_t extent : options.kernel_shape) flops *= static_cast<double>(extent);
  return {outputs, flops};
}

OperatorResult build_max_pool(const OperatorCall& call, const AttributeReader& attrs) {
  const PoolOptions options = pool_options(call, attrs);
  if (call.outputs == 1) return pool_result({max_pool(call.inputs[0], options)}, options);
  const PooledMaxima maxima = max_pool_with_indices(call.inputs[0], options);
  return pool_result({maxima.values, maxima.indices}, options);
}

OperatorResult build_average_pool(const OperatorCall& call, const AttributeReader& attrs) {
  const PoolOptions options = pool_options(call, attrs);
  return pool_result({average_pool(call.inputs[0], options)}, options);
}

template <auto Operator>
OperatorResult build_global_pool(const OperatorCall& call, const AttributeReader& /*attrs*/) {
  return {{Operator(call.inputs[0], {.layout = call.layout, .name = call.name})}, volume(call.inputs[0])};
}

OperatorResult build_matmul(const OperatorCall& call, const AttributeReader& /*attrs*/) {
  const Tensor& a = call.inputs[0];
  const Tensor y = matmul(a, call.inputs[1], {.name = call.name});
  return {{y}, 2 * volume(y) * volume(a, a.rank() - 1)};
}

struct Entry {
  std::string_view op;
  OperatorResult (*build)(const OperatorCall&, const AttributeReader&);
  size_t least_inputs;
  size_t most_inputs;
  std::vector<std::string_view> attributes = {};
  int most_outputs = 1;
};

std::vector<Entry> make_entries() {
  using Names = std::vector<std::string_view>;
  const auto windowed = [](Names more) {
    more.insert(more.begin(), {"auto_pad", "dilations", "kernel_shape", "pads", "strides"});
    return more;
  };
  const Names paddle = {"data_format",       "dilations", "groups",    "output_padding", "output_size",
                        "padding_algorithm", "paddings",  "precision", "strides"};
  return {
      {"AveragePool", build_average_pool, 1, 1, windowed({"ceil_mode", "count_include_pad"})},
      {"Col2Im", build_col2im, 1, 1, {"block_shape", "dilations", "image_shape", "pads", "strides"}},
      {"Conv", build_conv, 2, 3, windowed({"group"})},
      {"ConvInteger", build_conv_integer, 2, 4, windowed({"group"})},
      {"ConvTranspose", build_conv_transpose, 2, 3, windowed({"group", "output_padding", "output_shape"})},
      {"GlobalAveragePool", build_global_pool<global_average_pool>, 1, 1},
      {"GlobalMaxPool", build_global_pool<global_max_pool>, 1, 1},
      {"MatMul", build_matmul, 2, 2},
      {"MaxPool", build_max_pool, 1, 1, windowed({"ceil_mode", "storage_order"}), 2},
      {"im2col", build_im2col, 1, 1, {"block_shape", "dilations", "pads", "strides"}},
      {"paddle.conv2d_transpose", build_paddle<paddle_conv2d_transpose>, 2, 2, paddle},
      {"paddle.depthwise_conv2d_transpose", build_paddle<paddle_depthwise_conv2d_transpose>, 2, 2, paddle},
      {"tvm.conv2d_nchw", build_tvm_conv, 2, 2, {"dilation", "groups", "padding", "stride"}},
  };
}

const std::vector<Entry>& entries() {
  static const std::vector<Entry> table = make_entries();
  return table;
}

const Entry& entry_of(std::string_view op) {
  const auto found = std::ranges::find(entries(), op, &Entry::op);
  if (found == entries().end()) {
    fail<DefinitionError>("unknown operator '{}'; the operators are {}", op, fmt::join(operator_names(), ", "));
  }
  return *found;
}

void check_count(std::string_view what, int64_t count, size_t least, size_t most) {
  if (std::cmp_less(count, least) || std::cmp_greater(count, most)) {
    fail<DefinitionError>("the number of {} must be {}, not {}", what,
                          least == most ? fmt::format("{}", least) : fmt::format("{} to {}", least, most), count);
  }
}

}  // namespace

OperatorResult call_operator(const OperatorCall& call) {
  const Entry& entry = entry_of(call.op);
  try {
    check_count("inputs", std::ssize(call.inputs), entry.least_inputs, entry.most_inputs);
    check_count("outputs", call.outputs, 1, entry.most_outputs);
    for (const auto& [name, value] : call.attrs) {
      if (std::ranges::find(entry.attributes, name) != entry.attributes.end()) continue;
      if (entry.attributes.empty()) fail<DefinitionError>("unknown attribute '{}'; it takes none", name);
      fail<DefinitionError>("unknown attribute '{}'; it takes {}", name, fmt::join(entry.attributes, ", "));
    }
    return entry.build(call, AttributeReader(call.attrs));
  } catch (const DefinitionError& error) {
    fail<DefinitionError>("{}: {}", call.op, error.what());
  }
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const Entry& entry : entries()) names.emplace_back(entry.op);
  return names;
}

const std::vector<std::string_view>& attribute_names(std::string_view op) { return entry_of(op).attributes; }

}  // namespace weft
