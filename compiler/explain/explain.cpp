#include <weft/compiler/explain/elements.h>
#include <weft/compiler/explain/explain.h>
#include <weft/compiler/explain/findings.h>
#include <weft/compiler/explain/launches.h>
#include <weft/compiler/explain/prediction.h>
#include <weft/compiler/passes.h>
#include <weft/ir/print.h>
#include <weft/ir/shape.h>
#include <weft/ir/size_variables.h>
#include <weft/ir/sparsity.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/float_mode.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/rules/estimates.h>

#include <algorithm>
#include <set>

namespace weft {
namespace explanation {
namespace {

/// Those of the program, and those of the definition that simplifying has removed from it.
std::vector<Expr> size_variables(const Program& program, const Graph& graph) {
  std::vector<Expr> sizes = program.sizes;
  for (const Tensor& tensor : definitions_of(graph.output_tensors())) {
    for (const Expr& extent : tensor.shape()) std::ranges::copy(collect<Variable>(extent), std::back_inserter(sizes));
  }
  return sizes;
}

/// Also notes them in `used`, by name.
SizeValues choose_sizes(const Graph& graph, const std::vector<Expr>& variables,
                        const std::map<std::string, int64_t>& given, std::map<std::string, int64_t>& used) {
  SizeValues values;
  for (const Expr& size : variables) {
    const Variable& variable = *as<Variable>(size);
    const auto found = given.find(variable.name);
    const auto [least, most] = size->range;
    const int64_t value = found != given.end() ? found->second : rules::estimate(graph, size);
    if (value < least || value > most)
      fail("size variable '{}' must be from {} to {}, not {}", variable.name, least, most, value);
    values[size] = make_integer(i64, used[variable.name] = value);
  }
  for (const auto& [name, value] : given) {
    if (used.contains(name)) continue;
    std::vector<std::string> names;
    for (const auto& known : used) names.push_back(known.first);
    fail("the schedule has no size variable named '{}'. {}", name,
         names.empty() ? "All its shapes are constant." : fmt::format("It has: {}.", fmt::join(names, ", ")));
  }
  return values;
}

double elements_in(const Shape& shape, const SizeValues& sizes) {
  double elements = 1;
  for (const Expr& extent : shape) elements *= static_cast<double>(value_at(extent, sizes));
  return elements;
}

void check_shapes(const Program& program, const SizeValues& sizes) {
  for (const auto& [name, shape] : program.variable_shapes) {
    Shape values;
    for (const Expr& extent : shape) values.emplace_back(value_at(extent, sizes));
    const bool is_negative = std::ranges::any_of(values, [](const Expr& value) { return value.as_integer() < 0; });
    if (!is_negative && elements_in(values, sizes) <= static_cast<double>(limits::elements)) continue;
    fail("at these sizes '{}' has the extents {} = {}, which are {}. Give others in ExplainOptions::sizes.", name,
         describe(shape), describe(values), is_negative ? "not all positive" : "more than the limit");
  }
}

/// The counts of one function, by the stages of its first call.
struct Counted {
  std::map<int, Elements> elements;
  std::map<int, Traffic> traffic;
  std::map<int, Instructions> instructions;
  std::map<int, int64_t> local_bytes;
  std::map<int, Code::Stage> code;
  Tasks tasks;
  std::vector<int> stages;  ///< that call's
};

void find_locals(const Stmt& stmt, std::set<const Storage*>& locals) {
  const auto* allocate = as<Allocate>(stmt);
  if (allocate != nullptr && allocate->storage->scope == Storage::Scope::local) locals.insert(allocate->storage.get());
  for_each_child(stmt, [&](const Stmt& child) { find_locals(child, locals); });
}

class Explainer {
 public:
  Explainer(const Graph& graph, const Target& target, const std::map<std::string, int64_t>& sizes)
      : graph_(&graph), target_(&target), program_(build_program(graph)), counted_(program_.functions.size()) {
    sizes_ = choose_sizes(graph, size_variables(program_, graph), sizes, result_.sizes);
    check_shapes(program_, sizes_);
    needed_ = needed_elements(graph, sizes_);
    result_.threads = std::max(target.threads, 1);
  }

  Explanation run() {
    if (target_->is_gpu()) {
      explain_launches(program_, sizes_, *target_, result_);
      return std::move(result_);
    }
    require_cpu_schedule(program_, *target_);
    // Later passes turn guards into masks, and let lanes that nobody needs run along.
    const double call_bytes = bytes_of_a_call();
    for (size_t i = 0; i < counted_.size(); ++i) {
      const Trace loops = trace(tighten_loops(program_.functions[i].body, *target_));
      counted_[i].elements = count_elements(loops, *graph_, *target_);
      counted_[i].traffic = count_traffic(loops, sizes_, *target_, call_bytes);
    }
    std::vector<Timing> timings;
    run_passes(program_, *target_, timings);
    for (size_t i = 0; i < counted_.size(); ++i) count_code(program_.functions[i].body, counted_[i]);

    double time = 0;
    for (const Call& call : program_.calls) {
      add_call(call);
      const Tasks& tasks = counted_[call.function].tasks;
      if (!call.at_bind) result_.instructions += tasks.work;
      if (!call.at_bind) time += tasks.time;
    }
    result_.busy = busy(result_.instructions, time);
    result_.scratch_bytes =
        value_at(program_.scratch_bytes, sizes_) + result_.threads * value_at(program_.worker_bytes, sizes_);
    result_.packed_bytes = value_at(program_.packed_bytes, sizes_);
    result_.findings = findings_of(result_, details_, *target_);
    return std::move(result_);
  }

