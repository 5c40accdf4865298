#include "definitions.h"

namespace weft::python {
namespace {

nb::tuple values_of(nb::handle record) {
  nb::list values;
  for (const nb::handle name : record.attr("__match_args__")) values.append(record.attr(name));
  return nb::tuple(values);
}

template <class F, class... Extra>
void add_method(nb::handle type, const char* name, F method, const Extra&... extra) {
  nb::cpp_function_def(method, nb::scope(type), nb::name(name), nb::is_method(), extra...);
}

}  // namespace

void describe_fields(nb::handle type, const nb::tuple& names) {
  type.attr("__match_args__") = names;
  add_method(type, "__repr__", [](nb::handle record) {
    nb::list parts;
    for (const nb::handle name : record.attr("__match_args__"))
      parts.append(nb::str("{}={!r}").format(name, record.attr(name)));
    return nb::str("{}({})").format(record.type().attr("__qualname__"), nb::str(", ").attr("join")(parts));
  });
}

void rebuild_from_fields(nb::handle type) {
  add_method(
      type, "__reduce__", [](nb::handle record) { return nb::make_tuple(record.type(), values_of(record)); },
      nb::sig("def __reduce__(self) -> tuple[typing.Any, ...]"));
  add_method(
      type, "__eq__",
      [](nb::handle record, nb::handle other) {
        return record.type().is(other.type()) && values_of(record).equal(values_of(other));
      },
      nb::arg().none());
  type.attr("__hash__") = nb::none();
  const auto replace = [](nb::handle record, const nb::kwargs& changes) {
    nb::dict fields;
    for (const nb::handle name : record.attr("__match_args__")) fields[name] = record.attr(name);
    for (const auto& [name, value] : changes) {
      if (!fields.contains(name)) throw nb::type_error(nb::str("there is no field {!r}").format(name).c_str());
      fields[name] = value;
    }
    return record.type()(**fields);
  };
  add_method(type, "replace", replace, nb::sig("def replace(self, **changes: typing.Any) -> typing.Self"),
             "A copy with these fields changed.");
}

void share_when_copied(nb::handle type) {
  add_method(type, "__copy__", [](nb::object self) { return self; });
  add_method(type, "__deepcopy__", [](nb::object self, nb::handle /*memo*/) { return self; });
}

void unpack_fields(nb::handle type, const char* item_type) {
  const std::string signature = "def __iter__(self) -> collections.abc.Iterator[" + std::string(item_type) + "]";
  add_method(
      type, "__iter__", [](nb::handle record) { return nb::iter(values_of(record)); }, nb::sig(signature.c_str()));
}

}  // namespace weft::python
