#include <weft/interop/onnx.h>
#include <weft/ir/definition.h>

#include <algorithm>
#include <set>

namespace weft {
namespace {

struct Owner {
  size_t layer;
  bool is_main;  ///< the tensor is an output of the layer, or one of its reductions
};

/// For the name of each tensor, the first layer that defines it.
std::map<std::string, Owner> owners_of(const std::vector<OnnxLayer>& layers) {
  std::map<std::string, Owner> owners;
  std::set<const Definition*> seen;
  for (size_t i = 0; i < layers.size(); ++i) {
    for (const Tensor& input : layers[i].inputs) seen.insert(input.operator->());
    for (std::vector<Tensor> pending = layers[i].outputs; !pending.empty();) {
      const Tensor tensor = pending.back();
      pending.pop_back();
      if (!seen.insert(tensor.operator->()).second) continue;
      const bool is_main = tensor->formula.combiner != nullptr || std::ranges::count(layers[i].outputs, tensor) > 0;
      owners.emplace(tensor.name(), Owner{i, is_main});
      std::ranges::copy(tensor.producers(), std::back_inserter(pending));
    }
  }
  return owners;
}

}  // namespace

std::vector<LayerTime> times_by_layer(const std::vector<OnnxLayer>& layers,
                                      const std::multimap<std::string, double>& stage_seconds) {
  std::vector<LayerTime> rows;
  for (const OnnxLayer& layer : layers) rows.push_back({layer.name, layer.op, layer.flops});
  std::vector<bool> stands_alone(layers.size(), false);
  const std::map<std::string, Owner> owners = owners_of(layers);
  for (const auto& [stage, seconds] : stage_seconds) {
    // Schedules name the stages that they add by appending to a tensor's name.
    std::string name = stage;
    while (!owners.contains(name) && name.find('.') != std::string::npos) name.erase(name.rfind('.'));
    if (const auto owner = owners.find(name); owner != owners.end()) {
      rows[owner->second.layer].seconds += seconds;
      if (owner->second.is_main && name == stage) stands_alone[owner->second.layer] = true;
    } else {
      rows.push_back({stage, "", 0, seconds});
    }
  }

  std::vector<LayerTime> result;
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto reads_it = [&](const OnnxLayer& later) {
      return std::ranges::find_first_of(later.inputs, layers[i].outputs) != later.inputs.end();
    };
    const auto reader = i >= layers.size() || stands_alone[i] ? layers.end() : std::ranges::find_if(layers, reads_it);
    if (reader == layers.end()) {
      result.push_back(rows[i]);
      continue;
    }
    LayerTime& host = rows[reader - layers.begin()];
    if (rows[i].flops > host.flops) host.name = rows[i].name;
    host.op = rows[i].op + "+" + host.op;
    host.flops += rows[i].flops;
    host.seconds += rows[i].seconds;
  }
  return result;
}

}  // namespace weft