 private:
  Trace trace(const Stmt& body) {
    Trace found = trace_of(body, sizes_);
    result_.sampled = result_.sampled || found.sampled;
    return found;
  }

  bool is_root(int id) const { return !(*graph_)[id].at && !(*graph_)[id].with; }

  double busy(double work, double time) const { return time > 0 ? work / (result_.threads * time) : 0; }

  int64_t bytes_of(const Storage& storage) const { return value_at(storage.size, sizes_) * byte_size(storage.type); }

  double bytes_of_a_call() const {
    std::set<int> slots;
    for (const Call& call : program_.calls) {
      if (!call.at_bind) slots.insert(call.slots.begin(), call.slots.end());
    }
    double bytes = 0;
    for (const int slot : slots) bytes += static_cast<double>(bytes_of(*program_.slots[slot].storage));
    return bytes;
  }

  void count_code(const Stmt& body, Counted& counted) {
    const Trace visited = trace(body);
    const Code code = code_of(body, *target_, sizes_);
    for (const Visit& visit : visited.visits) {
      if (!visit.stmt) continue;
      const auto& [stage, own] = code.statements.at(visit.stmt.get());
      counted.instructions[stage].add(own, visit.times * (as<For>(visit.stmt) != nullptr ? visit.iterations() : 1));
    }
    counted.tasks = tasks_of(visited, code, result_.threads);
    counted.code = code.stages;
    for (const auto& stage : code.stages) result_.code_size += stage.second.size;
    std::set<const Storage*> locals;
    find_locals(body, locals);
    for (const Storage* local : locals) counted.local_bytes[local->stage] += bytes_of(*local);
  }

  /// The root first, and then what it holds, consumers before producers.
  void add_call(const Call& call) {
    Counted& counted = counted_[call.function];
    if (counted.stages.empty()) counted.stages = call.stages;
    std::vector<std::pair<int, int>> stages;  // each with its like in the function's first call
    for (size_t i = call.stages.size(); i-- > 0;) {
      const std::pair both(call.stages[i], counted.stages[i]);
      if (std::ranges::count(stages, both) == 0) stages.push_back(both);
    }
    std::ranges::stable_partition(stages, [&](const auto& both) { return is_root(both.first); });
    for (const auto& [id, like] : stages) add_stage(call, id, like);
  }

  void add_stage(const Call& call, int id, int like) {
    Counted& counted = counted_[call.function];
    const Elements& elements = counted.elements[like];
    const Formula& formula = (*graph_)[id].formula;
    const double dense_work =
        is_sparse(formula) ? elements.computed * elements_in(extents_of(formula.reduce_axes), sizes_) : 0;
    const Details& details = details_.emplace_back(
        Details{counted.instructions[like], counted.code[like], counted.tasks, formula.scan != nullptr, dense_work});
    const auto share = [&](double work) { return elements.work > 0 ? work / elements.work : 0; };
    int64_t scratch_bytes = counted.local_bytes[like];
    for (const int slot : call.slots) {
      const Storage& storage = *program_.slots[slot].storage;
      if (storage.stage == id && storage.scope == Storage::Scope::scratch) scratch_bytes += bytes_of(storage);
    }
    const auto [seconds, limit] =
        predict(details.instructions, counted.traffic[like], counted.tasks, is_root(id), *target_);
    if (!call.at_bind) result_.seconds += seconds;
    result_.stages.push_back({.name = (*graph_)[id].name,
                              .root = call.name,
                              .is_root = is_root(id),
                              .at_bind = call.at_bind,
                              .elements = elements_in((*graph_)[id].shape, sizes_),
                              .needed = needed_[id],
                              .computed = elements.computed,
                              .work = elements.work,
                              .in_vectors = share(elements.work_in_vectors),
                              .in_full_vectors = share(elements.work_in_full_vectors),
                              .instructions = details.instructions.total(),
                              .gathered = details.instructions.gathered,
                              .scalarized = details.instructions.scalarized,
                              .tasks = counted.tasks.count,
                              .busy = busy(counted.tasks.work, counted.tasks.time),
                              .scratch_bytes = scratch_bytes,
                              .code_size = details.code.size,
                              .seconds = seconds,
                              .limit = std::string(limit)});
  }

  const Graph* graph_;
  const Target* target_;
  Program program_;
  std::vector<Counted> counted_;  ///< by function
  SizeValues sizes_;
  std::vector<double> needed_;
  Explanation result_;
  std::vector<Details> details_;
};

}  // namespace
}  // namespace explanation

Explanation explain(const Schedule& schedule, const ExplainOptions& options) try {
  const StandardFloats floats;
  const Target target = options.target ? *options.target : schedule.target();
  return explanation::Explainer(schedule.graph(), target, options.sizes).run();
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

}  // namespace weft
