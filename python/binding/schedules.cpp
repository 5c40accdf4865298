#include "schedules.h"

#include <weft/compiler/explain/explain.h>
#include <weft/compiler/lower.h>
#include <weft/schedules/auto_schedule.h>

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>

#include "definitions.h"
#include "parts.h"

namespace weft::python {

/// What Python calls a `Stage`. Unlike C++'s, it keeps its schedule alive.
struct HeldStage {
  Stage stage;
  nb::object schedule;
};

template <>
struct Conversion<Stage> {
  static constexpr auto name = const_name<HeldStage>();
  static Stage from(nb::handle object) {
    if (!nb::isinstance<HeldStage>(object)) refuse("a Stage, such as schedule[tensor]", object);
    return nb::cast<const HeldStage&>(object).stage;
  }
};

Schedule Conversion<Schedule>::from(nb::handle object) {
  if (!nb::isinstance<Schedule>(object)) refuse("a Schedule, as Schedule() or auto_schedule() makes it", object);
  return nb::cast<const Schedule&>(object);
}

namespace {

using Self = nb::pointer_and_handle<Schedule>;

template <class Result, class... Args>
auto step(Result (Stage::*method)(Args...)) {
  return [method](HeldStage& self, Parameter<Args>... args) {
    if constexpr (std::same_as<Result, Stage>) {
      return HeldStage{(self.stage.*method)(value_of(args)...), self.schedule};
    } else {
      return (self.stage.*method)(value_of(args)...);
    }
  };
}

template <class Result>
auto fact(Result (Stage::*method)() const) {
  return [method](const HeldStage& self) { return (self.stage.*method)(); };
}

std::vector<Axis> transform_layout(HeldStage& self, const nb::typed<nb::callable, nb::ellipsis, Like<Shape>>& map,
                                   double fill) {
  const auto indices = [&](const std::vector<Expr>& at) {
    return Conversion<std::vector<Expr>>::from(map(*nb::cast(at)));
  };
  return self.stage.transform_layout(indices, fill);
}

void define_stage(nb::module_& module) {
  nb::class_<HeldStage>(module, "Stage",
                        "One stage of one schedule. A step keeps the result, or raises ScheduleError and does nothing.",
                        nb::is_final())
      .def_prop_ro("name", fact(&Stage::name))
      .def_prop_ro("id", fact(&Stage::id), "Its number, for `Schedule.stage`.")
      .def_prop_ro("axes", fact<std::vector<Axis>>(&Stage::axes), "The axes of its tensor.")
      .def_prop_ro("reduce_axes", fact(&Stage::reduce_axes))
      .def_prop_ro("loops", fact(&Stage::loops), "The loops as they now stand, outermost first.")
      .def("split", step(&Stage::split), "loop"_a, "factor"_a, "Returns the outer and inner loops. Any factor works.")
      .def("tile", step(&Stage::tile), "x"_a, "y"_a, "x_factor"_a, "y_factor"_a,
           "Splits both loops, and returns them in their new order: x.outer, y.outer, x.inner, y.inner.")
      .def("fuse", step(&Stage::fuse), "outer"_a, "inner"_a, "Joins a loop and the one directly inside it.")
      .def("reorder", step(&Stage::reorder), "loops"_a,
           "Puts these loops in this order, outermost first, in the places that they now hold.")
      .def("vectorize", step(&Stage::vectorize), "loop"_a, "Runs all iterations of a loop as lanes of vectors.")
      .def("unroll", step(&Stage::unroll), "loop"_a, "Copies the loop's body for each iteration.")
      .def("parallel", step(&Stage::parallel), "loop"_a, "Shares the iterations among threads.")
      .def("compute_at", step(&Stage::compute_at), "consumer"_a, "loop"_a,
           "Computes, in each iteration of the consumer's loop, the part of this stage that the iteration reads.")
      .def("store_at", step(&Stage::store_at), "consumer"_a, "loop"_a,
           "Keeps a stage that `compute_at` has placed for a whole iteration of a loop further out.")
      .def("bind", step(&Stage::bind), "loop"_a, "unit"_a,
           "For a GPU: gives each iteration to one of its 'blocks' or 'threads'.")
      .def("store_in", step(&Stage::store_in), "memory"_a, "For a GPU: insists on 'shared' memory or on 'registers'.")
      .def("store_root", step(&Stage::store_root), "As `store_at`, outside all loops.")
      .def("compute_root", step(&Stage::compute_root), "Computes the whole stage before its readers.")
      .def("compute_inline", step(&Stage::compute_inline), "Replaces every read of the stage by its formula.")
      .def("compute_with", step(&Stage::compute_with), "sibling"_a, "loop"_a,
           "Shares the loops of an independent stage, from the outermost down to its `loop`.")
      .def("cache_read", step(&Stage::cache_read), "readers"_a = nb::none(),
           "Returns a new stage that copies this one, and makes `readers` (by default, all) read the copy.")
      .def("cache_write", step(&Stage::cache_write),
           "Moves the formula to a new stage, which it returns, and makes this one a copy of it.")
      .def("reindex", step(&Stage::reindex), "producer"_a,
           "Returns a new stage that holds what this one reads from `producer`, laid out over this one's axes.")
      .def("rfactor", step(&Stage::rfactor), "loop"_a,
           "Returns a new stage of partial results, with a reduction loop as its last axis.")
      .def("transform_layout", transform_layout, "map"_a, "fill"_a = 0.0,
           "Stores an internal stage under new axes, and returns them.\n\n"
           "    stage.transform_layout(lambda k, c: [k // 8, c, k % 8])")
      .def("prefetch", step(&Stage::prefetch), "producer"_a, "loop"_a, "distance"_a = 1,
           "In each iteration, asks the cache for what the iteration `distance` later reads from `producer`.")
      .def("use_alternative", step(&Stage::use_alternative), "name"_a,
           "Computes the stage by one of `alternative_names`.")
      .def("rewrite", step(&Stage::rewrite), "rule"_a,
           "Spells the formula another way. Returns the stage that the rule adds, or else this one.")
      .def(
          "__eq__",
          [](const HeldStage& self, nb::handle other) {
            const auto* held = nb::isinstance<HeldStage>(other) ? nb::cast<const HeldStage*>(other) : nullptr;
            return held != nullptr && held->schedule.is(self.schedule) && held->stage.id() == self.stage.id();
          },
          nb::arg().none())
      .def("__hash__", fact(&Stage::id))
      .def("__repr__", [](const HeldStage& self) {
        return nb::str("<Stage {} with loops {}>").format(self.stage.name(), self.stage.loops());
      });
}

void define_schedule(nb::module_& module) {
  const auto stages = [](Self self) {
    std::vector<HeldStage> held;
    for (const Stage& stage : self.p->stages()) held.push_back({stage, nb::borrow(self.h)});
    return held;
  };
  nb::class_<Schedule> type(module, "Schedule",
                            "How to compute some tensors. `schedule[tensor]` is a stage; `print` shows the steps.",
                            nb::is_final());
  type.def(
          "__init__", [](Schedule* self, Like<std::vector<Tensor>> outputs) { new (self) Schedule(outputs.get()); },
          "outputs"_a, "Every stage whole, in plain loops, on one thread.")
      .def("__getitem__",
           [](Self self, const Tensor& tensor) { return HeldStage{(*self.p)[tensor], nb::borrow(self.h)}; })
      .def(
          "stage", [](Self self, int id) { return HeldStage{self.p->stage(id), nb::borrow(self.h)}; }, "id"_a,
          "Stages are numbered from 0: first those of the definition, producers first, then those that steps add.")
      .def_prop_ro("stages", stages, "The stages that the outputs need, producers first, inputs included.")
      .def_prop_ro("outputs", &Schedule::outputs, nb::rv_policy::copy)
      .def_prop_ro("target", &Schedule::target, "What `auto_schedule` or the tuner made it for; otherwise the host.")
      .def("to_json", &Schedule::to_json, "The steps as one line of versioned JSON.")
      .def_static("from_json", converting(&Schedule::from_json, Gil::released), "outputs"_a, "json"_a,
                  "Replays saved steps on `outputs`, checking each one again.")
      .def("to_cpp", &Schedule::to_cpp, "The steps as C++ statements.")
      .def("__copy__", [](const Schedule& self) { return self; })
      .def("__deepcopy__", [](const Schedule& self, nb::handle /*memo*/) { return self; })
      .def("__str__", printed<Schedule>)
      .def("__repr__", [](const Schedule& self) { return nb::str("<Schedule of {}>").format(self.outputs()); });
  type.attr("__iter__") = nb::none();
}

void define_explanation(nb::module_& module) {
  using All = Explanation;
  using One = Explanation::Stage;
  nb::class_<All> type =
      Fields(Field{"stages", &All::stages}, Field{"findings", &All::findings}, Field{"sizes", &All::sizes},
             Field{"threads", &All::threads}, Field{"sampled", &All::sampled},
             Field{"instructions", &All::instructions}, Field{"busy", &All::busy},
             Field{"scratch_bytes", &All::scratch_bytes}, Field{"packed_bytes", &All::packed_bytes},
             Field{"code_size", &All::code_size}, Field{"seconds", &All::seconds}, Field{"launches", &All::launches})
          .record(module, "Explanation", "What one call of a schedule's kernel does. `print` shows it as a table.");
  type.def("__str__", printed<All>);
  Fields(Field{"name", &One::name}, Field{"root", &One::root}, Field{"is_root", &One::is_root},
         Field{"at_bind", &One::at_bind}, Field{"elements", &One::elements}, Field{"needed", &One::needed},
         Field{"computed", &One::computed}, Field{"work", &One::work}, Field{"in_vectors", &One::in_vectors},
         Field{"in_full_vectors", &One::in_full_vectors}, Field{"instructions", &One::instructions},
         Field{"gathered", &One::gathered}, Field{"scalarized", &One::scalarized}, Field{"tasks", &One::tasks},
         Field{"busy", &One::busy}, Field{"scratch_bytes", &One::scratch_bytes}, Field{"code_size", &One::code_size},
         Field{"seconds", &One::seconds}, Field{"limit", &One::limit})
      .record(type, "Stage", "The counts of one stage.");
  using Launch = Explanation::Launch;
  Fields(Field{"name", &Launch::name}, Field{"at_bind", &Launch::at_bind}, Field{"blocks", &Launch::blocks},
         Field{"threads", &Launch::threads}, Field{"shared_bytes", &Launch::shared_bytes},
         Field{"sectors", &Launch::sectors}, Field{"sector_use", &Launch::sector_use},
         Field{"shared_accesses", &Launch::shared_accesses}, Field{"read_conflicts", &Launch::read_conflicts},
         Field{"write_conflicts", &Launch::write_conflicts})
      .record(type, "Launch", "The counts of one root stage on a GPU.");
  Fields(Field{"target", &ExplainOptions::target}, Field{"sizes", &ExplainOptions::sizes})
      .define<Schedule>(module, "explain", explain, Gil::released,
                        "Counts what the lowered program would do, by default on `schedule.target`. Nothing runs.",
                        "schedule"_a);
}

}  // namespace

void define_schedules(nb::module_& module) {
  define_stage(module);
  define_schedule(module);
  define_explanation(module);
  Fields(Field{"target", &AutoScheduleOptions::target}, Field{"inexact", &AutoScheduleOptions::inexact})
      .define<std::vector<Tensor>>(module, "auto_schedule", auto_schedule, Gil::released,
                                   "A schedule chosen by rules and a cost model. Nothing is measured.\n\n"
                                   "`inexact` allows algorithms that round differently or spread NaN.",
                                   "outputs"_a);
  Fields(Field{"target", &LowerOptions::target}, Field{"after", &LowerOptions::after})
      .define<Schedule>(module, "lower", lower, Gil::released,
                        "The program as text, after one of `pass_names()`, or after 'llvm' or 'asm'.", "schedule"_a);
  module.def("pass_names", pass_names, "The lowering passes, in order.");
}

}  // namespace weft::python
