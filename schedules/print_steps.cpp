#include <weft/schedules/graph.h>
#include <weft/schedules/layout.h>
#include <weft/schedules/schedule.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace weft {
namespace {

std::string string_literal(const std::string& text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + "\"";
}

std::string layout_arguments(const Step& step) {
  const IndexMap layout = decode_layout(step.numbers);
  std::vector<Expr> indices;
  for (const auto& digits : layout) {
    for (const Digit& digit : digits) {
      while (std::ssize(indices) <= digit.axis) indices.push_back(size_var(fmt::format("i[{}]", indices.size())));
    }
  }
  std::vector<std::string> mapped;
  for (const Expr& index : map_indices(layout, indices)) mapped.push_back(to_string(index));
  std::string text = fmt::format("[](const std::vector<Expr>&{}) {{ return std::vector<Expr>{{{}}}; }}",
                                 indices.empty() ? "" : " i", fmt::join(mapped, ", "));
  if (step.fill == 0) return text;
  return text + ", " +
         (std::isnan(step.fill)    ? "NAN"
          : !std::isinf(step.fill) ? fmt::format("{}", step.fill)
          : step.fill < 0          ? "-INFINITY"
                                   : "INFINITY");
}

/// Writes steps as statements, declaring each stage and loop where it is first needed.
class StepWriter {
 public:
  explicit StepWriter(const Graph& graph) : graph_(&graph) {
    for (const Step& step : graph.steps()) {
      used_stages_.insert(step.stage);
      used_stages_.insert(step.stages.begin(), step.stages.end());
      for (const Axis& loop : step.used_loops) used_loops_.insert(loop.operator->());
    }
  }

  std::string write() {
    for (const Step& step : graph_->steps()) write(step);
    return text_;
  }

 private:
  void write(const Step& step) {
    const Primitive& primitive = primitive_named(step.primitive);
    const std::string receiver = stage(step.stage);
    std::vector<std::string> stages, loops, args;
    for (const int id : step.stages) stages.push_back(stage(id));
    for (size_t i = 0; i < step.loops.size(); ++i) {
      loops.push_back(loop(step.used_loops[i], primitive.loops_of_other ? stages[0] : receiver, step.loops[i]));
    }
    for (const auto& [count, names] : {std::pair(primitive.stages, stages), std::pair(primitive.loops, loops)}) {
      if (count == Primitive::list) args.push_back(fmt::format("{{{}}}", fmt::join(names, ", ")));
      if (count > 0) args.insert(args.end(), names.begin(), names.end());
    }
    const bool is_layout = primitive.numbers == Primitive::list;
    if (is_layout) args.push_back(layout_arguments(step));
    for (size_t i = 0; !is_layout && i < step.numbers.size(); ++i) args.push_back(std::to_string(step.numbers[i]));
    if (step.primitive == "use_alternative" || step.primitive == "rewrite") args.push_back(string_literal(step.text));
    if (step.primitive == "bind") args.push_back("GpuUnit::" + step.text);
    if (step.primitive == "store_in") args.push_back("GpuMemory::" + step.text);
    text_ += fmt::format("{}{}.{}({});\n", is_layout ? "" : declare_results(step), receiver, step.primitive,
                         fmt::join(args, ", "));
  }

  std::string declare_results(const Step& step) {
    if (used_stages_.contains(step.new_stage)) {
      return fmt::format("Stage {} = ",
                         stages_[step.new_stage] = identifier((*graph_)[step.new_stage].name + "_stage"));
    }
    if (std::ranges::none_of(step.new_loops, [&](const Axis& made) { return used_loops_.contains(made.operator->()); }))
      return "";
    std::vector<std::string> names;
    for (const Axis& made : step.new_loops)
      names.push_back(loops_[made.operator->()] = identifier(made.name() + "_loop"));
    return names.size() == 1 ? fmt::format("Axis {} = ", names[0])
                             : fmt::format("auto [{}] = ", fmt::join(names, ", "));
  }

  std::string stage(int id) {
    const auto [entry, added] = stages_.try_emplace(id);
    if (added) {
      entry->second = identifier((*graph_)[id].name + "_stage");
      text_ += fmt::format("Stage {} = schedule.stage({});\n", entry->second, id);
    }
    return entry->second;
  }

  std::string loop(const Axis& variable, const std::string& owner, int position) {
    const auto [entry, added] = loops_.try_emplace(variable.operator->());
    if (added) {
      entry->second = identifier(variable.name() + "_loop");
      text_ += fmt::format("Axis {} = {}.loops()[{}];\n", entry->second, owner, position);
    }
    return entry->second;
  }

  /// The suffixes that callers add keep it clear of keywords and of the user's own variables.
  std::string identifier(const std::string& name) {
    std::string word;
    for (const char c : name) {
      const bool letter = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'), digit = c >= '0' && c <= '9';
      if (letter || (digit && !word.empty())) word += c;
      if (!letter && !digit && !word.empty() && word.back() != '_') word += '_';
    }
    return ++uses_[word] == 1 ? word : word + std::to_string(uses_[word]);
  }

  const Graph* graph_;
  std::set<int> used_stages_;
  std::set<const Node*> used_loops_;
  std::map<int, std::string> stages_;
  std::map<const Node*, std::string> loops_;
  std::map<std::string, int> uses_;
  std::string text_;
};

}  // namespace

std::string Schedule::to_cpp() const { return StepWriter(graph()).write(); }

}  // namespace weft
