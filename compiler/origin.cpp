#include <weft/compiler/origin.h>
#include <weft/compiler/passes.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>

#include <algorithm>

namespace weft {

const Schedule& Origin::schedule() const {
  const std::scoped_lock lock(mutex_);
  if (!schedule_) {
    const StandardFloats floats;
    schedule_ = make_schedule_();
    make_schedule_ = {};
  }
  return *schedule_;
}

const Program& Origin::program() const {
  const Graph& graph = schedule().graph();
  const std::scoped_lock lock(mutex_);
  if (program_) return *program_;
  const StandardFloats floats;
  Program program = build_program(graph);
  for (Function& function : program.functions) function = {function.name, {}, {}, {}, function.operations};

  std::vector<Image::Call> calls = image_->bind.calls;
  calls.insert(calls.end(), image_->run.calls.begin(), image_->run.calls.end());
  if (program.slots.size() != image_->slots.size() ||
      !std::ranges::equal(program.calls, calls, {}, &Call::name, &Image::Call::name)) {
    fail<InternalError>("a kernel's schedule no longer gives the calls that its code was compiled for");
  }
  // These follow the order of terms in expressions, which may differ from one lowering to the next.
  for (size_t i = 0; i < calls.size(); ++i) program.calls[i].slots = calls[i].slots;
  program.sizes = image_->sizes;
  return program_.emplace(std::move(program));
}

}  // namespace weft
