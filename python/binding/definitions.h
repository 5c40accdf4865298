#pragma once

// The three shapes that the library's interface takes in Python: a plain function, a function whose options struct
// becomes keyword arguments, and a plain struct.

#include <sstream>
#include <tuple>

#include "arguments.h"
#include "gil.h"

namespace weft::python {

/// Building a formula is over sooner than the GIL would come back. All other work lets Python's threads run.
enum class Gil : uint8_t { held, released };

template <class F, class... Values>
auto call(Gil gil, const F& function, const Values&... values) {
  std::optional<ReleasedGil> release;
  if (gil == Gil::released) release.emplace();
  return function(values...);
}

/// The function, with its arguments converted.
template <class Result, class... Args>
auto converting(Result (*function)(Args...), Gil gil = Gil::held) {
  return [=](Parameter<Args>... args) -> Result { return call(gil, function, value_of(args)...); };
}

template <class T>
nb::str printed(const T& value) {
  std::ostringstream out;
  out << value;
  return text_of(out.str());
}

template <class Struct, class Value>
struct Field {
  const char* name;
  Value Struct::* member;
};

template <class Struct, class Value>
Field(const char*, Value Struct::*) -> Field<Struct, Value>;

/// Gives a class the `repr` of a dataclass with these fields.
void describe_fields(nb::handle type, const nb::tuple& names);

/// Gives a class `==` and `replace`, and lets `pickle` and `copy` pass the fields to its constructor.
void rebuild_from_fields(nb::handle type);

/// Lets `copy` return an immutable object itself, as when a `torch.nn.Module` that holds one is copied.
void share_when_copied(nb::handle type);

/// The fields of a struct, by the names that Python sees.
template <class Struct, class... Values>
class Fields {
 public:
  explicit Fields(Field<Struct, Values>... fields) : fields_(fields...) {}

  /// Defines a function that takes `Args` under `names`, and then these fields as keywords. `function` takes the
  /// former and then the struct.
  template <class... Args, class F, class... Names>
  void define(nb::module_& module, const char* name, F function, Gil gil, const char* doc, Names... names) const {
    const auto with = [&](Field<Struct, Values>... fields) {
      const auto body = [function, gil, self = *this](Parameter<Args>... args, Parameter<Values>... values) {
        return call(gil, function, value_of(args)..., self.filled(values...));
      };
      module.def(name, body, names..., nb::kw_only(), keyword(fields)..., doc);
    };
    std::apply(with, fields_);
  }

  /// Defines a class whose attributes are copies of the fields.
  nb::class_<Struct> record(nb::handle scope, const char* name, const char* doc) const {
    nb::class_<Struct> type(scope, name, doc, nb::is_final());
    const auto with = [&](Field<Struct, Values>... fields) {
      (type.def_ro(fields.name, fields.member, nb::rv_policy::copy), ...);
      describe_fields(type, nb::make_tuple(fields.name...));
    };
    std::apply(with, fields_);
    return type;
  }

  /// The same with a constructor, for plain data.
  nb::class_<Struct> value(nb::handle scope, const char* name, const char* doc) const {
    nb::class_<Struct> type = record(scope, name, doc);
    const auto construct = [self = *this](Struct* place, Parameter<Values>... values) {
      new (place) Struct(self.filled(values...));
    };
    std::apply([&](Field<Struct, Values>... fields) { type.def("__init__", construct, keyword(fields)...); }, fields_);
    rebuild_from_fields(type);
    return type;
  }

 private:
  /// The struct's defaults, less the host's description, which is asked for at each call.
  static Struct defaults() {
    if constexpr (requires { Struct{.target = Target{}}; }) {
      return {.target = Target{}};
    } else {
      return {};
    }
  }

  template <class Value>
  static auto keyword(Field<Struct, Value> field) {
    if constexpr (Convertible<Value> && !Enumeration<Value>) {
      return nb::arg(field.name) = nb::none();
    } else {
      return nb::arg(field.name) = nb::cast(defaults().*field.member, nb::rv_policy::copy);
    }
  }

  Struct filled(Parameter<Values>... values) const {
    Struct result = defaults();
    std::apply([&](Field<Struct, Values>... fields) { ((result.*fields.member = value_of(values)), ...); }, fields_);
    return result;
  }

  std::tuple<Field<Struct, Values>...> fields_;
};

/// Lets a record with fields of one type be unpacked, as a structured binding does.
void unpack_fields(nb::handle type, const char* item_type);

}  // namespace weft::python
