#include <weft/cli/commands.h>
#include <weft/cli/terminal.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>
#include <weft/tuner/tune.h>

namespace weft::cli {

void report(const Arguments& arguments) {
  for (const std::string& log : arguments.logs) {
    std::error_code ignored;
    if (std::filesystem::equivalent(log, arguments.output, ignored)) fail("the page would overwrite the log '{}'", log);
  }
  write_file(arguments.output, tuning_report({arguments.logs.begin(), arguments.logs.end()}, print_warning));
  print_line(arguments.output);
}

}  // namespace weft::cli
