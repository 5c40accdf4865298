#include <weft/compiler/kernel.h>
#include <weft/runtime/threads.h>
#include <weft/schedules/machine_file.h>

#include "definitions.h"
#include "parts.h"

namespace weft::python {

/// What Python calls a `MachineModel`, whose definition is not public.
struct SharedModel {
  std::shared_ptr<const MachineModel> model;
};

template <>
struct Conversion<std::shared_ptr<const MachineModel>> {
  static constexpr auto name = const_name<SharedModel>();
  static std::shared_ptr<const MachineModel> from(nb::handle object) {
    if (object.is_none()) return nullptr;
    if (!nb::isinstance<SharedModel>(object)) refuse("a model from load_machine_model()", object);
    return nb::cast<SharedModel>(object).model;
  }
};

}  // namespace weft::python

template <>
struct nanobind::detail::type_caster<std::shared_ptr<const weft::MachineModel>> {
  static constexpr auto Name = const_name<weft::python::SharedModel>() + const_name(" | None");

  static handle from_cpp(const std::shared_ptr<const weft::MachineModel>& model, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return weft::python::without_throwing([&] { return model ? cast(weft::python::SharedModel{model}) : none(); });
  }
};

namespace weft::python {

void define_targets(nb::module_& module) {
  nb::class_<SharedModel>(module, "MachineModel", "The coefficients that automatic schedules predict times with.",
                          nb::is_final())
      .def("__eq__", [](const SharedModel& self, nb::handle other) {
        return nb::isinstance<SharedModel>(other) && self.model == nb::cast<SharedModel>(other).model;
      });
  module.def(
      "load_machine_model",
      [](Like<std::filesystem::path> path) { return SharedModel{load_machine_model(path.get())}; }, "path"_a,
      "Reads a file that `weft calibrate` wrote, for `Target.model`.");

  Fields(Field{"arithmetic_ports", &Core::arithmetic_ports}, Field{"shuffle_ports", &Core::shuffle_ports},
         Field{"load_ports", &Core::load_ports}, Field{"store_ports", &Core::store_ports},
         Field{"issue_width", &Core::issue_width}, Field{"latency", &Core::latency},
         Field{"masked_store_cycles", &Core::masked_store_cycles})
      .value(module, "Core", "Facts about one core, for vectors of the target's width.");
  Fields(Field{"triple", &Target::triple}, Field{"cpu", &Target::cpu}, Field{"vector_bytes", &Target::vector_bytes},
         Field{"vector_registers", &Target::vector_registers}, Field{"fused_multiply_add", &Target::fused_multiply_add},
         Field{"lane_masks", &Target::lane_masks}, Field{"l1_bytes", &Target::l1_bytes},
         Field{"l2_bytes", &Target::l2_bytes}, Field{"l3_bytes", &Target::l3_bytes}, Field{"threads", &Target::threads},
         Field{"core", &Target::core}, Field{"model", &Target::model}, Field{"byte_dots", &Target::byte_dots},
         Field{"device", &Target::device}, Field{"emulated", &Target::emulated})
      .value(module, "Target", "The machine that code is scheduled and compiled for.")
      .def_prop_ro("is_gpu", &Target::is_gpu)
      .def_static("host", &Target::host, "This machine, with the current `thread_count()`.");

  module
      .def("target_named", target_named, "cpu"_a, "triple"_a = "",
           "Describes a CPU by LLVM's name for it, such as 'haswell' or 'neoverse-n1', the host by 'native', "
           "or an NVIDIA GPU by 'sm_80' or 'sm_90'.")
      .def("host_can_run", converting(host_can_run), "target"_a,
           "Whether this machine has every instruction that code for the target may use, or has such a GPU.")
      .def("thread_count", thread_count, "How many threads kernels use: at first, the cores that the process has.")
      .def("set_thread_count", set_thread_count, "count"_a, "Sets that number; 0 restores the default.");
}

}  // namespace weft::python
