#pragma once

#include <weft/runtime/error.h>

#include <fmt/core.h>

#include <utility>

namespace weft {

/// Throws `E` with a formatted message.
template <class E = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace weft
