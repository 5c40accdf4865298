#include <weft/ir/print.h>
#include <weft/ir/prove_reads.h>
#include <weft/ir/shape.h>
#include <weft/ir/simplify.h>
#include <weft/ir/size_variables.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/limits.h>
#include <weft/schedules/graph.h>
#include <weft/schedules/resimplify.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace weft {
namespace {

/// An index of a scatter where it is in range, and a failure elsewhere.
Expr checked_position(const Expr& index, const Tensor& scatter, const Expr& extent) {
  Failure failure{fmt::format("'{}' scatters out of range: an axis has {} elements, and the index on it is",
                              scatter.name(), brief(extent))};
  return make_op(Op::select, i64, {check_of(index, extent), index, make_node(std::move(failure), {index, true}, i64)});
}

/// `value` where each index of the read is in range, and a failure elsewhere.
Expr checked(Expr value, const Tensor& reader, const Tensor& tensor) {
  const std::vector<Expr> indices = value->args;
  for (size_t axis = indices.size(); axis-- > 0;) {
    Failure failure{fmt::format("'{}' reads '{}' of shape {} out of range: the index on axis {} is", reader.name(),
                                tensor.name(), describe(tensor.shape()), axis)};
    const DType type = value->type;
    value = make_op(Op::select, type,
                    {check_of(indices[axis], tensor.shape()[axis]), value,
                     make_node(std::move(failure), {indices[axis], true}, type)});
  }
  return value;
}

/// The stages that a formula reads, each once.
std::vector<int> stages_read_by(const Formula& formula) {
  std::vector<int> producers;
  std::unordered_set<int> seen;
  for (const Expr& read : accesses_of(formula)) {
    if (seen.insert(as<Access>(read)->stage).second) producers.push_back(as<Access>(read)->stage);
  }
  return producers;
}

}  // namespace

std::vector<Expr> accesses_of(const Formula& formula) {
  std::vector<Expr> found;
  std::unordered_set<Expr, ExprHash, ExprEqual> seen;
  for (const Expr& expr : formula.expressions()) {
    if (!expr->reads) continue;
    for (const Expr& access : collect<Access>(expr)) {
      if (seen.insert(access).second) found.push_back(access);
    }
  }
  return found;
}

std::vector<Expr> reads_of(const StageState& consumer, int producer) {
  std::vector<Expr> reads = accesses_of(consumer.formula);
  std::erase_if(reads, [&](const Expr& read) { return as<Access>(read)->stage != producer; });
  return reads;
}

Graph::Graph(const std::vector<Tensor>& outputs) : output_tensors_(outputs) {
  if (outputs.empty()) fail<ScheduleError>("a schedule needs at least one output");
  require_finished(outputs);
  const std::vector<Tensor> tensors = definitions_of(outputs);
  if (tensors.size() > limits::stages) {
    fail<DefinitionError>("the outputs need {} stages, more than the limit of {}", tensors.size(), limits::stages);
  }
  for (const Tensor& tensor : tensors) import_stage(tensor);

  // An output that is an input, or is listed twice, needs a stage to copy it.
  std::set<std::pair<int, int>> taken;
  for (const Tensor& tensor : outputs) {
    Output output{find(tensor), tensor.component()};
    if (!(*this)[output.stage].is_computed() || !taken.emplace(output.stage, output.component).second) {
      Formula copy;
      for (const Expr& extent : tensor.shape()) {
        copy.axes.push_back(make_axis(fmt::format("i{}", copy.axes.size()), Variable::Role::spatial, extent));
      }
      copy.values = {access(output.stage, output.component, {copy.axes.begin(), copy.axes.end()})};
      output = {add(tensor.name() + ".copy", std::move(copy)), 0};
    }
    edit(output.stage).is_output = true;
    outputs_.push_back(output);
  }
  drop_unread(0);
  saved_.clear();
  find_windowed_sizes();
}

void Graph::find_windowed_sizes() {
  const auto is_fixed = [&](int id) { return std::ranges::all_of((*this)[id].shape, is_constant); };
  for (const StagePtr& stage : stages_) {
    if (std::ranges::all_of(stage->producers, is_fixed)) continue;
    for (const Expr& read : accesses_of(stage->formula)) {
      for (size_t axis = 0; axis < read->args.size(); ++axis) {
        if (as<Variable>(read->args[axis]) != nullptr || is_constant(read->args[axis])) continue;
        const Expr& extent = (*this)[as<Access>(read)->stage].shape[axis];
        for (const Expr& size : is_op(extent, Op::mul) ? std::vector<Expr>{} : sizes_in(extent))
          windowed_sizes_[size] = true;
      }
    }
  }
}

