#include <weft/compiler/in_place.h>
#include <weft/compiler/overlaps.h>
#include <weft/runtime/fail.h>

namespace weft {
namespace {

void check_distinct(const Passed& output) {
  const std::optional<bool> repeats = repeats_elements(*output.buffer);
  if (repeats == false) return;
  fail<CallError>("the buffer of output '{}' has the shape [{}] and the strides [{}], {}", output.tensor->name(),
                  fmt::join(output.buffer->shape(), ", "), fmt::join(output.buffer->strides(), ", "),
                  repeats ? "so several indices have the same element"
                          : "which are too irregular to show that its elements are distinct");
}

}  // namespace

void Overlaps::check(std::span<const Passed> buffers) const {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!buffers[i].is_output) continue;
    check_distinct(buffers[i]);
    for (const Passed& other : buffers.first(i)) {
      if (buffers[i].range.meets(other.range)) check_pair(buffers[i], other);
    }
  }
}

void Overlaps::check_pair(const Passed& output, const Passed& other) const {
  const auto refuse = [&](std::string_view cause) {
    fail<CallError>("the buffer of output '{}' overlaps that of '{}'{}", output.tensor->name(), other.tensor->name(),
                    cause);
  };
  const bool is_same = same_elements(*output.buffer, *other.buffer);
  const std::optional<bool> shares = is_same ? true : share_bytes(*output.buffer, *other.buffer);
  if (shares == false) return;
  if (!shares) refuse(", and their strides are too irregular to show that they share no element");
  if (other.is_output) refuse(", which is an output too");
  if ((*other.tensor)->kind == Definition::Kind::parameter)
    refuse(", which is a parameter. Only a placeholder can be updated in place.");
  if (!is_same) refuse(". An update in place needs the same address, shape, strides and size of element.");
  if (other.slot < 0 || origin_ == nullptr) return;
  if (const std::string& cause = obstacle(other.slot, output.slot); !cause.empty())
    refuse(fmt::format(", and this kernel cannot update it in place: {}. Give the output its own buffer.", cause));
}

const std::string& Overlaps::obstacle(int input, int output) const {
  const std::scoped_lock lock(mutex_);
  const std::pair key(input, output);
  if (!obstacles_.contains(key)) {
    const Program& program = origin_->program();
    obstacles_.emplace(
        key, obstacle_to_update(origin_->schedule().graph(), program, deciding_calls(program), input, output));
  }
  return obstacles_.at(key);
}

}  // namespace weft
