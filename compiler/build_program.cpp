#include <weft/compiler/passes.h>
#include <weft/compiler/sites.h>
#include <weft/ir/operations.h>
#include <weft/ir/print.h>
#include <weft/ir/shape.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/bind_stages.h>
#include <weft/schedules/placement.h>

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace weft {
namespace {

using Kind = Definition::Kind;
using Scope = Storage::Scope;

void list_stored_stages(const Stmt& stmt, std::vector<int>& stages) {
  if (const auto* store = as<Store>(stmt)) stages.push_back(as<Load>(store->targets[0])->storage->stage);
  for_each_child(stmt, [&](const Stmt& child) { list_stored_stages(child, stages); });
}

/// The operations of a root stage and of those in its loops, if their number depends on size variables.
Expr run_time_operations(const Graph& graph, int root) {
  constexpr double of_a_store = 4, of_an_approximation = 16;
  std::vector<int> stages = graph[root].guests;
  stages.push_back(root);
  for (const int host : std::vector(stages)) std::ranges::copy(stages_inside(graph, host), std::back_inserter(stages));
  const auto is_fixed = [&](int id) { return sizes_in(graph[id]).empty(); };
  if (std::ssize(stages) > limits::expression_depth / 2 || std::ranges::all_of(stages, is_fixed)) return {};
  Expr total = 0.0;
  for (const int id : stages) {
    double of_a_term = 0;
    for (const Expr& value : graph[id].formula.values) {
      for (const Expr& node : collect<Operation>(value))
        of_a_term += !node->reads ? 0 : is_approximate(as<Operation>(node)->op) ? of_an_approximation : 1;
    }
    Expr operations = std::max(of_a_term, 1.0);
    for (const Axis& axis : graph[id].formula.reduce_axes) operations = operations * cast(f64, axis.extent());
    operations = operations + of_a_store;
    for (const Expr& extent : graph[id].shape) operations = operations * cast(f64, extent);
    total = total + operations;
  }
  return total;
}

class ProgramBuilder {
 public:
  explicit ProgramBuilder(const Graph& graph) : graph_(&graph), order_(graph.order()) {}

  Program build() {
    program_.is_for_gpus = graph_->is_for_gpus();
    find_sizes();
    for (const int id : order_) {
      if (!stage(id).at && stage(id).kind != Kind::past) add_slots(id);
    }
    const std::vector<int> roots = *root_order(*graph_);
    for (const bool at_bind : {true, false}) {
      for (const int id : roots) {
        if (runs_at_bind(id) == at_bind) add_call(id);
      }
    }
    return std::move(program_);
  }

 private:
  const StageState& stage(int id) const { return (*graph_)[id]; }

  bool runs_at_bind(int id) const { return bind_stages_.contains(*graph_, id); }

  void find_sizes() {
    for (const int id : order_) {
      // As defined: two negative extents make a positive one once their loops are fused.
      const Tensor& origin = stage(id).origin;
      const Shape terms = origin.defined() ? extents_of(origin->formula.reduce_axes) : Shape{};
      if (!std::ranges::all_of(terms, is_constant)) program_.variable_shapes.emplace_back(stage(id).name, terms);
      const std::vector<Expr> sizes = sizes_in(stage(id));
      for (const Expr& size : sizes) {
        if (std::ranges::none_of(program_.sizes, [&](const Expr& known) { return known.same_as(size); }))
          program_.sizes.push_back(size);
      }
      if (!sizes.empty()) program_.variable_shapes.emplace_back(stage(id).name, stage(id).shape);
    }
  }

  bool is_read_at_run(int id) const {
    return std::ranges::any_of(stage(id).consumers, [&](int reader) {
      while (stage(reader).at) reader = stage(reader).at->stage;
      return !runs_at_bind(reader);
    });
  }

  void add_slots(int id) {
    const StageState& state = stage(id);
    for (int component = 0; component < std::ssize(state.types); ++component) {
      Slot slot;
      Scope scope = runs_at_bind(id) && is_read_at_run(id) ? Scope::packed : Scope::scratch;
      for (int i = 0; state.is_output && i < std::ssize(graph_->outputs()); ++i) {
        if (graph_->outputs()[i].stage == id && graph_->outputs()[i].component == component) slot.output = i;
      }
      if (state.kind == Kind::placeholder || state.kind == Kind::parameter) slot.input = state.origin;
      if (slot.output >= 0 || slot.input.defined()) scope = Scope::argument;
      if (state.kind == Kind::constant) scope = Scope::table;

      placements_[id].push_back(place(*graph_, id, component, Region::whole(state.shape), scope));
      slot.storage = placements_[id].back().storage;
      slot_of_[slot.storage.get()] = static_cast<int>(program_.slots.size());
      program_.slots.push_back(std::move(slot));
    }
  }

  void add_call(int id) {
    Function function{
        stage(id).name, {}, simplify(flatten_accesses(build_root(*graph_, id, placements_), placements_))};
    if (!function.body) return;
    function.operations = run_time_operations(*graph_, id);
    Call call{.name = function.name, .function = 0, .slots = {}, .at_bind = runs_at_bind(id), .root = id};
    for_each_expr(function.body, [&](const Expr& expr) {
      if (!expr->reads) return;
      for (const Expr& load : collect<Load>(expr)) {
        const auto slot = slot_of_.find(as<Load>(load)->storage.get());
        if (slot == slot_of_.end() || std::ranges::count(call.slots, slot->second) > 0) continue;
        call.slots.push_back(slot->second);
        function.parameters.push_back(as<Load>(load)->storage);
      }
    });
    list_stored_stages(function.body, call.stages);
    function.key = key_of(function);
    const auto [known, added] = function_of_.try_emplace(function.key, static_cast<int>(program_.functions.size()));
    if (added) program_.functions.push_back(std::move(function));
    call.function = known->second;
    program_.calls.push_back(std::move(call));
  }

  /// Equal for functions that differ in names alone. Later passes fold tables, so their values count.
  std::string key_of(const Function& function) const {
    Printer printer(true);
    for (const Expr& size : program_.sizes) printer.print(size);
    std::string key;
    for (const StoragePtr& parameter : function.parameters) {
      key += printer.label(parameter.get(), "");
      key += fmt::format(":{}[{}]\n", name_of(parameter->type), printer.print(parameter->size));
      if (const auto& table = parameter->table) {
        key += table->bytes() > 4096 ? fmt::format("{}", table->data())
                                     : std::string(static_cast<const char*>(table->data()), table->bytes());
      }
    }
    if (function.operations.defined()) key += printer.print(function.operations);
    return key + printer.print(function.body);
  }

  const Graph* graph_;
  std::vector<int> order_;
  BindStages bind_stages_;
  Placements placements_;
  std::unordered_map<const Storage*, int> slot_of_;
  std::map<std::string, int> function_of_;
  Program program_;
};

}  // namespace

Program build_program(const Graph& graph) { return ProgramBuilder(graph).build(); }

}  // namespace weft
