#include <weft/compiler/build_image.h>
#include <weft/compiler/executable.h>
#include <weft/compiler/laps.h>
#include <weft/compiler/overlaps.h>
#include <weft/compiler/verify/verify.h>
#include <weft/compiler/views.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/schedules/auto_schedule.h>

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <numeric>

namespace weft {
namespace {

bool is_parameter(const Tensor& tensor) { return tensor->kind == Definition::Kind::parameter; }

bool is_fixed(const Tensor& tensor) {
  return std::ranges::all_of(tensor.shape(), [](const Expr& extent) { return extent.as_integer().has_value(); });
}

void check_memory(const Tensor& tensor, const Buffer& buffer, int device) {
  if (buffer.device() >= 0 && buffer.device() != device) {
    fail<CallError>("the buffer of '{}' is on GPU {}, but the kernel runs on {}", tensor.name(), buffer.device(),
                    device < 0 ? "the CPU" : fmt::format("GPU {}", device));
  }
  if (buffer.size() > 0 && reinterpret_cast<uintptr_t>(buffer.address()) % byte_size(buffer.type()) != 0) {
    fail<CallError>("the buffer of '{}' is not aligned to the {} bytes of its elements", tensor.name(),
                    byte_size(buffer.type()));
  }
}

Buffer device_buffer(const Executable& executable, DType type, const std::vector<int64_t>& shape) {
  const std::shared_ptr<void> memory =
      executable.allocate(std::accumulate(shape.begin(), shape.end(), int64_t{byte_size(type)}, std::multiplies()));
  return Buffer::device_view(executable.device(), memory.get(), type, shape, {}, memory);
}

}  // namespace

struct Kernel::Code {
  /// A workspace, with the packed memory of a call that brings its own parameters.
  struct Room : Workspace {
    std::shared_ptr<void> packed;
  };

  /// Takes an idle room for one call.
  class Lease {
   public:
    explicit Lease(const Code& code) : code_(&code) {
      const std::scoped_lock lock(code.mutex);
      if (code.idle.empty()) code.idle.emplace_back();
      held_.splice(held_.end(), code.idle, code.idle.begin());
      room().sizes.clear();
      room().passed.clear();
      room().slots.resize(code.executable->image().slots.size());
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(code_->mutex);
      code_->idle.splice(code_->idle.begin(), held_);
    }

    Room& room() { return held_.front(); }

   private:
    const Code* code_;
    std::list<Room> held_;
  };

  /// Some of the inputs, and the slot of each: -1 if the outputs don't read it.
  struct Arguments {
    std::vector<Tensor> tensors = {};
    std::vector<int> slots = {};
    int device = -1;  ///< of the kernel

    void add(const Tensor& tensor, int slot) {
      tensors.push_back(tensor);
      slots.push_back(slot);
    }

    void pass(std::span<const Buffer> buffers, std::string_view role, Workspace& workspace) const {
      workspace.sizes.match(tensors, buffers, role);
      for (size_t i = 0; i < buffers.size(); ++i) {
        check_memory(tensors[i], buffers[i], device);
        workspace.passed.push_back({&tensors[i], &buffers[i], slots[i], role == "output"});
        if (slots[i] >= 0) workspace.slots[slots[i]] = buffers[i].address();
      }
    }
  };

  Code(const Order& order, BuiltImage built, const CompileOptions& options)
      : executable(load_image(std::move(built.image), options.target, options.perf_map)),
        origin(executable->image(), std::move(built.schedule)),
        overlaps(options.target.is_gpu() ? nullptr : &origin),
        compile_times(std::move(built.timings)),
        is_from_cache(built.is_from_cache) {
    if (!options.target.is_gpu()) views.emplace(origin, options.target, options.perf_map);
    for (Arguments* arguments : {&inputs, &parameters, &placeholders, &outputs})
      arguments->device = executable->device();
    auto slot = executable->image().arguments.begin();
    for (const Tensor& input : order.inputs) {
      inputs.add(input, *slot);
      (is_parameter(input) ? parameters : placeholders).add(input, *slot++);
    }
    for (const Tensor& output : order.outputs) outputs.add(output, *slot++);
  }

