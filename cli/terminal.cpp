#include <weft/cli/terminal.h>

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

namespace weft::cli {
namespace {

/// A name from a user's file must not move the cursor.
std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  return text;
}

}  // namespace

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string(kind) != "dumb");
}

void show_status(const std::string& text) {
  if (!is_terminal()) return;
  winsize size{};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  std::cout << "\r\x1b[K" << printable(text).substr(0, size.ws_col > 1 ? size.ws_col - 1 : 79) << std::flush;
}

void print_line(const std::string& text) {
  show_status("");
  std::cout << printable(text) << '\n' << std::flush;
}

void print_warning(const std::string& message) {
  show_status("");
  std::cerr << "weft: warning: " + printable(message) + "\n";
}

}  // namespace weft::cli
