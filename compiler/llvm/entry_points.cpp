#include <weft/compiler/abi.h>
#include <weft/compiler/llvm/cpu_check.h>
#include <weft/compiler/llvm/entry_points.h>
#include <weft/compiler/llvm/exported_views.h>
#include <weft/compiler/llvm/functions.h>
#include <weft/compiler/llvm/slot_table.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <cstddef>
#include <set>

namespace weft {
namespace {

constexpr int alignment = SlotTable::alignment;

constexpr auto aligned = SlotTable::aligned;

using Field = StridedTensor::Field;
using Memory = SlotTable::Memory;

// A NAME_kernel is one allocation. It begins with these words; then come the address of each parameter that was
// passed, those of their extents that are not constants, the packed memory, and copies of the parameters that runs
// read or that were strided.
constexpr int idle_scratch = 0;  ///< the scratch block of the last run, or 0. A block's first word is its capacity.
constexpr int packed_memory = 8;
constexpr int first_record = 16;

Expr load_at(Routine& routine, const Expr& record, int64_t offset, DType type = i64) {
  return routine.load(record + offset, type);
}

std::vector<Argument> arguments_for(const std::vector<Tensor>& tensors, std::string_view role) {
  std::vector<Argument> arguments;
  for (const Tensor& tensor : tensors) arguments.emplace_back(tensor, role);
  return arguments;
}

std::vector<Value> emit_functions(Module& module, const Program& program) {
  std::vector<Value> functions;
  for (size_t index = 0; index < program.functions.size(); ++index)
    LLVMSetLinkage(functions.emplace_back(emit_function(module, program, index)), LLVMInternalLinkage);
  return functions;
}

class EntryPoints {
 public:
  EntryPoints(Module& module, const Program& program, const Image& image, const ViewPlan& views,
              const CInterface& interface)
      : module_(&module),
        image_(&image),
        views_(&views),
        interface_(&interface),
        slots_(module, image, interface),
        functions_(emit_functions(module, program)),
        pitched_functions_(emit_functions(module, views.pitched.program)) {
    if (interface.stored.empty()) passed_ = interface.parameters;
    emit_serial_for();
  }

  void emit_bind() {
    Routine routine(*module_, interface_->name + "_bind", passed_.size() + 3);
    const Expr result = routine.argument(0);
    routine.require(result != 0, Status::bad_argument, {"the place for the kernel is a null pointer"});
    routine.store(result, 0);
    require_cpu(routine);
    const Expr pool = choose_pool(routine, routine.argument(passed_.size() + 1));

    const Received given = receive(routine, arguments_for(passed_, "parameter"));
    std::vector<Expr> extents;
    for (const Argument& parameter : given.arguments)
      std::ranges::copy_if(parameter.extents, std::back_inserter(extents), std::not_fn(is_constant));
    const int64_t count = std::ssize(passed_), header = first_record + 8 * (count + std::ssize(extents));
    const Expr is_read = routine.table(read_at_run()), offsets = routine.stack_room(count + 1);
    const auto is_copied = [&](const Expr& i) {
      return routine.word(is_read, i) != 0 || StridedTensor(routine, given.records, i).get(Field::pitched_axes) > 0;
    };
    routine.store(offsets, aligned(image_->packed_bytes));
    routine.loop(0, count, [&](const Expr& i) {
      const Expr room = select(is_copied(i), aligned(StridedTensor(routine, given.records, i).get(Field::bytes)), 0);
      routine.store(offsets + 8 * (i + 1), routine.word(offsets, i) + room);
    });
    const Expr bytes = routine.word(offsets, count), kernel = routine.allocate(bytes + header + alignment);
    require_memory(routine, kernel, bytes);
    Memory memory{.parameters = given.addresses, .arguments = 0, .packed = aligned(kernel + header)};
    routine.store(kernel + packed_memory, memory.packed);

    routine.loop(0, count, [&](const Expr& i) {
      const Expr copy = memory.packed + routine.word(offsets, i);
      routine.store(kernel + first_record + 8 * i, copy);
      routine.when(is_copied(i), [&] {
        StridedTensor(routine, given.records, i).copy_to_dense(copy);
        routine.store(given.addresses + 8 * i, copy);
      });
    });
    for (int64_t i = 0; i < std::ssize(extents); ++i)
      routine.store(kernel + first_record + 8 * (count + i), extents[i]);

    const Expr scratch_bytes = scratch_for(routine, true, pool), block = routine.allocate(scratch_bytes + alignment);
    require_memory(routine, block, scratch_bytes, kernel);
    memory.scratch = aligned(block);
    const Expr context = make_calls(routine, nullptr, memory, pool);
    routine.release(block);
    require_no_failure(routine, context, kernel);
    routine.store(result, kernel);
    routine.finish();
  }

