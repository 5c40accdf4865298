#pragma once

#include <nanobind/nanobind.h>

namespace weft::python {

// Each defines a part of the module, and may use the classes of those before it.
void define_expressions(nanobind::module_& module);
void define_tensors(nanobind::module_& module);
void define_operators(nanobind::module_& module);
void define_targets(nanobind::module_& module);
void define_schedules(nanobind::module_& module);
void define_kernels(nanobind::module_& module);
void define_tuner(nanobind::module_& module);
void define_onnx(nanobind::module_& module);

}  // namespace weft::python
