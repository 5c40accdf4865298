#include <weft/schedules/graph.h>
#include <weft/tuner/layers.h>

namespace weft {

bool is_network(const std::vector<Tensor>& outputs) {
  std::set<std::string> layers;
  for (const Tensor& tensor : definitions_of(outputs)) {
    if (tensor->formula.combiner) layers.insert(layer_of(tensor.name()));
  }
  return layers.size() >= 4;
}

std::map<std::string, std::set<std::string>> layers_by_root(const Schedule& schedule) {
  const Graph& graph = schedule.graph();
  std::map<std::string, std::set<std::string>> layers;
  for (const int id : graph.order()) {
    int root = id;
    while (const auto& site = graph[root].at ? graph[root].at : graph[root].with) root = site->stage;
    layers[graph[root].name].insert(layer_of(graph[id].name));
  }
  return layers;
}

}  // namespace weft
