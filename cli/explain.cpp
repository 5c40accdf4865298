#include <weft/cli/commands.h>
#include <weft/cli/compilation.h>
#include <weft/cli/source.h>
#include <weft/cli/terminal.h>
#include <weft/compiler/explain/explain.h>

#include <nlohmann/json.hpp>

#include <iostream>

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

Json to_json(const Explanation::Stage& stage) {
  return {{"name", stage.name},
          {"root", stage.root},
          {"is_root", stage.is_root},
          {"at_bind", stage.at_bind},
          {"elements", stage.elements},
          {"needed", stage.needed},
          {"computed", stage.computed},
          {"work", stage.work},
          {"in_vectors", stage.in_vectors},
          {"in_full_vectors", stage.in_full_vectors},
          {"instructions", stage.instructions},
          {"gathered", stage.gathered},
          {"scalarized", stage.scalarized},
          {"tasks", stage.tasks},
          {"busy", stage.busy},
          {"scratch_bytes", stage.scratch_bytes},
          {"code_size", stage.code_size},
          {"seconds", stage.seconds},
          {"limit", stage.limit}};
}

Json to_json(const Explanation::Launch& launch) {
  return {{"name", launch.name},
          {"at_bind", launch.at_bind},
          {"blocks", launch.blocks},
          {"threads", launch.threads},
          {"shared_bytes", launch.shared_bytes},
          {"sectors", launch.sectors},
          {"sector_use", launch.sector_use},
          {"shared_accesses", launch.shared_accesses},
          {"read_conflicts", launch.read_conflicts},
          {"write_conflicts", launch.write_conflicts}};
}

Json to_json(const std::string& name, const Explanation& whole, const Arguments& arguments) {
  Json stages = Json::array();
  for (const Explanation::Stage& stage : whole.stages) stages.push_back(to_json(stage));
  Json object = {{"name", name},
                 {"target", arguments.target},
                 {"threads", whole.threads},
                 {"sampled", whole.sampled},
                 {"instructions", whole.instructions},
                 {"busy", whole.busy},
                 {"scratch_bytes", whole.scratch_bytes},
                 {"packed_bytes", whole.packed_bytes},
                 {"code_size", whole.code_size},
                 {"seconds", whole.seconds},
                 {"findings", whole.findings},
                 {"stages", stages}};
  for (const Explanation::Launch& launch : whole.launches) object["launches"].push_back(to_json(launch));
  if (!whole.sizes.empty()) object["sizes"] = whole.sizes;
  return object;
}

}  // namespace

void explain(const Arguments& arguments) {
  const std::vector<Entry> entries = open_source(arguments);
  for (const Entry& entry : entries) {
    const Case chosen = entry.build();
    const Explanation whole = weft::explain(choose_schedule(chosen, arguments), {.sizes = chosen.sizes});
    if (arguments.json) {
      print_line(to_json(entry.name, whole, arguments).dump(-1, ' ', false, Json::error_handler_t::replace));
      continue;
    }
    if (entries.size() > 1) std::cout << (&entry == entries.data() ? "" : "\n") << "==> " << entry.name << " <==\n";
    std::cout << whole;
  }
}

}  // namespace weft::cli
