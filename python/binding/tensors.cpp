#include <weft/algorithms/alternatives.h>
#include <weft/ir/print.h>
#include <weft/ir/scan.h>
#include <weft/ir/scatter.h>
#include <weft/ops/gradient.h>

#include "definitions.h"
#include "parts.h"

namespace weft::python {
namespace {

using Names = std::optional<std::vector<std::string>>;
using Exprs = std::vector<Expr>;
using Formula = nb::typed<nb::callable, nb::ellipsis, Like<Expr>>;
using TupleFormula = nb::typed<nb::callable, nb::ellipsis, Like<Exprs>>;

/// A Python function of indices, after the scan's own tensors if it has those.
struct Body {
  Body(nb::handle given, const Shape& shape, const Names& given_names, int leading) : function(given) {
    names = nb::cast<std::vector<std::string>>(imported("_formulas", "index_names")(function, shape.size(), leading));
    arity = static_cast<int>(names.size());
    if (given_names) names = *given_names;
  }

  nb::handle function;
  int arity;
  std::vector<std::string> names;
};

template <class Result>
Exprs values_from(nb::handle result) {
  if constexpr (std::same_as<Result, Expr>) {
    return {Conversion<Expr>::from(result)};
  } else {
    return Conversion<Exprs>::from(result);
  }
}

template <class Result>
std::vector<Tensor> computed(const std::string& name, const Shape& shape, nb::handle function, const Names& names) {
  const Body body(function, shape, names, 0);
  const auto values = [&](const Exprs& at) { return values_from<Result>(function(*nb::cast(at))); };
  return detail::define(name, shape, body.arity, values, body.names);
}

template <class Result>
std::vector<Tensor> scanned(const std::string& name, const std::vector<DType>& types, const Shape& shape, int axis,
                            nb::handle function, bool backwards, const Names& names) {
  const Body body(function, shape, names, 1);
  const auto values = [&](const std::vector<Tensor>& own, const Exprs& at) {
    const nb::object all = nb::cast(own);
    return values_from<Result>(function(std::same_as<Result, Expr> ? all[0] : all, *nb::cast(at)));
  };
  return detail::define_scan(name, types, shape, axis, body.arity, values, {backwards, body.names});
}

nb::tuple shape_of(const Tensor& tensor) {
  nb::list extents;
  for (const Expr& extent : tensor.shape()) extents.append(extent_object(extent));
  return nb::tuple(extents);
}

void define_class(nb::module_& module) {
  const auto element = [](const Tensor& tensor, Like<Exprs> indices) { return tensor(indices.get()); };
  nb::class_<Tensor> type(
      module, "Tensor",
      "An input, a table of constants, or a formula over indices.\n\n"
      "`x[i, j]` is an element, and `x[()]` that of a tensor of rank 0. `print` shows the formulas.",
      nb::is_final());
  type.def_prop_ro("name", &Tensor::name)
      .def_prop_ro("type", &Tensor::type, "The element type.")
      .def_prop_ro("shape", shape_of, nb::for_getter(nb::sig("def shape(self, /) -> tuple[typing.Any, ...]")),
                   "The extents: ints, or expressions of size variables.")
      .def_prop_ro("rank", &Tensor::rank)
      .def_prop_ro("extents", &Tensor::extents, "The shape as numbers; an error if it has a size variable.")
      .def_prop_ro("producers", &Tensor::producers, "The tensors that the formula reads, each once.")
      .def("__getitem__", element)
      .def("__call__", [](const Tensor& tensor, const nb::args& at) { return tensor(Conversion<Exprs>::from(at)); })
      .def(
          "__eq__",
          [](const Tensor& tensor, nb::handle other) {
            if (nb::isinstance<Tensor>(other)) return tensor == nb::cast<Tensor>(other);
            if (as_expr(other))
              throw nb::type_error(
                  "a whole tensor cannot be compared with a value. Compare an element, such as x[i, j] or x[()].");
            return false;
          },
          nb::arg().none())
      .def("__hash__", [](const Tensor& tensor) { return std::hash<const Definition*>()(tensor.operator->()); })
      .def("__str__", [](const Tensor& tensor) { return text_of(to_string(std::vector{tensor})); })
      .def("__repr__", [](const Tensor& tensor) {
        return "<Tensor " + tensor.name() + ": " + std::string(name_of(tensor.type())) + describe(tensor.shape()) + ">";
      });
  share_when_copied(type);
  type.attr("__iter__") = nb::none();  // or Python would index it without end
}

void define_formulas(nb::module_& module) {
  module
      .def(
          "compute",
          [](const std::string& name, Like<Shape> shape, const Formula& body, const Names& axis_names) {
            return computed<Expr>(name, shape.get(), body, axis_names)[0];
          },
          "name"_a, "shape"_a, "body"_a, "axis_names"_a = nb::none(),
          "The tensor whose elements are `body(*indices)`. Its axes are named after the body's arguments.")
      .def(
          "compute_tuple",
          [](const std::string& name, Like<Shape> shape, const TupleFormula& body, const Names& axis_names) {
            return computed<Exprs>(name, shape.get(), body, axis_names);
          },
          "name"_a, "shape"_a, "body"_a, "axis_names"_a = nb::none(),
          "Several tensors that one loop nest computes: `body` returns a value for each.")
      .def(
          "scan",
          [](const std::string& name, Like<DType> type, Like<Shape> shape, int axis, const Formula& body,
             bool backwards, const Names& axis_names) {
            return scanned<Expr>(name, {type.get()}, shape.get(), axis, body, backwards, axis_names)[0];
          },
          "name"_a, "type"_a, "shape"_a, "axis"_a, "body"_a, nb::kw_only(), "backwards"_a = false,
          "axis_names"_a = nb::none(),
          "A tensor whose body reads the tensor itself, at earlier positions along `axis`.\n\n"
          "    scan('h', 'float32', [n], 0, lambda h, t: select(t > 0, h[t - 1], 0) + x[t])")
      .def(
          "scan_tuple",
          [](const std::string& name, Like<std::vector<DType>> types, Like<Shape> shape, int axis,
             const TupleFormula& body, bool backwards, const Names& axis_names) {
            return scanned<Exprs>(name, types.get(), shape.get(), axis, body, backwards, axis_names);
          },
          "name"_a, "types"_a, "shape"_a, "axis"_a, "body"_a, nb::kw_only(), "backwards"_a = false,
          "axis_names"_a = nb::none(),
          "Several tensors that advance together: `body` takes them as a list, and returns a value for each.")
      .def("scatter", converting(scatter), "name"_a, "shape"_a, "indices"_a, "reduction"_a,
           "A tensor in which each term of `reduction` goes to the element at `indices`.")
      .def("scatter_tuple", converting(scatter_tuple), "name"_a, "shape"_a, "indices"_a, "reduction"_a,
           "`scatter` for several results of one reduction, as `reduce` and `argmax` give them.")
      .def(
          "pad",
          [](const Tensor& tensor, Like<Shape> before, Like<Shape> after, const nb::str& mode) {
            return pad(tensor, before.get(), after.get(), Conversion<PadMode>::from(mode));
          },
          "tensor"_a, "before"_a, "after"_a, "mode"_a,
          "The tensor with `before[i]` and `after[i]` more elements on axis `i`: 'edge', 'reflect' or 'wrap'.")
      .def("pad", converting<Tensor, const Tensor&, const Shape&, const Shape&, const Expr&>(pad), "tensor"_a,
           "before"_a, "after"_a, "value"_a = 0, "The same, with new elements that hold `value`.")
      .def("gradient", converting(gradient, Gil::released), "outputs"_a, "output_gradients"_a, "inputs"_a,
           "For each input, the gradient of the sum of all elements of outputs[i] * output_gradients[i].");
}

void define_alternatives(nb::module_& module) {
  Fields(Field{"name", &Alternative::name}, Field{"formula", &Alternative::formula},
         Field{"error_bound", &Alternative::error_bound})
      .record(module, "Alternative",
              "Another formula for the same values, which a schedule may choose.\n\n"
              "`error_bound` is how far it may differ, as a share of the result's largest magnitude.")
      .def(nb::init<std::string, Tensor, double>(), "name"_a, "formula"_a, "error_bound"_a = 0.0);
  module
      .def("with_alternative", with_alternative, "tensor"_a, "alternative"_a,
           "A tensor with the same definition and one more alternative.")
      .def("alternative_names", alternative_names, "tensor"_a, "What `Stage.use_alternative` may choose for a tensor.")
      .def("alternative_named", alternative_named, "tensor"_a, "name"_a,
           "The formula and the error bound behind a name.");
}

}  // namespace

void define_tensors(nb::module_& module) {
  define_class(module);
  module
      .def("placeholder", converting(placeholder), "name"_a, "type"_a, "shape"_a,
           "An input that each call passes. One of rank 0 takes a number too.")
      .def("parameter", converting(parameter), "name"_a, "type"_a, "shape"_a,
           "An input that seldom changes. Stages that depend on parameters alone run once, in `Kernel.bind`.")
      .def("constant", converting(constant), "name"_a, "values"_a, "A copy of an array, as a part of the formula.")
      .def("random_buffer", converting<Buffer, const Tensor&, uint64_t>(random_buffer, Gil::released), "tensor"_a,
           "seed"_a, "A NumPy array of the tensor's type and shape, with the data that C++ gets for this seed.")
      .def("to_string", converting<std::string, const std::vector<Tensor>&>(to_string), "tensors"_a,
           "The definitions of the tensors and of all that they read, producers first.");
  define_formulas(module);
  define_alternatives(module);
}

}  // namespace weft::python
