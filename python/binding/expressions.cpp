#include <weft/ir/node.h>
#include <weft/ir/reduction.h>

#include "definitions.h"
#include "parts.h"

namespace weft::python {
namespace {

using Unary = Expr (*)(const Expr&);
using Binary = Expr (*)(const Expr&, const Expr&);

// In C++, `/` on integers rounds down. To a Python user that would be a silent surprise.
Expr true_divide(const Expr& a, const Expr& b) {
  Expr quotient = a / b;
  if (is_float(quotient.type())) return quotient;
  throw DefinitionError("'/' takes floats, but " + to_string(quotient) + " divides integers. Use //, or cast().");
}

Expr floor_divide(const Expr& a, const Expr& b) {
  Expr quotient = a / b;
  if (!is_float(quotient.type())) return quotient;
  throw DefinitionError("'//' takes integers, but " + to_string(quotient) + " divides floats. Use floor(a / b).");
}

/// An operand that is no expression gets its own turn, as Python's operators expect. One that can only be a mistake is
/// refused, since `==` would then be plain `False`.
void define_operator(nb::class_<Expr>& type, const std::string& name, Binary operation, bool is_reflected) {
  const std::string method = (is_reflected ? "__r" : "__") + name + "__";
  const auto apply = [=](const Expr& self, Like<Expr> other) {
    const std::optional<Expr> operand = as_expr(other.object);
    if (!operand && !holds_elements(other.object)) throw nb::next_overload();
    return is_reflected ? operation(operand ? *operand : other.get(), self)
                        : operation(self, operand ? *operand : other.get());
  };
  type.def(method.c_str(), apply, nb::is_operator());
}

bool truth_of(const Expr& expr) {
  // So that a dict or a set finds an axis.
  if (is_op(expr, Op::eq) && expr->args[0].same_as(expr->args[1]) && !is_float(expr->args[0].type())) return true;
  throw DefinitionError(
      "an expression has no value until its kernel runs, so 'if', 'and', 'or', 'not' and 'a < b < c' cannot use it. "
      "Write weft.select(condition, a, b), join conditions with &, | and ~, and use weft.min and weft.max. "
      "To tell two axes apart, use a.same_as(b).");
}

/// For `weft.torch`, which works out extents with PyTorch's symbols: (the operation, its operands).
nb::tuple parts_of(const Expr& expr) {
  if (const auto* affine = as<Affine>(expr)) {
    std::vector<Expr> terms = {affine->constant};
    for (size_t i = 0; i < expr->args.size(); ++i) terms.push_back(expr->args[i] * affine->coefficients[i]);
    return nb::make_tuple("+", terms);
  }
  const auto* operation = as<Operation>(expr);
  return nb::make_tuple(operation != nullptr ? std::string(name_of(operation->op)) : "", expr->args);
}

void define_classes(nb::module_& module) {
  nb::class_<Expr> type(module, "Expr", "An immutable scalar expression. A number takes the other operand's type.");
  type.def(
          "__init__", [](Expr* self, Like<Expr> value) { new (self) Expr(value.get()); }, "value"_a)
      .def_prop_ro("type", &Expr::type, "The element type.")
      .def("as_integer", &Expr::as_integer, "The value of an integer constant, or None.")
      .def("same_as", &Expr::same_as, "other"_a, "Whether the two are one node. `==` builds a comparison instead.")
      .def("_parts", parts_of)
      .def("__bool__", truth_of)
      .def("__hash__", [](const Expr& self) { return std::hash<const Node*>()(self.operator->()); })
      .def("__repr__", printed<Expr>)
      .def("__pos__", [](const Expr& self) { return self; });
  share_when_copied(type);
  type.attr("__array_ufunc__") = nb::none();  // so that NumPy's scalars leave the operation to us

  for (const auto& [name, operation] : std::initializer_list<std::pair<const char*, Unary>>{
           {"__neg__", operator-}, {"__invert__", operator~}, {"__abs__", abs}}) {
    type.def(name, operation);
  }
  for (const auto& [name, operation] : std::initializer_list<std::pair<const char*, Binary>>{
           {"add", operator+}, {"sub", operator-}, {"mul", operator*}, {"truediv", true_divide},
           {"floordiv", floor_divide}, {"mod", operator%}, {"pow", pow}, {"and", operator&}, {"or", operator|},
           {"xor", operator^}, {"lshift", operator<<}, {"rshift", operator>>}}) {
    for (const bool is_reflected : {false, true}) define_operator(type, name, operation, is_reflected);
  }
  for (const auto& [name, operation] : std::initializer_list<std::pair<const char*, Binary>>{
           {"eq", operator==}, {"ne", operator!=}, {"lt", operator<}, {"le", operator<=}, {"gt", operator>},
           {"ge", operator>=}}) {
    define_operator(type, name, operation, false);
  }

  nb::class_<Axis, Expr>(module, "Axis", "An int64 variable over [0, extent), told apart by identity, never by name.",
                         nb::is_final())
      .def_prop_ro("name", &Axis::name)
      .def_prop_ro(
          "extent", [](const Axis& axis) { return extent_object(axis.extent()); },
          nb::for_getter(nb::sig("def extent(self, /) -> typing.Any")), "An int, or an expression of size variables.");
}

void define_variables(nb::module_& module) {
  module.def("reduce_axis", converting(reduce_axis), "name"_a, "extent"_a, "An axis to reduce over.");
  const Fields hints(Field{"least", &SizeHints::least}, Field{"typical", &SizeHints::typical},
                     Field{"most", &SizeHints::most});
  hints.value(module, "SizeHints", "What is known of a size before any call. 0 says nothing.");
  hints.define<std::string>(
      module, "size_var", [](const std::string& name, const SizeHints& given) { return size_var(name, given); },
      Gil::held,
      "An extent that is read from the arrays of each call.\n\n"
      "A call outside `least` to `most` is an error. Automatic schedules plan for `typical`. 0 says nothing.",
      "name"_a);
}

void define_functions(nb::module_& module) {
  struct Function {
    const char* name;
    Unary function;
    const char* doc;
  };
  for (const auto& [name, function, doc] :
       std::initializer_list<Function>{{"abs", abs, "The magnitude."},
                                       {"sqrt", sqrt, "The square root, correctly rounded."},
                                       {"floor", floor, "Rounds a float down."},
                                       {"ceil", ceil, "Rounds a float up."},
                                       {"round", round, "Rounds a float to the nearest whole number, ties to even."},
                                       {"trunc", trunc, "Rounds a float toward zero."},
                                       {"exp", exp, "The exponential, approximate."},
                                       {"log", log, "The natural logarithm, approximate."},
                                       {"tanh", tanh, "The hyperbolic tangent, approximate."},
                                       {"erf", erf, "The error function, approximate."},
                                       {"sigmoid", sigmoid, "1 / (1 + exp(-a)), approximate."},
                                       {"sin", sin, "The sine, approximate."},
                                       {"cos", cos, "The cosine, approximate."}}) {
    module.def(name, converting(function), "a"_a, doc);
  }
  module.def("min", converting(Binary{min}), "a"_a, "b"_a, "The lesser; NaN if either is.")
      .def("max", converting(Binary{max}), "a"_a, "b"_a, "The greater; NaN if either is.")
      .def("pow", converting(Binary{pow}), "base"_a, "exponent"_a, "A power of floats, approximate.")
      .def("select", converting(select), "condition"_a, "if_true"_a, "if_false"_a,
           "One of two values. The arm that is not taken reads nothing.")
      .def("clamp", converting(clamp), "value"_a, "low"_a, "high"_a, "min(max(value, low), high).")
      .def("fma", converting(fma), "a"_a, "b"_a, "c"_a, "a * b + c in one rounding.")
      .def("cast", converting(cast), "type"_a, "value"_a,
           "The value as another type. Integers wrap; a float becomes an integer by truncation, saturating.")
      .def("reinterpret", converting(reinterpret), "type"_a, "value"_a,
           "The same bits as another type of the same width.")
      .def("lowest", converting(lowest), "type"_a, "The least value of a type: minus infinity for floats.")
      .def("highest", converting(highest), "type"_a, "The greatest value of a type: infinity for floats.");
}

std::vector<Expr> reduce_with(nb::handle reducer, const std::vector<Expr>& term, const std::vector<Axis>& axes,
                              const Expr& where) {
  using Tuple = Conversion<Reducer::Tuple>;
  if (!nb::isinstance(reducer, imported("_formulas", "Reducer"))) refuse("a Reducer", reducer);
  const auto combine = [&](const Reducer::Tuple& a, const Reducer::Tuple& b) {
    return Tuple::from(reducer.attr("combine")(a, b));
  };
  const std::string name = nb::str(reducer.attr("name")).c_str();
  return reduce({name, Tuple::from(reducer.attr("identity")), combine}, term, axes, where);
}

void define_reductions(nb::module_& module) {
  const auto define = [&](const char* name, decltype(&sum) function, const std::string& what) {
    const std::string doc = what + "\n\nTerms for which `where` is false are left out, and read nothing.";
    module.def(name, converting(function), "term"_a, "axes"_a, "where"_a = true, doc.c_str());
  };
  define("sum", sum, "The sum of `term` over axes that `reduce_axis` made.");
  define("product", product, "The product of `term` over the axes.");
  define("minimum", minimum, "The least `term` over the axes, or `highest` if there is none.");
  define("maximum", maximum, "The greatest `term` over the axes, or `lowest` if there is none.");

  const Fields extremum(Field{"value", &Extremum::value}, Field{"index", &Extremum::index});
  unpack_fields(extremum.record(module, "Extremum", "An extreme term, and its int64 index: -1 if there are no terms."),
                "Expr");
  for (const auto& [name, function] : {std::pair("argmin", &argmin), std::pair("argmax", &argmax)}) {
    const auto find = [function](Like<Expr> term, Like<std::vector<Axis>> axes, Like<Expr> where,
                                 Like<std::optional<Expr>> index) {
      return function(term.get(), axes.get(), where.get(), index.get().value_or(Expr()));
    };
    module.def(name, find, "term"_a, "axes"_a, "where"_a = true, "index"_a = nb::none(),
               "The extreme term and its index. NaN wins over every number, and the lowest index wins ties.\n\n"
               "`index` is by default a term's row-major position along `axes`.");
  }
  module.def(
      "reduce",
      [](nb::handle reducer, Like<std::vector<Expr>> term, Like<std::vector<Axis>> axes, Like<Expr> where) {
        return reduce_with(reducer, term.get(), axes.get(), where.get());
      },
      "reducer"_a, "term"_a, "axes"_a, "where"_a = true,
      "Reduces the tuples `term` with a `Reducer`, and returns the result's components.");
}

}  // namespace

void define_expressions(nb::module_& module) {
  define_classes(module);
  define_variables(module);
  define_functions(module);
  define_reductions(module);
}

}  // namespace weft::python
