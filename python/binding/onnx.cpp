#include <weft/compiler/kernel.h>
#include <weft/interop/onnx.h>

#include <nanobind/stl/map.h>

#include "definitions.h"
#include "parts.h"

namespace weft::python {

void define_onnx(nb::module_& module) {
  Fields(Field{"name", &OnnxLayer::name}, Field{"op", &OnnxLayer::op}, Field{"flops", &OnnxLayer::flops},
         Field{"inputs", &OnnxLayer::inputs}, Field{"outputs", &OnnxLayer::outputs})
      .record(module, "OnnxLayer", "A node of a model that computes something on each call.");
  nb::class_<OnnxModel>(module, "OnnxModel", "A model as ordinary tensors.", nb::is_final())
      .def_ro("inputs", &OnnxModel::inputs, nb::rv_policy::copy,
              "What `compile` takes: the model's inputs, and then the parameters.")
      .def_ro("parameters", &OnnxModel::parameters, "Their values, as `Kernel.bind` takes them.")
      .def_ro("outputs", &OnnxModel::outputs, nb::rv_policy::copy)
      .def_ro("layers", &OnnxModel::layers, nb::rv_policy::copy)
      .def("__repr__", [](const OnnxModel& model) {
        const std::vector inputs(model.inputs.begin(), model.inputs.end() - std::ssize(model.parameters));
        return nb::str("<OnnxModel of {} layers from {} to {}>").format(model.layers.size(), inputs, model.outputs);
      });
  Fields(Field{"dimensions", &OnnxOptions::dimensions}, Field{"ranges", &OnnxOptions::ranges},
         Field{"inputs", &OnnxOptions::inputs}, Field{"warn", &OnnxOptions::warn})
      .define<std::filesystem::path>(
          module, "import_onnx", import_onnx, Gil::released,
          "The model as ordinary tensors. If it can't be imported, one error lists every cause.\n\n"
          "`dimensions` fixes symbolic dimensions, `ranges` keeps them symbolic within `SizeHints`, and `inputs`\n"
          "gives them by example.",
          "path"_a);

  Fields(Field{"name", &LayerTime::name}, Field{"op", &LayerTime::op}, Field{"flops", &LayerTime::flops},
         Field{"seconds", &LayerTime::seconds})
      .value(module, "LayerTime", "The time of a layer, or of several that run as one.");
  module.def(
      "times_by_layer",
      [](const std::vector<OnnxLayer>& layers, const std::vector<Timing>& stage_seconds) {
        std::multimap<std::string, double> by_name;
        for (const Timing& stage : stage_seconds) by_name.emplace(stage.name, stage.seconds);
        return times_by_layer(layers, by_name);
      },
      "layers"_a, "stage_seconds"_a, "Sums what `Kernel.profile` returns for each layer.");
  module.def("read_tensor_proto", converting(read_tensor_proto, Gil::released), "path"_a,
             "A serialized TensorProto, as in the .pb files of ONNX's test data.");
}

}  // namespace weft::python
