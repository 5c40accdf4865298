#include <weft/compiler/gpu/passes.h>
#include <weft/compiler/laps.h>
#include <weft/compiler/lower.h>
#include <weft/compiler/passes.h>
#include <weft/ir/simplify.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/gpu/device.h>

#include <algorithm>
#include <array>

namespace weft::gpu {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Program&, const Target&);
};

template <auto rewrite>
void on_bodies(Program& program, const Target& target) {
  for (Function& function : program.functions) {
    if constexpr (std::is_invocable_v<decltype(rewrite), Stmt>) {
      function.body = rewrite(function.body);
    } else {
      function.body = rewrite(function.body, target);
    }
  }
}

void map_all_threads(Program& program, const Target& /*target*/) {
  std::ranges::for_each(program.functions, map_threads);
  place_locals(program);
}

void list_failures(Program& program) {
  for (Function& function : program.functions) {
    Rewriter note([&](const Expr& node) {
      const auto* failure = as<Failure>(node);
      function.may_fail = function.may_fail || failure != nullptr;
      if (failure != nullptr && std::ranges::count(program.failures, failure->message) == 0)
        program.failures.push_back(failure->message);
      return node;
    });
    for_each_expr(function.body, std::ref(note));
  }
}

void check_limits(const Program& program, const Function& function) {
  if (const size_t count = function.parameters.size() + program.sizes.size(); count >= most_parameters) {
    fail<ScheduleError>("stage '{}' uses {} tensors and size variables, but a GPU's kernel takes at most {}.",
                        function.name, count, most_parameters - 1);
  }
  Rewriter check([](const Expr& node) {
    const Storage* storage = as<Load>(node) != nullptr ? as<Load>(node)->storage.get() : nullptr;
    if (storage != nullptr && storage->is_pinned && is_private(*storage) && !is_constant(node->args[0])) {
      fail<ScheduleError>(
          "stage '{}' cannot stay in registers, which have no addresses. Unroll the loops that write and read it.",
          storage->name);
    }
    return node;
  });
  for_each_expr(function.body, std::ref(check));
}

void finish(Program& program, const Target& /*target*/) {
  for (const Function& function : program.functions) check_limits(program, function);
  list_failures(program);
  plan_slots(program);
  program.worker_bytes = program.bind_worker_bytes = make_zero(i64);
}

constexpr auto passes = std::to_array<Pass>({
    {"scalar", on_bodies<make_scalar>},
    {"guards", on_bodies<flatten_guards>},
    {"barriers", on_bodies<place_barriers>},
    {"threads", map_all_threads},
    {"tighten", on_bodies<tighten_loops>},
    {"unroll", on_bodies<unroll_loops>},
    {"masks", on_bodies<vectorize_loops>},
    {"widen", on_bodies<widen_accesses>},
    {"narrow", on_bodies<narrow_indices>},
    {"memory", finish},
});

Expr shifted_parts(const Expr& pack) {
  const int bits = 8 * byte_size(pack->args[0]->type);
  Expr word = make_zero(pack->type);
  for (int i = 0; i < std::ssize(pack->args); ++i)
    word = word | (cast(pack->type, pack->args[i]) & make_integer(pack->type, (1 << bits) - 1)) << bits * i;
  return word;
}

}  // namespace

void run_passes(Program& program, const Target& target, std::vector<Timing>& timings, std::string_view last) {
  Laps laps(timings);
  for (const Pass& pass : passes) {
    pass.run(program, target);
    laps.finish(pass.name);
    if (last == pass.name) return;
  }
}

std::vector<std::string> pass_names() {
  std::vector<std::string> names = {weft::pass_names().front()};
  for (const Pass& pass : passes) names.emplace_back(pass.name);
  return names;
}

Stmt make_scalar(const Stmt& stmt) {
  if (as<Prefetch>(stmt) != nullptr) return {};
  Rewriter unpack([](const Expr& node) { return is_op(node, Op::pack) ? shifted_parts(node) : node; });
  Stmt result = map_children(stmt, make_scalar, std::ref(unpack));
  if (as<For>(result) == nullptr) return result;
  For loop = *as<For>(result);
  if (loop.kind == LoopKind::vectorized) loop.kind = LoopKind::unrolled;
  if (loop.kind == LoopKind::parallel) loop.kind = LoopKind::serial;
  return make_stmt(std::move(loop));
}

bool is_thread_loop(const Stmt& stmt) { return as<For>(stmt) != nullptr && as<For>(stmt)->kind == LoopKind::threads; }

bool contains(const Stmt& stmt, const std::function<bool(const Stmt&)>& test) {
  bool found = stmt && test(stmt);
  for_each_child(stmt, [&](const Stmt& child) { found = found || contains(child, test); });
  return found;
}

Stmt replace_storage(const Stmt& stmt, const Storage* old, const StoragePtr& storage, const Expr& shift) {
  Rewriter move([&](const Expr& node) {
    if (as<Load>(node) == nullptr || as<Load>(node)->storage.get() != old) return node;
    return make_load(storage, simplify(node->args[0] + shift), node->args[1], node->lanes);
  });
  const StmtRule replace = [&](const Stmt& part) {
    const auto* allocate = as<Allocate>(part);
    if (allocate == nullptr || allocate->storage.get() != old) return map_children(part, replace, std::ref(move));
    const Stmt body = replace(allocate->body);
    return storage->scope == Storage::Scope::scratch ? body : make_stmt(Allocate{storage, body});
  };
  return replace(stmt);
}

}  // namespace weft::gpu