void Graph::drop_unread(int first) {
  for (int id = size() - 1; id >= first; --id) {
    const StageState& stage = (*this)[id];
    if (!stage.is_computed() || stage.is_output || !stage.consumers.empty()) continue;
    edit(id).status = StageState::Status::unused;
    set_producers(id, {});
  }
}

int Graph::find(const Tensor& tensor) const {
  const auto found = ids_.find(tensor.operator->());
  return found == ids_.end() ? -1 : found->second.back();
}

std::vector<int> Graph::order() const {
  std::vector<int> result;
  std::vector<bool> seen(stages_.size());
  std::vector<std::pair<int, size_t>> path;  // a stage, and how many of its producers are done
  for (const Output& output : outputs_) {
    if (!seen[output.stage]) path.emplace_back(output.stage, 0);
    seen[output.stage] = true;
    while (!path.empty()) {
      auto& [id, done] = path.back();
      if (done == (*this)[id].producers.size()) {
        result.push_back(id);
        path.pop_back();
      } else if (const int producer = (*this)[id].producers[done++]; !seen[producer]) {
        seen[producer] = true;
        path.emplace_back(producer, 0);
      }
    }
  }
  return result;
}

StageState& Graph::edit(int id) {
  if (saved_.try_emplace(id, stages_[id]).second) stages_[id] = std::make_shared<StageState>(*stages_[id]);
  return *stages_[id];
}

int Graph::append(StageState state) {
  if (size() >= 4 * limits::stages)
    fail<ScheduleError>("steps have made more stages than the limit of {}", 4 * limits::stages);
  saved_.emplace(size(), nullptr);
  stages_.push_back(std::make_shared<StageState>(std::move(state)));
  return size() - 1;
}

int Graph::add(std::string name, Formula formula) {
  StageState state;
  state.name = std::move(name);
  state.nest = LoopNest(formula);
  const int id = append(std::move(state));
  set_formula(id, std::move(formula));
  place_step(id);
  return id;
}

void Graph::place_step(int id) {
  if (!(*this)[id].is_step()) return;
  const int scan = (*this)[(*this)[id].past].scan;
  if (scan < 0 || !(*this)[scan].formula.scan) return;  // it is still being imported
  const LoopNest& nest = (*this)[scan].nest;
  edit(id).at = Site{scan, nest.loops[nest.last_time()].variable};
}

void Graph::import_stage(const Tensor& tensor) {
  int id = 0;
  if (tensor->kind == Definition::Kind::computed) {
    id = add(tensor.name(), translate(tensor));
  } else {
    StageState state;
    state.name = tensor.name();
    state.kind = tensor->kind;
    state.shape = tensor.shape();
    state.types = tensor->types;
    if (state.kind == Definition::Kind::past) state.past = size();
    id = append(std::move(state));
  }
  edit(id).origin = tensor;
  ids_[tensor.operator->()].push_back(id);
  if (!tensor->formula.scan) return;
  edit(find(tensor->formula.scan->past)).scan = id;
  for (const Tensor& step : steps_of(tensor->formula)) place_step(find(step));
}

Formula Graph::translate(const Tensor& tensor) const {
  Formula formula = tensor->formula;
  formula.rewrite(Rewriter([&](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read == nullptr) return node;
    if (read->tensor->is_positions)
      return read->proved ? node->args[0] : checked_position(node->args[0], tensor, read->tensor.shape()[0]);
    const Expr value = access(find(read->tensor), read->tensor.component(), node->args);
    return read->proved ? value : checked(value, tensor, read->tensor);
  }));
  return formula;
}

