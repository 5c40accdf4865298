#pragma once

#include <weft/runtime/buffer.h>

#include <nlohmann/json.hpp>

#include <functional>
#include <string>
#include <vector>

/// A side of the comparison is a process that answers compare.py, one JSON object a line. See sides.py.
namespace weft::benchmark {

using Json = nlohmann::json;

/// One way in which a side can compute a case. `run` fills `outputs`, and is what gets timed.
struct Variant {
  std::string name;
  std::function<void()> run;
  std::vector<Buffer> outputs;
};

struct Prepared {
  std::vector<Variant> variants;  ///< none if the side lacks the operator
  Json facts = Json::object();
};

struct Request {
  Json line;
  std::vector<Buffer> inputs;
  bool exact;
  bool avx2;
};

/// Answers requests until standard input ends.
void serve(const std::string& version, const std::function<Prepared(const Request&)>& prepare);

}  // namespace weft::benchmark
