#include <weft/compiler/cache_key.h>
#include <weft/compiler/export.h>
#include <weft/compiler/kernel.h>
#include <weft/ir/definition.h>
#include <weft/ir/interpreter.h>

#include <nanobind/stl/filesystem.h>

#include <bit>

#include "arrays.h"
#include "definitions.h"
#include "parts.h"
#include "schedules.h"

namespace weft::python {
namespace {

using Tensors = std::vector<Tensor>;
using Buffers = std::vector<Buffer>;

/// What Python calls a `Kernel`.
struct NamedKernel {
  Kernel kernel;
  Tensors parameters;  ///< which C++'s does not list once they are bound
};

NamedKernel named(const Kernel& kernel) {
  Tensors parameters = kernel.inputs();
  std::erase_if(parameters, [](const Tensor& input) { return input->kind != Definition::Kind::parameter; });
  return {kernel, parameters};
}

Buffers output_views(const Given& arrays, const Kernel& kernel, Stream stream = Stream::standard) {
  for (const nb::handle array : arrays) {
    if (!nb::hasattr(array.type(), "__dlpack__")) refuse("an array to write an output to", array);
  }
  Buffers views = views_of(arrays, kernel.outputs(), stream);
  mark_written(arrays);
  return views;
}

Arrays run(const NamedKernel& self, Like<Given> inputs, Like<Given> outputs) {
  const Kernel& kernel = self.kernel;
  const Given given = inputs.get();
  const Buffers sources = views_of(given, kernel.inputs());
  if (outputs.object.is_none()) return arrays_like(given, call(Gil::released, [&] { return kernel.run(sources); }));
  const Given places = outputs.get();
  const Buffers results = output_views(places, kernel);
  call(Gil::released, [&] { kernel.run(sources, results); });
  return nb::list(nb::handle(places));
}

void run_on(const NamedKernel& self, uintptr_t stream, Like<Given> inputs, Like<Given> outputs) {
  const Buffers sources = views_of(inputs.get(), self.kernel.inputs(), Stream::callers);
  const Buffers results = output_views(outputs.get(), self.kernel, Stream::callers);
  call(Gil::released, [&] { self.kernel.run_on({std::bit_cast<void*>(stream)}, sources, results); });
}

NamedKernel bind(const NamedKernel& self, Like<Given> parameters, bool keep_parameters) {
  Buffers values = lasting_views_of(parameters.get(), self.parameters);
  return {call(Gil::released, [&] { return self.kernel.bind(std::move(values), {keep_parameters}); }), self.parameters};
}

std::vector<Timing> profile(const NamedKernel& self, Like<Given> inputs, Like<Given> outputs) {
  const Buffers sources = views_of(inputs.get(), self.kernel.inputs());
  const Buffers results = output_views(outputs.get(), self.kernel);
  return call(Gil::released, [&] { return self.kernel.profile(sources, results); });
}

/// For `weft.torch`, which names its operators by it.
std::string digest_of(const NamedKernel& self, const std::string& steps) {
  return cache_key(self.kernel.outputs(), self.kernel.inputs(), steps, Target::host());
}

template <class Result>
auto fact(Result (Kernel::*method)() const) {
  return [method](const NamedKernel& self) -> std::decay_t<Result> { return (self.kernel.*method)(); };
}

void define_kernel(nb::module_& module) {
  Fields(Field{"name", &Timing::name}, Field{"seconds", &Timing::seconds})
      .value(module, "Timing", "How long a stage or a pass took.");
  nb::class_<NamedKernel>(module, "Kernel", "Machine code for a schedule. Many threads may call it at once.",
                          nb::is_final())
      .def_prop_ro("inputs", fact(&Kernel::inputs), "What `run` takes: the inputs, less the parameters once bound.")
      .def_prop_ro("outputs", fact(&Kernel::outputs))
      .def_prop_ro("packed_bytes", fact(&Kernel::packed_bytes), "The memory that `bind` fills.")
      .def_prop_ro("compile_times", fact(&Kernel::compile_times), "What each pass and each phase of LLVM took.")
      .def_prop_ro("is_from_cache", fact(&Kernel::is_from_cache), "Whether its code was found in the cache.")
      .def("bind", bind, "parameters"_a, nb::kw_only(), "keep_parameters"_a = BindOptions().keep_parameters,
           "A kernel with the same code whose parameters have these values. After changing one, bind again.\n\n"
           "Without `keep_parameters` it lets go of those that it has packed, and `verify` cannot check it.")
      .def("run", run, "inputs"_a, "outputs"_a = nb::none(),
           "Computes the outputs, and returns a list of them.\n\n"
           "They are written to `outputs` if given, and otherwise to new arrays of the first input's kind.")
      .def("run_on", run_on, "stream"_a, "inputs"_a, "outputs"_a,
           "Queues a GPU's kernel on a stream, such as `torch.cuda.current_stream().cuda_stream`.\n\n"
           "The arrays must be ready in that stream's order, and live until it has done the work.")
      .def("_digest", digest_of, "steps"_a)
      .def("profile", profile, "inputs"_a, "outputs"_a, "Runs once, and returns the time of each root stage.")
      .def(
          "scratch_bytes",
          [](const NamedKernel& self, Like<Given> inputs) {
            return self.kernel.scratch_bytes(views_of(inputs.get(), self.kernel.inputs()));
          },
          "inputs"_a, "The temporary memory of a call with these inputs.")
      .def("__repr__", [](const NamedKernel& self) {
        return nb::str("<Kernel from {} to {}>").format(self.kernel.inputs(), self.kernel.outputs());
      });
}

void define_compilers(nb::module_& module) {
  const Fields options(Field{"target", &CompileOptions::target}, Field{"perf_map", &CompileOptions::perf_map},
                       Field{"cache", &CompileOptions::cache}, Field{"warn", &CompileOptions::warn});
  options.define<Schedule, Tensors>(
      module, "compile",
      [](const Schedule& schedule, const Tensors& inputs, const CompileOptions& given) {
        return named(compile(schedule, inputs, given));
      },
      Gil::released,
      "A kernel whose calls pass `inputs` in this order. It is for the host unless `target` is given.\n\n"
      "`cache` is a folder that keeps kernels from one process to the next. Its files are run as code.",
      "schedule"_a, "inputs"_a);
  options.define<Tensors, Tensors, bool>(
      module, "auto_compile",
      [](const Tensors& outputs, const Tensors& inputs, bool inexact, const CompileOptions& given) {
        return named(auto_compile(outputs, inputs, given, inexact));
      },
      Gil::released, "`auto_schedule` and then `compile`. A kernel that the cache holds needs neither.", "outputs"_a,
      "inputs"_a, "inexact"_a = true);

  using Export = ExportOptions;
  Fields(Field{"target", &Export::target}, Field{"name", &Export::name}, Field{"parameters", &Export::parameters},
         Field{"shared", &Export::shared}, Field{"linker", &Export::linker})
      .define<Schedule, Tensors, std::filesystem::path>(
          module, "export_kernel", export_kernel, Gil::released,
          "Writes PREFIX.o, which needs only the C library, and its header PREFIX.h. Returns the files' paths.\n\n"
          "`parameters` are values to store in the code. With `shared`, the C compiler `linker` also links PREFIX.so.",
          "schedule"_a, "inputs"_a, "prefix"_a);
}

void define_oracles(nb::module_& module) {
  module.def(
      "interpret",
      [](Like<Tensors> outputs, Like<Tensors> inputs, Like<Given> buffers) {
        const Tensors tensors = inputs.get();
        const Given given = buffers.get();
        return arrays_like(given, call(Gil::released, interpret, outputs.get(), tensors, views_of(given, tensors)));
      },
      "outputs"_a, "inputs"_a, "buffers"_a, "Computes the outputs by walking their definitions, checking every read.");

  nb::class_<Verdict> verdict =
      Fields(Field{"ok", &Verdict::ok}, Field{"checked", &Verdict::checked}, Field{"elements", &Verdict::elements},
             Field{"mismatches", &Verdict::mismatches}, Field{"worst_ratio", &Verdict::worst_ratio},
             Field{"first_mismatch", &Verdict::first_mismatch})
          .value(module, "Verdict",
                 "Whether results are right, wrong or not checked. It is true only if they are right.");
  verdict.def_prop_ro("outcome", &Verdict::outcome)
      .def("__bool__", [](const Verdict& self) { return self.ok; })
      .def("__str__", printed<Verdict>);
  verdict.attr("Outcome") = imported("_enums", "Outcome");

  // The arrays are viewed once their tensors are known, so these two release the GIL themselves.
  const Fields options(Field{"samples", &VerifyOptions::samples}, Field{"seed", &VerifyOptions::seed},
                       Field{"exact", &VerifyOptions::exact});
  options.define<NamedKernel, Given>(
      module, "verify",
      [](const NamedKernel& kernel, const Given& inputs, const VerifyOptions& given) {
        const Buffers sources = views_of(inputs, kernel.kernel.inputs());
        return call(Gil::released, [&] { return verify(kernel.kernel, sources, given); });
      },
      Gil::held,
      "Runs the kernel, and compares its results with the definition's.\n\n"
      "`samples` limits the elements checked in each output; 0 checks all. `exact` allows no rounding difference.",
      "kernel"_a, "inputs"_a);
  options.define<Tensors, Buffers, Tensors, Given, double>(
      module, "verify_results",
      [](const Tensors& outputs, const Buffers& results, const Tensors& inputs, const Given& buffers,
         double error_bound, const VerifyOptions& given) {
        return call(Gil::released, verify_results, outputs, results, inputs, views_of(buffers, inputs), given,
                    error_bound);
      },
      Gil::held, "Says whether `results` are the values of `outputs`, up to rounding and `error_bound`.", "outputs"_a,
      "results"_a, "inputs"_a, "buffers"_a, "error_bound"_a = 0.0);
}

}  // namespace

void define_kernels(nb::module_& module) {
  define_kernel(module);
  share_when_copied(nb::type<NamedKernel>());
  define_compilers(module);
  define_oracles(module);
}

}  // namespace weft::python