  static Kernel kernel_for(const Order& order, const CompileOptions& options) {
    const StandardFloats floats;
    BuiltImage built = build_image(order, options);
    const Stopwatch linking;
    const auto code = std::make_shared<Code>(order, std::move(built), options);
    code->compile_times.push_back({"llvm.link", linking.seconds()});
    Kernel kernel;
    kernel.code_ = code;
    return code->parameters.tensors.empty() ? kernel.bind({}) : kernel;
  }

  void execute(bool at_bind, Workspace& workspace, void* packed, const ThreadPool& pool,
               std::vector<Timing>* timings) const {
    if (timings == nullptr) return executable->execute(at_bind, workspace, packed, pool);
    const Image::Phase& phase = at_bind ? executable->image().bind : executable->image().run;
    timings->reserve(timings->size() + phase.calls.size());
    Laps laps(*timings);
    executable->execute(at_bind, workspace, packed, pool, [&](size_t call) { laps.finish(phase.calls[call].name); });
  }

  /// A parameter's size variables may be those of other inputs, and are then checked by each call.
  void pass_fixed_parameters(const std::vector<Buffer>& buffers, Workspace& workspace) const {
    if (buffers.size() != parameters.tensors.size()) workspace.sizes.match(parameters.tensors, buffers, "parameter");
    Arguments fixed{.device = parameters.device};
    std::vector<Buffer> values;
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (!is_fixed(parameters.tensors[i])) continue;
      fixed.add(parameters.tensors[i], parameters.slots[i]);
      values.push_back(buffers[i]);
    }
    fixed.pass(values, "parameter", workspace);
    workspace.passed.clear();
  }

  std::unique_ptr<const Executable> executable;
  Origin origin;
  Overlaps overlaps;
  std::optional<Views> views;  ///< a GPU's executable makes its own copies
  Arguments inputs, parameters, placeholders, outputs;
  std::vector<Timing> compile_times;
  bool is_from_cache;

  mutable std::mutex mutex;
  mutable std::list<Room> idle;
};

struct Kernel::Binding {
  Code::Arguments kept;  ///< the parameters that have not been let go
  std::vector<Buffer> buffers;
  std::shared_ptr<void> packed;
};

const std::vector<Tensor>& Kernel::inputs() const { return (binding_ ? code_->placeholders : code_->inputs).tensors; }
const std::vector<Tensor>& Kernel::outputs() const { return code_->outputs.tensors; }
int64_t Kernel::packed_bytes() const { return code_->executable->image().packed_bytes; }
const std::vector<Timing>& Kernel::compile_times() const { return code_->compile_times; }
bool Kernel::is_from_cache() const { return code_->is_from_cache; }

Kernel Kernel::bind(const std::vector<Buffer>& parameters) const try {
  return bind(parameters, {});
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

Kernel Kernel::bind(std::vector<Buffer> parameters, const BindOptions& options) const try {
  for (Buffer& parameter : parameters) parameter = code_->executable->resident(parameter);
  const Image& image = code_->executable->image();
  Workspace workspace;
  workspace.slots.resize(image.slots.size());
  code_->pass_fixed_parameters(parameters, workspace);

  Binding binding{.kept = {.device = code_->parameters.device}, .packed = code_->executable->allocate(packed_bytes())};
  const std::vector<int> last_at_bind = image.last_uses(image.bind), last_at_run = image.last_uses(image.run);
  std::vector<std::vector<Buffer>> held_until(image.bind.calls.size());  // by call
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& tensor = code_->parameters.tensors[i];
    const int slot = code_->parameters.slots[i];
    if (options.keep_parameters || !is_fixed(tensor) || (slot >= 0 && last_at_run[slot] >= 0)) {
      binding.kept.add(tensor, slot);
      binding.buffers.push_back(parameters[i]);
    } else if (slot >= 0 && last_at_bind[slot] >= 0) {
      held_until[last_at_bind[slot]].push_back(parameters[i]);
    }
  }
  parameters.clear();
  code_->executable->execute(true, workspace, binding.packed.get(), default_pool(),
                             [&](size_t call) { held_until[call].clear(); });

  Kernel bound = *this;
  bound.binding_ = std::make_shared<const Binding>(std::move(binding));
  return bound;
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

void Kernel::pass_inputs(const std::vector<Buffer>& inputs, Workspace& workspace) const {
  if (binding_) {
    workspace.sizes.learn(binding_->kept.tensors, binding_->buffers);
    code_->placeholders.pass(inputs, "input", workspace);
    binding_->kept.pass(binding_->buffers, "parameter", workspace);
  } else {
    code_->inputs.pass(inputs, "input", workspace);
  }
}

void Kernel::call(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs, const ThreadPool& pool,
                  std::vector<Timing>* timings, const GpuStream* stream) const try {
  Code::Lease lease(*code_);
  Code::Room& room = lease.room();
  room.stream = stream != nullptr ? std::optional(*stream) : std::nullopt;
  pass_inputs(inputs, room);
  code_->outputs.pass(outputs, "output", room);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].is_read_only()) fail<CallError>("the buffer of output '{}' is read-only", this->outputs()[i].name());
  }
  code_->overlaps.check(room.passed);
  if (code_->views) code_->views->prepare(room, pool);
  if (!binding_) {
    if (!room.packed) room.packed = code_->executable->allocate(packed_bytes());
    code_->execute(true, room, room.packed.get(), pool, timings);
  }
  code_->execute(false, room, (binding_ ? binding_->packed : room.packed).get(), pool, timings);
  Views::finish(room, pool);
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

