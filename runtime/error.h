#pragma once

#include <stdexcept>

namespace weft {

/// The base of everything that weft throws. Thrown as it is for bad files, options and exhausted resources.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A formula or an operator's attributes make no sense, or pass a stated limit.
class DefinitionError : public Error {
 public:
  using Error::Error;
};

/// A schedule step was refused. The schedule is as it was before the step.
class ScheduleError : public Error {
 public:
  using Error::Error;
};

/// A call's buffers don't fit the kernel, or a read that depends on them went out of range.
class CallError : public Error {
 public:
  using Error::Error;
};

/// A fault in weft itself.
class InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace weft
