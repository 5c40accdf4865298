#include <weft/compiler/gpu/race_watch.h>
#include <weft/runtime/memory.h>

#include <fmt/format.h>

namespace weft::gpu {

RaceWatch::RaceWatch(int64_t elements) : cells_(allocate(elements * static_cast<int64_t>(sizeof(Cell)))) {}

std::optional<std::string> RaceWatch::visit(int64_t element, const Visitor& visitor, bool is_write, bool is_shared) {
  Cell& cell = static_cast<Cell*>(cells_.get())[element];
  const auto is_of_other_block = [&](uint32_t phase) {
    return !is_shared && phase != 0 && phase < visitor.first_phase;
  };
  if (is_of_other_block(cell.written)) return "another block writes it";
  if (cell.written == visitor.phase && cell.writer != visitor.thread)
    return fmt::format("thread {} writes it with no barrier between", cell.writer);
  cell.is_read_by_other_block = cell.is_read_by_other_block || is_of_other_block(cell.read);
  const bool is_read_by_other =
      cell.read == visitor.phase && (cell.is_read_by_several || cell.reader != visitor.thread);
  if (!is_write) {
    cell.is_read_by_several = is_read_by_other;
    cell.read = visitor.phase;
    cell.reader = visitor.thread;
    return {};
  }
  if (cell.is_read_by_other_block) return "another block reads it";
  if (is_read_by_other) return "another thread reads it with no barrier between";
  cell.written = visitor.phase;
  cell.writer = visitor.thread;
  return {};
}

}  // namespace weft::gpu