void Kernel::run(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs, const ThreadPool& pool) const {
  call(inputs, outputs, pool, nullptr);
}

void Kernel::run_on(GpuStream stream, const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const {
  if (code_->views) fail<CallError>("this kernel is for a CPU, and takes no stream");
  call(inputs, outputs, default_pool(), nullptr, &stream);
}

std::vector<Buffer> Kernel::run(const std::vector<Buffer>& inputs) const try {
  std::vector<Buffer> results;
  {
    Code::Lease lease(*code_);
    pass_inputs(inputs, lease.room());
    const bool on_device = std::ranges::any_of(inputs, [](const Buffer& input) { return input.device() >= 0; });
    for (const Tensor& output : outputs()) {
      std::vector<int64_t> shape = lease.room().sizes.shape_of(output);
      results.push_back(on_device ? device_buffer(*code_->executable, output.type(), shape)
                                  : Buffer(output.type(), std::move(shape)));
    }
  }
  run(inputs, results);
  return results;
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

std::vector<Timing> Kernel::profile(const std::vector<Buffer>& inputs, const std::vector<Buffer>& outputs) const {
  std::vector<Timing> timings;
  call(inputs, outputs, default_pool(), &timings);
  return timings;
}

int64_t Kernel::scratch_bytes(const std::vector<Buffer>& inputs) const {
  Code::Lease lease(*code_);
  pass_inputs(inputs, lease.room());
  return code_->executable->scratch_bytes(lease.room().sizes, false, thread_count());
}

Kernel compile(const Schedule& schedule, const std::vector<Tensor>& inputs, const CompileOptions& options) try {
  return Kernel::Code::kernel_for(
      {schedule.outputs(), inputs, [&] { return schedule; }, [&] { return schedule.to_json(); }}, options);
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

Kernel auto_compile(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                    const CompileOptions& options, bool inexact) try {
  const auto schedule = [&] { return auto_schedule(outputs, {options.target, inexact}); };
  const auto steps = [&] { return inexact ? "automatic" : "automatic and exact"; };
  return Kernel::Code::kernel_for({outputs, inputs, schedule, steps}, options);
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

Verdict verify(const Kernel& kernel, const std::vector<Buffer>& inputs, const VerifyOptions& options) {
  {
    // The next call takes this room, and finds its scratch memory poisoned too.
    Kernel::Code::Lease lease(*kernel.code_);
    Workspace& room = lease.room();
    kernel.pass_inputs(inputs, room);
    kernel.code_->executable->poison(room);
  }
  verification::Computation computation{kernel.outputs(), kernel.inputs(), inputs};
  if (const auto& binding = kernel.binding_) {
    if (binding->buffers.size() < kernel.code_->parameters.tensors.size())
      return {.ok = false,
              .first_mismatch = "the kernel has let go of parameters: bind it with `keep_parameters` to verify it"};
    std::ranges::copy(binding->kept.tensors, std::back_inserter(computation.inputs));
    std::ranges::copy(binding->buffers, std::back_inserter(computation.buffers));
  }
  for (Buffer& buffer : computation.buffers) buffer = buffer.to_host();
  const auto run = [&](const std::vector<Buffer>& outputs) { kernel.run(inputs, outputs); };
  return verification::verify_run(computation, run, options,
                                  verification::liberties_of(kernel.code_->origin.schedule()));
}

}  // namespace weft
