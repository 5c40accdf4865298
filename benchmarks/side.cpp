#include "side.h"

#include <weft/runtime/npy.h>
#include <weft/runtime/stopwatch.h>
#include <weft/runtime/threads.h>

#include <iostream>

namespace weft::benchmark {
namespace {

Json answer(const Json& message, const std::function<Prepared(const Request&)>& prepare, Prepared& current) {
  if (message.at("do") == "prepare") {
    current = {};
    set_thread_count(message.at("threads"));
    Request request{.line = message.at("line"), .exact = message.at("exact"), .avx2 = message.at("avx2")};
    for (const Json& path : message.at("inputs")) request.inputs.push_back(read_npy(path.get<std::string>()));
    current = prepare(request);
    std::vector<std::string> names;
    for (const Variant& variant : current.variants) names.push_back(variant.name);
    return {{"variants", names}, {"facts", current.facts}};
  }

  const Variant& variant = current.variants.at(message.at("variant"));
  if (message.at("do") == "time") return {{"seconds", median_seconds(variant.run, message.at("seconds"))}};

  variant.run();
  std::vector<std::string> files;
  for (const Buffer& output : variant.outputs) {
    files.push_back(message.at("prefix").get<std::string>() + std::to_string(files.size()) + ".npy");
    write_npy(files.back(), output);
  }
  return {{"files", files}};
}

}  // namespace

void serve(const std::string& version, const std::function<Prepared(const Request&)>& prepare) {
  std::cout << Json{{"version", version}} << '\n' << std::flush;
  Prepared current;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = answer(Json::parse(line), prepare, current);
    } catch (const std::exception& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}

}  // namespace weft::benchmark
