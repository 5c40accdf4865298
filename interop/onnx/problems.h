#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace weft::importer {

struct Place {
  std::string name;     ///< "node 3", "input 'x'"
  std::string op = {};  ///< of a node
};

/// All that stands in the way of an import. Nodes of one operator share the line of a cause that they have in common.
class Problems {
 public:
  void add(const Place& place, const std::string& cause);

  /// Notes an error of `action`, and goes on. `advice` is asked for what to add to the error.
  void attempt(const Place& place, const std::function<void()>& action,
               const std::function<std::string()>& advice = {});

  bool empty() const { return problems_.empty(); }

  /// Each begins with a line break.
  std::string lines() const;

 private:
  struct Problem {
    Place first;
    std::string cause;
    int count = 1;
  };

  std::vector<Problem> problems_;
  std::map<std::pair<std::string, std::string>, size_t> positions_;  ///< by operator and cause
};

}  // namespace weft::importer
