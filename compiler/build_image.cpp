#include <weft/compiler/build_image.h>
#include <weft/compiler/cache_entry.h>
#include <weft/compiler/cache_key.h>
#include <weft/compiler/laps.h>
#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/llvm/targets.h>
#include <weft/compiler/passes.h>
#include <weft/runtime/fail.h>

namespace weft {
namespace {

void compile_into(BuiltImage& built, const Schedule& schedule, const Order& order, const Target& target) {
  const Program program = lower_program(schedule, target, built.timings);
  built.image = image_of(program, order.inputs, generate_objects(program, target, built.timings));
  built.schedule = [schedule] { return schedule; };
}

}  // namespace

BuiltImage build_image(const Order& order, const CompileOptions& options) {
  const std::vector<Expr> sizes = check_signature(order.outputs, order.inputs);
  require_runnable(options.target);
  BuiltImage built;
  if (options.cache.empty()) {
    compile_into(built, order.schedule(), order, options.target);
    return built;
  }

  Laps looking(built.timings);
  const std::string key = cache_key(order.outputs, order.inputs, order.steps(), options.target);
  looking.finish("cache.key");
  if (std::optional<CacheEntry> entry = read_entry(options.cache, key)) {
    built.image = decode_image(entry->image, sizes);
    built.schedule = [outputs = order.outputs, steps = std::move(entry->steps)] {
      return Schedule::from_json(outputs, steps);
    };
    built.is_from_cache = true;
    looking.finish("cache.read");
    return built;
  }

  const Schedule schedule = order.schedule();
  compile_into(built, schedule, order, options.target);
  Laps storing(built.timings);
  try {
    write_entry(options.cache, key, {schedule.to_json(), encode(built.image, sizes)});
  } catch (const Error& error) {
    if (options.warn) options.warn(fmt::format("the kernel is not cached: {}", error.what()));
  }
  storing.finish("cache.write");
  return built;
}

}  // namespace weft
