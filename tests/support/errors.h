#pragma once

#include <weft/runtime/error.h>

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>

namespace weft::testing {

/// Whether `text` has every one of `parts`.
inline ::testing::AssertionResult contains(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string_view::npos) {
      return ::testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
    }
  }
  return ::testing::AssertionSuccess();
}

/// Whether `action` throws an `E` whose message has every one of `parts`.
template <class E = Error, class F>
::testing::AssertionResult fails_with(const F& action, std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const E& error) {
    return contains(error.what(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace weft::testing
