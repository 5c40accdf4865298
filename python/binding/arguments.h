#pragma once

// How Python's values become the library's. Where nanobind would only say that no signature fits, a conversion here
// accepts what Python's users write, and says what is wrong with the rest.

#include <weft/ir/pad.h>
#include <weft/ir/tensor.h>
#include <weft/ir/verdict.h>
#include <weft/ops/layout.h>
#include <weft/ops/padding.h>
#include <weft/ops/paddle.h>
#include <weft/ops/pool.h>
#include <weft/runtime/error.h>
#include <weft/runtime/target.h>
#include <weft/schedules/gpu_places.h>
#include <weft/tuner/trial.h>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace weft::python {

namespace nb = nanobind;
using nb::detail::const_name;
using namespace nb::literals;

/// A member of one of the package's Python modules: `imported("_enums", "DType")`.
nb::object imported(const char* module, const char* name);

/// A message as a Python string. A file's name in it need not be UTF-8, so such bytes are escaped.
nb::str text_of(std::string_view message);

/// Throws a `TypeError`: "expected a tensor, but got list".
[[noreturn]] void refuse(const char* expected, nb::handle given);

/// `from` converts, or throws. `name` is what the stubs say that it takes.
template <class T>
struct Conversion;

template <class T>
concept Convertible = requires { Conversion<T>::name; };

/// An argument that is yet to be converted to a `T`.
template <class T>
struct Like {
  nb::handle object;

  T get() const { return Conversion<T>::from(object); }
};

template <class T>
using Parameter = std::conditional_t<Convertible<std::decay_t<T>>, Like<std::decay_t<T>>, const std::decay_t<T>&>;

template <class T>
T value_of(const Like<T>& argument) {
  return argument.get();
}

template <class T>
const T& value_of(const T& argument) {
  return argument;
}

/// Nothing if `object` is neither an expression nor a number.
std::optional<Expr> as_expr(nb::handle object);

/// Whether it is a tensor, an array, a list or a tuple.
bool holds_elements(nb::handle object);

/// An extent as Python shows it: a number if it is one.
nb::object extent_object(const Expr& extent);

template <>
struct Conversion<Expr> {
  static constexpr auto name = const_name("weft._types.ExprLike");
  static Expr from(nb::handle object);
};

template <>
struct Conversion<Axis> {
  static constexpr auto name = const_name<Expr>();
  static Axis from(nb::handle object);
};

template <>
struct Conversion<Tensor> {
  static constexpr auto name = const_name<Tensor>();
  static Tensor from(nb::handle object);
};

/// A view of an array, which keeps it alive.
template <>
struct Conversion<Buffer> {
  static constexpr auto name = const_name("weft._types.Array");
  static Buffer from(nb::handle object);
};

/// `None` is the host.
template <>
struct Conversion<Target> {
  static constexpr auto name = const_name<Target>();
  static Target from(nb::handle object);
};

template <>
struct Conversion<std::filesystem::path> {
  static constexpr auto name = const_name("weft._types.Path");
  static std::filesystem::path from(nb::handle object);
};

/// `None` passes the messages to Python's `warnings`. The function may be called without the GIL.
template <>
struct Conversion<std::function<void(const std::string&)>> {
  static constexpr auto name = const_name("collections.abc.Callable[[str], object]");
  static std::function<void(const std::string&)> from(nb::handle object);
};

template <Convertible T>
struct Conversion<std::optional<T>> {
  static constexpr auto name = Conversion<T>::name;
  static std::optional<T> from(nb::handle object) {
    return object.is_none() ? std::nullopt : std::optional(Conversion<T>::from(object));
  }
};

/// The items of a list, a tuple, a dict's values or a generator. Anything else is one item, and `None` is none.
nb::tuple items_of(nb::handle object);

template <Convertible T>
struct Conversion<std::vector<T>> {
  static constexpr auto name = const_name("weft._types.Several[") + Conversion<T>::name + const_name("]");
  static std::vector<T> from(nb::handle object) {
    std::vector<T> values;
    for (const nb::handle item : items_of(object)) values.push_back(Conversion<T>::from(item));
    return values;
  }
};

template <class E>
concept Enumeration = std::is_enum_v<E>;

template <Enumeration E>
struct Conversion<E> {
  static constexpr auto name =
      const_name<std::same_as<E, DType>>(const_name("weft._types.DTypeLike"), const_name("str"));
  static E from(nb::handle object) {
    return static_cast<E>(
        nb::cast<int>(imported("_enums", "position_of")(+nb::detail::type_caster<E>::kind.text, object)));
  }
};

/// Returns what `make` does, or else leaves its error pending, as one of nanobind's casters must.
nb::handle without_throwing(const std::function<nb::object()>& make) noexcept;

/// `name` is that of the class in `_enums.py` whose members are those of the enumeration, in the same order.
template <auto name>
struct EnumCaster {
  static constexpr auto kind = name;
  static constexpr auto Name = const_name("weft._enums.") + name;

  static nb::handle from_cpp(Enumeration auto member, nb::rv_policy /*policy*/,
                             nb::detail::cleanup_list* /*cleanup*/) noexcept {
    return without_throwing([=] { return imported("_enums", "member_at")(+kind.text, static_cast<int>(member)); });
  }
};

/// A NumPy array that shares the buffer's elements.
nb::object numpy_array(Buffer buffer);

}  // namespace weft::python

namespace nanobind::detail {

template <class T>
struct type_caster<weft::python::Like<T>> {
  NB_TYPE_CASTER(weft::python::Like<T>, weft::python::Conversion<T>::name)

  bool from_python(handle object, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value.object = object;
    return true;
  }
};

// clang-format off
template <> struct type_caster<weft::AutoPad> : weft::python::EnumCaster<const_name("AutoPad")> {};
template <> struct type_caster<weft::GpuMemory> : weft::python::EnumCaster<const_name("GpuMemory")> {};
template <> struct type_caster<weft::GpuUnit> : weft::python::EnumCaster<const_name("GpuUnit")> {};
template <> struct type_caster<weft::ByteDots> : weft::python::EnumCaster<const_name("ByteDots")> {};
template <> struct type_caster<weft::DType> : weft::python::EnumCaster<const_name("DType")> {};
template <> struct type_caster<weft::Layout> : weft::python::EnumCaster<const_name("Layout")> {};
template <> struct type_caster<weft::PadMode> : weft::python::EnumCaster<const_name("PadMode")> {};
template <> struct type_caster<weft::PaddlePadding> : weft::python::EnumCaster<const_name("PaddlePadding")> {};
template <> struct type_caster<weft::PaddlePrecision> : weft::python::EnumCaster<const_name("PaddlePrecision")> {};
template <> struct type_caster<weft::StorageOrder> : weft::python::EnumCaster<const_name("StorageOrder")> {};
template <> struct type_caster<weft::Trial::Status> : weft::python::EnumCaster<const_name("Status")> {};
template <> struct type_caster<weft::Verdict::Outcome> : weft::python::EnumCaster<const_name("Outcome")> {};
// clang-format on

template <>
struct type_caster<weft::Buffer> {
  static constexpr auto Name = const_name("numpy.typing.NDArray[typing.Any]");

  static handle from_cpp(const weft::Buffer& buffer, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return weft::python::without_throwing([&] { return weft::python::numpy_array(buffer); });
  }
};

}  // namespace nanobind::detail