Formula Graph::import_formula(const Tensor& tensor) {
  std::vector<std::pair<Tensor, bool>> pending;  // with whether its producers are done
  for (const Tensor& producer : tensor.producers()) pending.emplace_back(producer, false);
  const int first_new = size();
  while (!pending.empty()) {
    const auto [next, ready] = pending.back();
    pending.pop_back();
    const int id = find(next);
    if (id >= 0 && (*this)[id].status != StageState::Status::unused) {
      if ((*this)[id].status == StageState::Status::live && !(*this)[id].is_laid_out) continue;
      fail<ScheduleError>("it reads stage '{}', which has been inlined or laid out anew. Choose alternatives first.",
                          next.name());
    }
    if (id >= first_new) continue;
    if (ready) {
      if (next->kind == Definition::Kind::placeholder || next->kind == Definition::Kind::parameter) {
        fail<ScheduleError>("it reads input '{}', which the definition does not", next.name());
      }
      import_stage(next);
      continue;
    }
    pending.emplace_back(next, true);
    for (const Tensor& producer : next.producers()) pending.emplace_back(producer, false);
  }
  return translate(tensor);
}

void Graph::set_formula(int id, Formula formula) {
  const Facts none;
  formula.rewrite(Simplifier(none));
  StageState& stage = edit(id);
  stage.shape = extents_of(formula.axes);
  stage.types.clear();
  for (const Expr& value : formula.values) stage.types.push_back(value->type);
  stage.formula = std::move(formula);
  set_producers(id, stages_read_by(stage.formula));
}

void Graph::set_producers(int id, std::vector<int> producers) {
  const std::set<int> before((*this)[id].producers.begin(), (*this)[id].producers.end());
  const std::set<int> after(producers.begin(), producers.end());
  std::vector<std::pair<int, int>> dropped;  // consumer and producer
  for (const int producer : (*this)[id].producers) {
    if (!after.contains(producer)) dropped.emplace_back(id, producer);
  }
  for (const int producer : producers) {
    if (!before.contains(producer)) edit(producer).consumers.push_back(id);
  }
  edit(id).past = -1;
  for (const int producer : producers) {
    if ((*this)[producer].past >= 0 && !(*this)[producer].formula.scan) edit(id).past = (*this)[producer].past;
  }
  edit(id).producers = std::move(producers);

  while (!dropped.empty()) {
    const auto [consumer, orphan] = dropped.back();
    dropped.pop_back();
    StageState& stage = edit(orphan);
    std::erase(stage.consumers, consumer);
    if (!stage.consumers.empty() || stage.is_output || !stage.is_computed()) continue;
    stage.status = StageState::Status::unused;
    for (const int producer : std::exchange(stage.producers, {})) dropped.emplace_back(orphan, producer);
  }
}

void Graph::rewrite_reads(int consumer, int producer, const ExprRule& replacement) {
  if ((*this)[consumer].status != StageState::Status::live) return;
  Formula formula = (*this)[consumer].formula;
  formula.rewrite(Resimplifier([&](const Expr& node) {
    const auto* read = as<Access>(node);
    return read != nullptr && read->stage == producer ? replacement(node) : node;
  }));
  for (const Expr& expr : formula.expressions()) {
    int64_t nodes = 0;
    if (expr->tree_size > limits::expression_nodes) visit(expr, [&](const Expr&) { ++nodes; });
    if (expr->depth <= limits::expression_depth + 8 && nodes <= limits::expression_nodes) continue;
    fail<ScheduleError>("the formula of '{}' would pass the limits of {} nested operations and {} in all",
                        (*this)[consumer].name, limits::expression_depth, limits::expression_nodes);
  }
  set_producers(consumer, stages_read_by(edit(consumer).formula = std::move(formula)));
}

Expr Graph::access(int id, int component, std::vector<Expr> indices) const {
  return make_node(Access{id, component}, std::move(indices), (*this)[id].types[component]);
}

void Graph::begin() { saved_bounds_ = bounds_; }

std::vector<int> Graph::edited() const {
  std::vector<int> ids;
  for (const auto& [id, old] : saved_) ids.push_back(id);
  return ids;
}

const Step& Graph::commit(Step step) {
  steps_.push_back(std::move(step));  // first, so that the edits can be rolled back if it throws
  saved_.clear();
  is_for_gpus_ = is_for_gpus_ || steps_.back().primitive == "bind" || steps_.back().primitive == "store_in";
  return steps_.back();
}

void Graph::roll_back() {
  for (auto& [id, old] : saved_) {
    if (const Tensor& origin = stages_[id]->origin; !old && origin.defined()) {
      std::vector<int>& ids = ids_[origin.operator->()];
      ids.pop_back();
      if (ids.empty()) ids_.erase(origin.operator->());
    }
    stages_[id] = std::move(old);
  }
  while (!stages_.back()) stages_.pop_back();
  saved_.clear();
  bounds_ = saved_bounds_;
}

}  // namespace weft
