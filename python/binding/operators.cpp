#include <weft/ops/col2im.h>
#include <weft/ops/conv.h>
#include <weft/ops/conv_transpose.h>
#include <weft/ops/einsum.h>
#include <weft/ops/matmul.h>
#include <weft/ops/registry.h>
#include <weft/ops/workload.h>

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "definitions.h"
#include "parts.h"

namespace weft::python {

template <>
struct Conversion<Padding> {
  static constexpr auto name = const_name("int | str | collections.abc.Sequence[int]");
  static Padding from(nb::handle object) {
    if (nb::isinstance<nb::str>(object)) return nb::cast<std::string>(object);
    std::vector<int64_t> pads;
    if (!nb::try_cast(items_of(object), pads)) refuse("a padding: a number, a list of them, 'SAME' or 'VALID'", object);
    return object.is_none() ? Padding(0) : Padding(pads);
  }
};

namespace {

using List = std::vector<int64_t>;
using Optional = std::optional<Tensor>;

Tensor or_undefined(const Optional& tensor) { return tensor.value_or(Tensor()); }

void define_convolutions(nb::module_& module) {
  using Conv = ConvOptions;
  const Fields options(Field{"strides", &Conv::strides}, Field{"dilations", &Conv::dilations},
                       Field{"pads", &Conv::pads}, Field{"auto_pad", &Conv::auto_pad}, Field{"group", &Conv::group},
                       Field{"layout", &Conv::layout}, Field{"name", &Conv::name});
  options.define<Tensor, Tensor, Optional>(
      module, "conv",
      [](const Tensor& x, const Tensor& w, const Optional& bias, const Conv& given) {
        return conv(x, w, or_undefined(bias), given);
      },
      Gil::held, "ONNX's Conv, over any number of spatial axes. `w` is [M, C/group, kernel...], and `bias` is [M].",
      "x"_a, "w"_a, "bias"_a = nb::none());
  options.define<Tensor, Tensor, Optional, Optional>(
      module, "conv_integer",
      [](const Tensor& x, const Tensor& w, const Optional& x_zero, const Optional& w_zero, const Conv& given) {
        return conv_integer(x, w, or_undefined(x_zero), or_undefined(w_zero), given);
      },
      Gil::held, "A convolution of 8-bit operands less their zero points, summed in int32.", "x"_a, "w"_a,
      "x_zero_point"_a = nb::none(), "w_zero_point"_a = nb::none());

  using Tvm = TvmConvOptions;
  Fields(Field{"stride", &Tvm::stride}, Field{"padding", &Tvm::padding}, Field{"dilation", &Tvm::dilation},
         Field{"groups", &Tvm::groups}, Field{"layout", &Tvm::layout}, Field{"name", &Tvm::name})
      .define<Tensor, Tensor>(module, "tvm_conv2d_nchw", tvm_conv2d_nchw, Gil::held, "TVM's conv2d_nchw.", "x"_a,
                              "w"_a);
}

void define_transposed_convolutions(nb::module_& module) {
  using Onnx = ConvTransposeOptions;
  Fields(Field{"strides", &Onnx::strides}, Field{"dilations", &Onnx::dilations}, Field{"pads", &Onnx::pads},
         Field{"auto_pad", &Onnx::auto_pad}, Field{"group", &Onnx::group},
         Field{"output_padding", &Onnx::output_padding}, Field{"output_shape", &Onnx::output_shape},
         Field{"layout", &Onnx::layout}, Field{"name", &Onnx::name})
      .define<Tensor, Tensor, Optional>(
          module, "conv_transpose",
          [](const Tensor& x, const Tensor& w, const Optional& bias, const Onnx& given) {
            return conv_transpose(x, w, or_undefined(bias), given);
          },
          Gil::held, "ONNX's ConvTranspose. `w` is [C, M/group, kernel...], and `bias` is [M].", "x"_a, "w"_a,
          "bias"_a = nb::none());

  using Paddle = PaddleConvTransposeOptions;
  const Fields paddle(Field{"strides", &Paddle::strides}, Field{"dilations", &Paddle::dilations},
                      Field{"paddings", &Paddle::paddings}, Field{"padding_algorithm", &Paddle::padding_algorithm},
                      Field{"groups", &Paddle::groups}, Field{"output_padding", &Paddle::output_padding},
                      Field{"output_size", &Paddle::output_size}, Field{"precision", &Paddle::precision},
                      Field{"layout", &Paddle::layout}, Field{"name", &Paddle::name});
  paddle.define<Tensor, Tensor>(module, "paddle_conv2d_transpose", paddle_conv2d_transpose, Gil::held,
                                "Paddle's conv2d_transpose. `w` is [C, M/groups, height, width].", "x"_a, "w"_a);
  paddle.define<Tensor, Tensor>(module, "paddle_depthwise_conv2d_transpose", paddle_depthwise_conv2d_transpose,
                                Gil::held, "Paddle's depthwise_conv2d_transpose.", "x"_a, "w"_a);
}

/// The function, with the one option that has no default as an argument.
template <class Result, class Options>
auto taking(List Options::* member, Result (*function)(const Tensor&, const Options&)) {
  return [=](const Tensor& x, const List& extents, Options options) {
    options.*member = extents;
    return function(x, options);
  };
}

void define_pooling(nb::module_& module) {
  const Fields maxima(Field{"values", &PooledMaxima::values}, Field{"indices", &PooledMaxima::indices});
  unpack_fields(maxima.record(module, "PooledMaxima", "The maxima of windows, and their int64 places in the input."),
                "Tensor");

  using Pool = PoolOptions;
  const Fields options(Field{"strides", &Pool::strides}, Field{"dilations", &Pool::dilations},
                       Field{"pads", &Pool::pads}, Field{"auto_pad", &Pool::auto_pad},
                       Field{"ceil_mode", &Pool::ceil_mode}, Field{"count_include_pad", &Pool::count_include_pad},
                       Field{"storage_order", &Pool::storage_order}, Field{"layout", &Pool::layout},
                       Field{"name", &Pool::name});
  const auto define = [&](const char* name, auto function, const char* doc) {
    options.define<Tensor, List>(module, name, taking(&Pool::kernel_shape, function), Gil::held, doc, "x"_a,
                                 "kernel_shape"_a);
  };
  define("max_pool", max_pool, "ONNX's MaxPool. Strides are 1 by default, not the kernel's size.");
  define("max_pool_with_indices", max_pool_with_indices, "ONNX's MaxPool with both results. The first maximum wins.");
  define("average_pool", average_pool, "ONNX's AveragePool. Strides are 1 by default, not the kernel's size.");

  const Fields global(Field{"layout", &GlobalPoolOptions::layout}, Field{"name", &GlobalPoolOptions::name});
  global.define<Tensor>(module, "global_max_pool", global_max_pool, Gil::held,
                        "The maximum of each image. The spatial axes stay, with extent 1.", "x"_a);
  global.define<Tensor>(module, "global_average_pool", global_average_pool, Gil::held,
                        "The mean of each image. The spatial axes stay, with extent 1.", "x"_a);
}

void define_blocks(nb::module_& module) {
  using Block = BlockOptions;
  const Fields options(Field{"strides", &Block::strides}, Field{"dilations", &Block::dilations},
                       Field{"pads", &Block::pads}, Field{"layout", &Block::layout}, Field{"name", &Block::name});
  options.define<Tensor, Shape, List>(
      module, "col2im",
      [](const Tensor& columns, const Shape& image, const List& block_shape, Block given) {
        given.block_shape = block_shape;
        return col2im(columns, image, given);
      },
      Gil::held, "Adds L blocks of P elements each, [N, C*P, L], into an image with these spatial extents.",
      "columns"_a, "image"_a, "block_shape"_a);
  options.define<Tensor, List>(module, "im2col", taking(&Block::block_shape, im2col), Gil::held,
                               "The image's blocks as columns, with zeros for padding.", "x"_a, "block_shape"_a);
}

void define_products(nb::module_& module) {
  Fields(Field{"name", &MatMulOptions::name})
      .define<Tensor, Tensor>(module, "matmul", matmul, Gil::held, "NumPy's matmul, with its broadcasting.", "a"_a,
                              "b"_a);
  Fields(Field{"name", &EinsumOptions::name})
      .define<std::string, std::vector<Tensor>>(module, "einsum", einsum, Gil::held,
                                                "NumPy's einsum, as in einsum('bij,bjk->bik', [a, b]).", "equation"_a,
                                                "operands"_a);
}

void define_paddings(nb::module_& module) {
  const auto define = [&](const char* name, auto function, const char* doc) {
    module.def(name, converting(function), "padding"_a, "kernel"_a, doc);
  };
  define("get_pad_tuple_generic", get_pad_tuple_generic, "TVM's padding as all begins, then all ends.");
  define("get_pad_tuple1d", get_pad_tuple1d, "TVM's padding as left, right.");
  define("get_pad_tuple", get_pad_tuple, "TVM's padding as top, left, bottom, right.");
  define("get_pad_tuple3d", get_pad_tuple3d, "TVM's padding as front, top, left, back, bottom, right.");
}

void define_registry(nb::module_& module) {
  Fields(Field{"outputs", &OperatorResult::outputs}, Field{"flops", &OperatorResult::flops})
      .record(module, "OperatorResult", "An operator's outputs, and the arithmetic of its textbook algorithm.");
  Fields(Field{"attrs", &OperatorCall::attrs}, Field{"layout", &OperatorCall::layout},
         Field{"outputs", &OperatorCall::outputs}, Field{"name", &OperatorCall::name})
      .define<std::string, std::vector<Optional>>(
          module, "call_operator",
          [](const std::string& op, const std::vector<Optional>& inputs, OperatorCall given) {
            given.op = op;
            for (const Optional& input : inputs) given.inputs.push_back(or_undefined(input));
            return call_operator(given);
          },
          Gil::held, "Builds an operator as its framework spells it. An optional input may be None.", "op"_a,
          "inputs"_a);
  module.def("operator_names", operator_names, "The operators that `call_operator` knows.");

  Fields(Field{"name", &WorkloadLine::name}, Field{"text", &WorkloadLine::text}, Field{"origin", &WorkloadLine::origin})
      .value(module, "WorkloadLine", "A line of a workload file, not yet built.");
  Fields(Field{"name", &Workload::name}, Field{"op", &Workload::op}, Field{"inputs", &Workload::inputs},
         Field{"outputs", &Workload::outputs}, Field{"flops", &Workload::flops})
      .record(module, "Workload", "Something to compile. Its first input is a placeholder, and the rest parameters.");
  module.def("read_workloads", converting(read_workloads), "path"_a, "glob"_a = "*",
             "The lines of a workload file whose names match a shell pattern.");
  module.def("build_workload", build_workload, "line"_a, "The tensors that a line describes.");
}

}  // namespace

void define_operators(nb::module_& module) {
  define_convolutions(module);
  define_transposed_convolutions(module);
  define_pooling(module);
  define_blocks(module);
  define_products(module);
  define_paddings(module);
  define_registry(module);
}

}  // namespace weft::python
