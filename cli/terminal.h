#pragma once

#include <string>

namespace weft::cli {

/// Whether standard output is a terminal on which a line can be drawn again.
bool is_terminal();

/// Shows `text`, cut to the terminal's width, in place of the last status. Empty text clears the line.
void show_status(const std::string& text);

/// Prints a line of standard output at once.
void print_line(const std::string& text);

void print_warning(const std::string& message);

}  // namespace weft::cli
