#include "arguments.h"

#include <weft/runtime/limits.h>

#include <bit>
#include <cmath>

#include "gil.h"

namespace weft::python {
namespace {

Expr integer_literal(nb::handle integer) {
  int64_t value = 0;
  uint64_t large = 0;
  if (nb::try_cast(integer, value)) return value;
  if (nb::try_cast(integer, large)) return large;
  throw DefinitionError("an integer does not fit in 64 bits. Write it as a float.");
}

/// The library trusts a target's numbers, and divides by most of them.
void check(const Target& target) {
  const auto require = [](bool holds, const std::string& rule) {
    if (!holds) throw Error("a target's " + rule);
  };
  constexpr int widest = 256, most_registers = 1024;
  require(target.vector_bytes >= 8 && target.vector_bytes <= widest &&
              std::has_single_bit(static_cast<unsigned>(target.vector_bytes)),
          "vector_bytes must be a power of two from 8 to 256, not " + std::to_string(target.vector_bytes));
  require(target.vector_registers > 0 && target.vector_registers <= most_registers,
          "vector_registers must be from 1 to 1024, not " + std::to_string(target.vector_registers));
  require(target.threads > 0 && target.threads <= limits::threads,
          "threads must be from 1 to " + std::to_string(limits::threads) + ", not " + std::to_string(target.threads));
  require(target.l1_bytes > 0 && target.l2_bytes > 0 && target.l3_bytes > 0,
          "l1_bytes, l2_bytes and l3_bytes must be positive");
  const Core& core = target.core;
  for (const double fact : {core.arithmetic_ports, core.shuffle_ports, core.load_ports, core.store_ports,
                            core.issue_width, core.latency, core.masked_store_cycles}) {
    require(fact > 0 && std::isfinite(fact), "core must have positive, finite numbers, not " + std::to_string(fact));
  }
}

}  // namespace

nb::object imported(const char* module, const char* name) {
  return nb::module_::import_((std::string("weft.") + module).c_str()).attr(name);
}

nb::str text_of(std::string_view message) {
  PyObject* const text = PyUnicode_DecodeUTF8(message.data(), message.size(), "backslashreplace");
  if (text == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(text);
}

void refuse(const char* expected, nb::handle given) {
  const nb::object kind = given.is_none() ? nb::object(nb::str("None")) : given.type().attr("__name__");
  throw nb::type_error(nb::str("expected {}, but got {}").format(expected, kind).c_str());
}

std::optional<Expr> as_expr(nb::handle object) {
  if (nb::isinstance<Expr>(object)) return nb::cast<Expr>(object);
  if (PyBool_Check(object.ptr())) return Expr(object.is(nb::bool_(true)));
  if (PyLong_Check(object.ptr())) return integer_literal(nb::int_(object));
  if (PyFloat_Check(object.ptr())) return Expr(nb::cast<double>(object));

  const nb::module_ numpy = nb::module_::import_("numpy");
  if (nb::isinstance(object, numpy.attr("float32"))) return Expr(nb::cast<float>(object));
  for (const char* kind : {"bool_", "integer", "float16"}) {
    if (nb::isinstance(object, numpy.attr(kind))) return as_expr(object.attr("item")());
  }
  return std::nullopt;
}

bool holds_elements(nb::handle object) {
  return nb::isinstance<Tensor>(object) || PyList_Check(object.ptr()) || PyTuple_Check(object.ptr()) ||
         nb::hasattr(object.type(), "__dlpack__");
}

nb::object extent_object(const Expr& extent) {
  const auto number = extent.as_integer();
  return number ? nb::cast(*number) : nb::cast(extent);
}

Expr Conversion<Expr>::from(nb::handle object) {
  if (const auto expr = as_expr(object)) return *expr;
  if (nb::isinstance<Tensor>(object)) refuse("an expression, such as a tensor's element x[i, j] or x[()]", object);
  if (PySlice_Check(object.ptr())) refuse("one index for each axis, as a formula reads single elements", object);
  if (PyUnicode_Check(object.ptr())) refuse("a number or an expression, such as size_var('n') for an extent", object);
  refuse("an expression or a number", object);
}

Axis Conversion<Axis>::from(nb::handle object) {
  if (!nb::isinstance<Expr>(object)) refuse("an axis", object);
  return Axis(nb::cast<Expr>(object));
}

Tensor Conversion<Tensor>::from(nb::handle object) {
  if (!nb::isinstance<Tensor>(object)) refuse("a weft.Tensor, as placeholder() or compute() makes it", object);
  return nb::cast<Tensor>(object);
}

Target Conversion<Target>::from(nb::handle object) {
  if (object.is_none()) return Target::host();
  if (!nb::isinstance<Target>(object)) refuse("a Target, as target_named() makes it", object);
  auto target = nb::cast<Target>(object);
  check(target);
  return target;
}

std::filesystem::path Conversion<std::filesystem::path>::from(nb::handle object) {
  if (object.is_none()) return {};
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(object.ptr(), &encoded) == 0) throw nb::python_error();
  return nb::steal<nb::bytes>(encoded).c_str();
}

std::function<void(const std::string&)> Conversion<std::function<void(const std::string&)>>::from(nb::handle object) {
  if (!object.is_none() && PyCallable_Check(object.ptr()) == 0) refuse("a function that takes a message", object);
  return [object](const std::string& message) {
    const HeldGil gil;
    if (object.is_none()) {
      nb::module_::import_("warnings").attr("warn")(text_of(message), nb::handle(PyExc_RuntimeWarning));
    } else {
      object(text_of(message));
    }
  };
}

nb::tuple items_of(nb::handle object) {
  PyObject* const given = object.ptr();
  if (PyList_Check(given) || PyTuple_Check(given) || PyRange_Check(given) || PyDictValues_Check(given) ||
      PyIter_Check(given) != 0)
    return nb::tuple(object);
  return object.is_none() ? nb::tuple() : nb::make_tuple(object);
}

nb::handle without_throwing(const std::function<nb::object()>& make) noexcept {
  try {
    return make().release();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return {};
}

}  // namespace weft::python
