#include <weft/compiler/image.h>
#include <weft/runtime/fail.h>

#include <algorithm>

namespace weft {

std::vector<int> Image::last_uses(const Phase& phase) const {
  std::vector<int> last(slots.size(), -1);
  for (int call = 0; call < std::ssize(phase.calls); ++call) {
    for (const int slot : phase.calls[call].slots) last[slot] = call;
  }
  return last;
}

Image image_of(const Program& program, std::span<const Tensor> inputs, MachineCode code) {
  const auto is_output = [](const Slot& slot) { return slot.output >= 0; };
  Image image{.arguments = std::vector<int>(inputs.size() + std::ranges::count_if(program.slots, is_output), -1),
              .bind = {{}, program.bind_scratch_bytes, program.bind_worker_bytes},
              .run = {{}, program.scratch_bytes, program.worker_bytes},
              .packed_bytes = *program.packed_bytes.as_integer(),
              .sizes = program.sizes,
              .variable_shapes = program.variable_shapes,
              .failures = program.failures,
              .code = std::move(code)};
  const bool is_launched = std::ranges::any_of(program.functions, &Function::threads);
  std::unordered_map<const Definition*, size_t> places;
  for (const Tensor& input : inputs) places.emplace(input.operator->(), places.size());
  for (int index = 0; index < std::ssize(program.slots); ++index) {
    const Slot& slot = program.slots[index];
    const Storage& storage = *slot.storage;
    image.slots.push_back(
        is_launched ? Image::Slot{storage.scope, slot.offset, storage.table, storage.name, storage.type, storage.size}
                    : Image::Slot{storage.scope, slot.offset, storage.table});
    if (is_output(slot)) image.arguments[inputs.size() + slot.output] = index;
    if (!slot.input.defined()) continue;
    const auto place = places.find(slot.input.operator->());
    if (place == places.end())
      fail<DefinitionError>("the schedule reads '{}', which is not among the inputs", slot.input.name());
    image.arguments[place->second] = index;
  }
  for (const Call& call : program.calls) {
    std::vector<int> stages = call.stages;
    stages.erase(std::unique(stages.begin(), stages.end()), stages.end());
    const Function& function = program.functions[call.function];
    (call.at_bind ? image.bind : image.run)
        .calls.push_back({call.name, call.function, call.slots, std::move(stages), function.blocks, function.threads,
                          function.may_fail});
  }
  return image;
}

void fix_sizes(Image& image, const Sizes& sizes) {
  const auto fix = [&](Expr& expr) {
    if (expr.defined()) expr = make_integer(i64, sizes.evaluate(expr));
  };
  for (Image::Slot& slot : image.slots) {
    fix(slot.offset);
    fix(slot.size);
  }
  for (Image::Call& call : image.run.calls) fix(call.blocks);
  fix(image.run.scratch_bytes);
  fix(image.run.worker_bytes);
  std::ranges::for_each(image.sizes, fix);
  for (auto& [name, shape] : image.variable_shapes) std::ranges::for_each(shape, fix);
}

}  // namespace weft
