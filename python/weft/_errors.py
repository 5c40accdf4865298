"""The C++ library's errors."""


class Error(RuntimeError):
    """The base of weft's errors. Raised as it is for bad files, options and exhausted resources."""


class DefinitionError(Error):
    """A formula or an operator's attributes make no sense, or pass a stated limit."""


class ScheduleError(Error):
    """A schedule step was refused. The schedule is as it was before the step."""


class CallError(Error):
    """A call's arrays don't fit the kernel, or a read that depends on them went out of range."""


class InternalError(Error):
    """A fault in weft itself."""


# Tracebacks and pickles name them as users do.
for _kind in (Error, DefinitionError, ScheduleError, CallError, InternalError):
    _kind.__module__ = "weft"
