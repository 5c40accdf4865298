#pragma once

#include <weft/schedules/schedule.h>

#include "arguments.h"

namespace weft::python {

/// A copy, which no other thread can change while the GIL is released.
template <>
struct Conversion<Schedule> {
  static constexpr auto name = const_name<Schedule>();
  static Schedule from(nb::handle object);
};

}  // namespace weft::python