  void emit_run() {
    Routine routine(*module_, interface_->name + "_run", interface_->inputs.size() + interface_->outputs.size() + 3);
    const Expr kernel = routine.argument(0);
    routine.require(kernel != 0, Status::bad_argument,
                    {"the kernel is a null pointer: call " + interface_->name + "_bind first"});
    std::vector<Argument> arguments = arguments_for(interface_->inputs, "input");
    std::ranges::move(arguments_for(interface_->outputs, "output"), std::back_inserter(arguments));
    const Received given = receive(routine, std::move(arguments));
    require_apart(routine, given, views_->updates);
    const Expr pool = choose_pool(routine, routine.argument(given.arguments.size() + 1));

    std::vector<Argument> all = bound_parameters(routine, kernel);
    all.insert(all.end(), given.arguments.begin(), given.arguments.end());
    match_sizes(routine, all);
    const auto is_before = [](const Shape& a, const Shape& b) {
      return std::ranges::lexicographical_compare(a, b, precedes);
    };
    std::set<Shape, decltype(is_before)> checked;
    for (const auto& [name, shape] : image_->variable_shapes) {
      if (checked.insert(shape).second) require_possible(routine, "'" + name + "'", shape);
    }

    const ExportedViews views(routine, *views_, given);
    const Expr staging_bytes = views.staging_bytes();
    const Expr block = take_scratch(routine, kernel, staging_bytes + scratch_for(routine, false, pool));
    const Memory memory{kernel + first_record, given.addresses, routine.load(kernel + packed_memory),
                        aligned(block + 8) + staging_bytes};
    views.prepare(aligned(block + 8));
    const Expr context = make_calls(routine, &views, memory, pool);
    views.finish();
    routine.release(routine.exchange(kernel + idle_scratch, block));
    require_no_failure(routine, context);
    routine.finish();
  }

  void emit_free() {
    Routine routine(*module_, interface_->name + "_free", 1, false);
    const Expr kernel = routine.argument(0);
    routine.when(kernel != 0, [&] {
      routine.release(routine.load(kernel + idle_scratch));
      routine.release(kernel);
    });
    routine.finish();
  }

 private:
  /// The `parallel_for` of a pool that has only the calling thread.
  void emit_serial_for() {
    LLVMTypeRef pointer = module_->pointer(), index = module_->type(i64), worker = module_->type(i32),
                nothing = LLVMVoidTypeInContext(module_->context());
    std::array parameters = {pointer, index, pointer, pointer}, of_task = {pointer, index, index, worker};
    serial_for_ = module_->add_function("weft_serial_for", nothing, parameters);
    LLVMSetLinkage(serial_for_, LLVMInternalLinkage);
    const Builder out(*module_, serial_for_);
    std::array args = {out.parameter(3), module_->index(0), out.parameter(1), LLVMConstNull(worker)};
    LLVMBuildCall2(out.get(), LLVMFunctionType(nothing, of_task.data(), of_task.size(), 0), out.parameter(2),
                   args.data(), args.size(), "");
    LLVMBuildRetVoid(out.get());
  }

  Expr choose_pool(Routine& routine, const Expr& given) const {
    static_assert(offsetof(ThreadPool, workers) == 16);
    Expr pool = select(given != 0, given, routine.on_stack({routine.of(serial_for_), 0, 1}));
    const Expr workers = load_at(routine, pool, offsetof(ThreadPool, workers), i32);
    routine.require(
        load_at(routine, pool, offsetof(ThreadPool, parallel_for)) != 0 && workers >= 1 && workers <= limits::threads,
        Status::bad_argument,
        {"a thread pool needs a parallel_for function and 1 to ", Expr(limits::threads), " workers"});
    return pool;
  }

  /// With the extents that they were stored with, or that the kernel has recorded.
  std::vector<Argument> bound_parameters(Routine& routine, const Expr& kernel) const {
    std::vector<Argument> arguments = arguments_for(interface_->parameters, "parameter");
    int64_t record = std::ssize(passed_);
    for (size_t i = 0; i < arguments.size(); ++i) {
      std::vector<Expr>& extents = arguments[i].extents = arguments[i].tensor.shape();
      for (size_t axis = 0; axis < extents.size(); ++axis) {
        if (is_constant(extents[axis])) continue;
        extents[axis] =
            passed_.empty() ? Expr(interface_->stored[i].shape()[axis]) : routine.word(kernel + first_record, record++);
      }
    }
    return arguments;
  }

  /// For each parameter that is passed, 1 if a run reads it and otherwise 0.
  std::vector<Routine::Word> read_at_run() const {
    const std::vector<int> last_uses = image_->last_uses(image_->run);
    std::vector<Routine::Word> flags;
    for (const int slot : std::span(image_->arguments).first(passed_.size()))
      flags.emplace_back(int64_t{slot >= 0 && last_uses[slot] >= 0});
    return flags;
  }

  const Image::Phase& phase(bool at_bind) const { return at_bind ? image_->bind : image_->run; }
  const Expr& shared_bytes(bool at_bind) const { return phase(at_bind).scratch_bytes; }
  Expr worker_bytes(bool at_bind) const {
    return at_bind ? image_->bind.worker_bytes : max(image_->run.worker_bytes, views_->pitched.program.worker_bytes);
  }

  Expr scratch_for(Routine& routine, bool at_bind, const Expr& pool) const {
    return shared_bytes(at_bind) + load_at(routine, pool, offsetof(ThreadPool, workers), i32) * worker_bytes(at_bind);
  }

