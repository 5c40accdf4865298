#pragma once

#include <weft/schedules/schedule.h>

#include <map>
#include <set>
#include <string>

namespace weft {

inline std::string layer_of(const std::string& stage) { return stage.substr(0, stage.find('.')); }

/// The automatic rules name their decisions "... of STAGE". Any other name gives "".
inline std::string layer_of_decision(const std::string& decision) {
  constexpr std::string_view joint = " of ";
  const size_t at = decision.find(joint);
  return at == std::string::npos ? "" : layer_of(decision.substr(at + joint.size()));
}

/// Whether the definition has so many reductions that its layers are better timed and searched one by one.
bool is_network(const std::vector<Tensor>& outputs);

/// For each root stage, the layers whose stages are computed in it.
std::map<std::string, std::set<std::string>> layers_by_root(const Schedule& schedule);

}  // namespace weft
