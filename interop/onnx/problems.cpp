#include <weft/interop/onnx/problems.h>
#include <weft/runtime/error.h>

#include <fmt/format.h>

namespace weft::importer {

void Problems::add(const Place& place, const std::string& cause) {
  const auto [known, is_new] = positions_.try_emplace({place.op, cause}, problems_.size());
  if (is_new || place.op.empty()) {
    problems_.push_back({place, cause});
  } else {
    ++problems_[known->second].count;
  }
}

void Problems::attempt(const Place& place, const std::function<void()>& action,
                       const std::function<std::string()>& advice) {
  try {
    action();
  } catch (const InternalError&) {
    throw;
  } catch (const Error& error) {
    // The operator library begins its errors with the operator's name, which the line already has.
    const std::string cause = error.what() + (advice ? advice() : "");
    add(place, cause.starts_with(place.op + ": ") ? cause.substr(place.op.size() + 2) : cause);
  }
}

std::string Problems::lines() const {
  std::string text;
  for (const auto& [first, cause, count] : problems_) {
    const std::string op = first.op.empty() ? "" : fmt::format(" ({})", first.op);
    text += count == 1 ? fmt::format("\n  {}{}: {}", first.name, op, cause)
                       : fmt::format("\n  {} nodes, from {}{}: {}", count, first.name, op, cause);
  }
  return text;
}

}  // namespace weft::importer
