#include "arguments.h"
#include "parts.h"

namespace weft::python {
namespace {

/// The exception classes are those of `_errors.py`.
void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  const auto raise = [](const char* name, const Error& error) {
    PyErr_SetObject(imported("_errors", name).ptr(), text_of(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const DefinitionError& error) {
    raise("DefinitionError", error);
  } catch (const ScheduleError& error) {
    raise("ScheduleError", error);
  } catch (const CallError& error) {
    raise("CallError", error);
  } catch (const InternalError& error) {
    raise("InternalError", error);
  } catch (const Error& error) {
    raise("Error", error);
  }
}

}  // namespace
}  // namespace weft::python

NB_MODULE(_core, module) {
  using namespace weft::python;
  // Other libraries, PyTorch's registry among them, rightly hold weft's objects until the process ends.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("__version__") = WEFT_VERSION;
  define_expressions(module);
  define_tensors(module);
  define_operators(module);
  define_targets(module);
  define_schedules(module);
  define_kernels(module);
  define_tuner(module);
#ifdef WEFT_WITH_ONNX
  define_onnx(module);
#endif
}