  static void require_memory(Routine& routine, const Expr& block, const Expr& bytes, const Expr& owned = {}) {
    routine.require(block != 0, Status::out_of_memory, {"out of memory: cannot allocate ", bytes, " bytes"}, owned);
  }

  /// The kernel's idle block if it has one that is large enough, and otherwise a new one.
  static Expr take_scratch(Routine& routine, const Expr& kernel, const Expr& bytes) {
    const Expr idle = routine.exchange(kernel + idle_scratch, 0), chosen = routine.on_stack({0});
    routine.when(idle != 0, [&] { routine.store(chosen, select(routine.load(idle) >= bytes, idle, 0)); });
    routine.when(routine.load(chosen) == 0, [&] {
      routine.release(idle);
      const Expr block = routine.allocate(bytes + 8 + alignment);
      require_memory(routine, block, bytes);
      routine.store(block, bytes);
      routine.store(chosen, block);
    });
    return routine.load(chosen);
  }

  /// Makes the calls that run, or without `views` those that bind, until one fails. Returns the address of their
  /// `CallContext`.
  Expr make_calls(Routine& routine, const ExportedViews* views, const Memory& memory, const Expr& pool) const {
    const bool at_bind = views == nullptr;
    static_assert(offsetof(CallContext, worker_bytes) == 16 && sizeof(CallContext) == 40);
    Expr context = routine.on_stack({pool, memory.scratch + shared_bytes(at_bind), worker_bytes(at_bind), 0, 0});
    std::vector<Expr> values = at_bind ? std::vector<Expr>(image_->sizes.size(), 0) : image_->sizes;
    if (!at_bind) std::ranges::copy(views->strides(), std::back_inserter(values));
    const Expr sizes = routine.on_stack(values), has_pitch = at_bind ? false : views->has_pitch();
    enum : int { function, pitched_function, first_slot, slot_count, columns };
    std::vector<Routine::Word> calls, slots;
    int64_t most_slots = 0;
    size_t place = at_bind ? 0 : image_->bind.calls.size();  // among the program's calls
    for (const Image::Call& call : phase(at_bind).calls) {
      const int other = views_->pitched.replacements[place++];
      Value dense = functions_[call.function];
      calls.insert(calls.end(),
                   {dense, other >= 0 ? pitched_functions_[other] : dense, std::ssize(slots), std::ssize(call.slots)});
      for (const int slot : call.slots) slots_.add_row(slot, slots);
      most_slots = std::max(most_slots, std::ssize(call.slots));
    }
    if (calls.empty()) return context;
    const Expr call_table = routine.table(calls), slot_table = routine.table(slots);
    const Expr lists = slots_.lists(routine, memory, at_bind), parameters = routine.stack_room(most_slots);
    routine.loop(0, std::ssize(calls) / columns, [&](const Expr& number) {
      routine.when(load_at(routine, context, offsetof(CallContext, failure)) == 0, [&] {
        const Expr call = call_table + 8 * int{columns} * number,
                   rows = slot_table + 8 * routine.word(call, int{first_slot});
        routine.loop(0, routine.word(call, int{slot_count}), [&](const Expr& i) {
          routine.store(parameters + 8 * i, SlotTable::address(routine, lists, rows + 8 * SlotTable::columns * i));
        });
        std::array args = {routine.pointer(parameters), routine.pointer(sizes), routine.pointer(context)};
        const Expr callee =
            select(has_pitch, routine.word(call, int{pitched_function}), routine.word(call, int{function}));
        LLVMBuildCall2(routine.out().get(), LLVMGlobalGetValueType(functions_[0]), routine.pointer(callee), args.data(),
                       args.size(), "");
      });
    });
    return context;
  }

  static void require_no_failure(Routine& routine, const Expr& context, const Expr& owned = {}) {
    const Expr failure = load_at(routine, context, offsetof(CallContext, failure));
    routine.require(failure == 0, Status::out_of_range,
                    {routine.pointer(failure), " ", load_at(routine, context, offsetof(CallContext, failure_index))},
                    owned);
  }

  Module* module_;
  const Image* image_;
  const ViewPlan* views_;
  const CInterface* interface_;
  SlotTable slots_;
  std::vector<Value> functions_;
  std::vector<Value> pitched_functions_;
  std::vector<Tensor> passed_;  ///< the parameters, unless they are stored
  Value serial_for_ = nullptr;
};

}  // namespace

std::string generate_exported_object(const Graph& graph, const Program& program, const CInterface& interface,
                                     const Target& target) {
  std::vector<Tensor> inputs = interface.parameters;
  inputs.insert(inputs.end(), interface.inputs.begin(), interface.inputs.end());
  const Image image = image_of(program, inputs);
  const ViewPlan views = plan_views(graph, program, image, interface, target);
  Module module(target);
  EntryPoints entry_points(module, program, image, views, interface);
  entry_points.emit_bind();
  entry_points.emit_run();
  entry_points.emit_free();
  module.add_unwind_tables();
  module.optimize();
  return module.emit(CodeForm::object);
}

}  // namespace weft
