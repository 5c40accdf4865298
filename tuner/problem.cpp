#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/compiler/passes.h>
#include <weft/ir/size_variables.h>
#include <weft/ir/traverse.h>
#include <weft/runtime/fail.h>
#include <weft/tuner/child_process.h>
#include <weft/tuner/problem.h>

#include <algorithm>

namespace weft {

Problem::Problem(std::vector<Tensor> outputs, std::vector<Tensor> inputs, std::vector<Buffer> buffers, Target target)
    : outputs_(std::move(outputs)),
      inputs_(std::move(inputs)),
      buffers_(std::move(buffers)),
      target_(std::move(target)),
      cache_(target_) {
  const std::vector<Expr> variables = check_signature(outputs_, inputs_);
  if (target_.is_gpu()) require_runnable(target_);
  if (!host_can_run(target_)) fail("this machine cannot run code for '{}', so it cannot tune for it", target_.cpu);
  if (buffers_.empty()) {
    for (const Expr& size : variables) {
      if (as<Variable>(size)->hints.typical > 0) continue;
      fail(
          "cannot make up data to tune on, since '{}' is a size variable. Give it a `typical` hint, or give `buffers`.",
          as<Variable>(size)->name);
    }
    for (const Tensor& input : inputs_) {
      std::vector<int64_t> shape;
      for (const Expr& extent : input.shape()) shape.push_back(sizes_.evaluate(at_typical_sizes(extent, 0)));
      buffers_.push_back(random_buffer(input.type(), shape, buffers_.size() + 1));
    }
  }
  sizes_.match(inputs_, buffers_, "input");
  for (Buffer& buffer : buffers_) {
    buffer = buffer.to_host();
    if (!buffer.is_dense()) buffer = buffer.copy();
  }
}

std::vector<Buffer> Problem::allocate_outputs() const {
  std::vector<Buffer> results;
  for (const Tensor& output : outputs_) results.emplace_back(output.type(), sizes_.shape_of(output));
  return results;
}

std::vector<int64_t> Problem::argument_bytes() const {
  std::vector<int64_t> bytes;
  for (const Buffer& buffer : buffers_) bytes.push_back(buffer.bytes());
  for (const Buffer& buffer : allocate_outputs()) bytes.push_back(buffer.bytes());
  return bytes;
}

double Problem::operations() const {
  double total = 0;
  for (const Tensor& tensor : definitions_of(outputs_)) {
    const Formula& formula = tensor->formula;
    double count = formula.combiner ? 1 : 0;
    for (const Expr& value : formula.values) {
      for (const Expr& node : collect<Operation>(value)) {
        if (node->reads && !is_op(node, Op::select) && !is_op(node, Op::cast)) ++count;
      }
    }
    for (const Expr& extent : tensor.shape()) count *= static_cast<double>(sizes_.evaluate(extent));
    for (const Axis& axis : formula.reduce_axes) count *= static_cast<double>(sizes_.evaluate(axis.extent()));
    total += count;
  }
  return total;
}

Image Problem::compile(const Schedule& schedule) const {
  Image image = target_.is_gpu() ? compile_whole(schedule) : compile_by_functions(schedule);
  fix_sizes(image, sizes_);
  return image;
}

Image Problem::compile_whole(const Schedule& schedule) const {
  std::vector<Timing> timings;
  const Program program = lower_program(schedule, target_, timings);
  return image_of(program, inputs_, generate_objects(program, target_, timings));
}

Image Problem::compile_by_functions(const Schedule& schedule) const {
  Program program = build_program(schedule.graph());
  require_cpu_schedule(program, target_);
  const std::vector<const CodeCache::Code*> codes = cache_.compile(program, sizes_);
  plan_memory(program);  // for the slots: the functions' own memory is in their code
  Image image = image_of(program, inputs_);
  for (int i = 0; i < std::ssize(codes); ++i) {
    image.code.objects.push_back(codes[i]->object);
    image.code.functions.push_back({program.functions[i].name, i, symbol_of(0)});
  }
  for (Image::Phase* phase : {&image.bind, &image.run}) {
    int64_t bytes = 0;
    for (const Image::Call& call : phase->calls) bytes = std::max(bytes, codes[call.function]->worker_bytes);
    phase->worker_bytes = make_integer(i64, bytes);
  }
  return image;
}

Image Problem::compile(const Schedule& schedule, double deadline) const {
  Image image;
  const auto work = [&](Channel& channel) {
    try {
      image = compile(schedule);
    } catch (const std::exception& error) {
      channel.send(false);
      channel.send_list(std::string(error.what()));
      return;
    }
    channel.send(true);
    cache_.send_additions(channel);
    channel.send_list(encode(image));
  };
  const auto collect = [&](Channel& channel) {
    if (!channel.receive<bool>()) fail("{}", channel.receive_list<std::string>());
    cache_.receive_additions(channel);
    image = decode_image(channel.receive_list<std::string>());
  };
  run_in_fork(work, collect, deadline);
  return image;
}

}  // namespace weft
