#include <weft/compiler/in_place.h>
#include <weft/compiler/llvm/exported_views.h>
#include <weft/compiler/llvm/slot_table.h>
#include <weft/runtime/limits.h>

#include <algorithm>
#include <map>
#include <unordered_map>

namespace weft {
namespace {

using Field = StridedTensor::Field;

/// Equal stages share their dense function, but not their pitched one.
constexpr int64_t most_pitched_calls = 64;

Updates updates_of(const Graph& graph, const Program& program, const std::vector<int>& slots, int64_t inputs) {
  const std::vector<int> calls = deciding_calls(program);
  Updates updates{.first_output = inputs};
  std::map<int, std::vector<int64_t>> last_read_by;
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    const int call = updates.calls.emplace_back(slots[i] >= 0 ? calls[slots[i]] : -1);
    if (i < inputs) last_read_by[call].push_back(i);
    if (i < inputs || call < 0) continue;
    for (const int64_t input : last_read_by[call]) {
      if (obstacle_to_update(graph, program, calls, slots[input], slots[i]).empty())
        updates.pairs.emplace_back(input, i);
    }
  }
  return updates;
}

}  // namespace

ViewPlan plan_views(const Graph& graph, const Program& program, const Image& image, const CInterface& interface,
                    const Target& target) {
  ViewPlan plan{.slots = {image.arguments.begin() + std::ssize(interface.parameters), image.arguments.end()}};
  std::vector<int> wanted(program.slots.size());
  for (const int slot : plan.slots) {
    if (slot >= 0) wanted[slot] = std::max<int>(std::ssize(graph[program.slots[slot].storage->stage].shape) - 1, 0);
  }
  const auto is_replaced = [&](const Call& call) {
    return std::ranges::any_of(call.slots, [&](int slot) { return wanted[slot] > 0; });
  };
  if (std::ranges::count_if(program.calls, is_replaced) > most_pitched_calls) std::ranges::fill(wanted, 0);
  plan.pitched = lower_pitched(graph, program, wanted, Fewer::accept, target);
  plan.updates = updates_of(graph, program, plan.slots, std::ssize(interface.inputs));
  return plan;
}

ExportedViews::ExportedViews(Routine& routine, const ViewPlan& plan, const Received& given)
    : routine_(&routine),
      plan_(&plan),
      given_(&given),
      offsets_(routine.stack_room(std::ssize(plan.slots) + 1)),
      has_pitch_(routine.on_stack({0})) {
  std::vector<Expr> limits;
  for (const int slot : plan.slots) {
    const Pitch pitch = slot >= 0 ? plan.pitched.pitches[slot] : Pitch{.axes = limits::rank};
    limits.push_back(select(cast(i64, pitch.spare_elements) >= 0, make_integer(i64, pitch.axes), 0));
  }
  const Expr most_axes = routine.on_stack(limits);
  routine.store(offsets_, 0);
  routine.loop(0, std::ssize(plan.slots), [&](const Expr& i) {
    const StridedTensor tensor(routine, given.records, i);
    const Expr axes = tensor.get(Field::pitched_axes), stages = axes > routine.word(most_axes, i);
    const Expr room = select(stages, SlotTable::aligned(tensor.get(Field::bytes)), 0);
    routine.store(offsets_ + 8 * (i + 1), routine.word(offsets_, i) + room);
    routine.when(axes > 0 && !stages, [&] { routine.store(has_pitch_, 1); });
  });
}

Expr ExportedViews::is_staged(const Expr& number) const {
  return routine_->word(offsets_, number + 1) > routine_->word(offsets_, number);
}

std::vector<Expr> ExportedViews::strides() const {
  std::map<size_t, Expr> by_place;
  for (int64_t i = 0; i < std::ssize(plan_->slots); ++i) {
    if (plan_->slots[i] < 0 || plan_->pitched.pitches[plan_->slots[i]].axes == 0) continue;
    const Pitch& pitch = plan_->pitched.pitches[plan_->slots[i]];
    const Argument& argument = given_->arguments[i];
    const StridedTensor tensor(*routine_, given_->records, i);
    const Expr is_dense = tensor.get(Field::pitched_axes) == 0 || is_staged(i);
    Expr dense_stride = make_integer(i64, 1);
    for (int axis = argument.tensor.rank() - 1; axis >= 0; dense_stride = dense_stride * argument.extents[axis--]) {
      if (axis >= pitch.axes) continue;
      by_place[pitch.first_size + axis] =
          select(is_dense, dense_stride, tensor.stride(axis) / byte_size(argument.tensor.type()));
    }
  }
  std::vector<Expr> values;
  for (const auto& [place, value] : by_place) values.push_back(value);
  return values;
}

void ExportedViews::prepare(const Expr& memory) const {
  routine_->loop(0, std::ssize(plan_->slots), [&](const Expr& i) {
    routine_->when(is_staged(i), [&] {
      const Expr copy = memory + routine_->word(offsets_, i);
      routine_->store(given_->addresses + 8 * i, copy);
      routine_->when(i < plan_->updates.first_output,
                     [&] { StridedTensor(*routine_, given_->records, i).copy_to_dense(copy); });
    });
  });
}

void ExportedViews::finish() const {
  routine_->loop(plan_->updates.first_output, std::ssize(plan_->slots), [&](const Expr& i) {
    routine_->when(is_staged(i), [&] {
      StridedTensor(*routine_, given_->records, i).copy_from_dense(routine_->word(given_->addresses, i));
    });
  });
}

}  // namespace weft
