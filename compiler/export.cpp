#include <weft/compiler/export.h>
#include <weft/compiler/llvm/codegen.h>
#include <weft/compiler/llvm/entry_points.h>
#include <weft/compiler/passes.h>
#include <weft/ir/signature.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/files.h>
#include <weft/runtime/float_mode.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace weft {
namespace {

namespace fs = std::filesystem;

/// Code reaches its constants by 32-bit offsets, and shares that range with the program that links it.
constexpr int64_t most_stored_bytes = int64_t{1} << 30;

std::string reason(int error) { return std::generic_category().message(error); }

CInterface interface_of(const Schedule& schedule, const std::vector<Tensor>& inputs, const std::string& name,
                        const std::vector<Buffer>& values) {
  check_signature(schedule.outputs(), inputs);
  CInterface interface{.name = c_identifier(name), .outputs = schedule.outputs()};
  for (const Tensor& input : inputs) {
    (input->kind == Definition::Kind::parameter ? interface.parameters : interface.inputs).push_back(input);
  }
  if (!values.empty()) Sizes().match(interface.parameters, values, "parameter");
  int64_t bytes = 0;
  for (const Buffer& value : values) {
    bytes += value.bytes();
    if (bytes > most_stored_bytes)
      fail("cannot store the parameters in the code: they pass the limit of {} bytes", most_stored_bytes);
    interface.stored.push_back(value.is_dense() ? value : value.copy());
  }
  return interface;
}

/// A new folder, removed with its contents.
class Workshop {
 public:
  explicit Workshop(const fs::path& parent) : path_(fs::absolute(parent / ".weft-XXXXXX")) {
    if (mkdtemp(path_.data()) == nullptr) fail("cannot write in '{}': {}", parent.string(), reason(errno));
  }
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string file(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

/// The bytes of the shared library that `linker` makes of the object.
std::string link_library(const std::string& object, const std::string& linker, const fs::path& folder) {
  const Workshop workshop(folder);
  const std::string source = workshop.file("kernel.o"), library = workshop.file("kernel.so"),
                    log = workshop.file("log");
  write_file(source, object);
  std::vector<std::string> arguments = {linker, "-shared", "-o", library, source, "-lm"};
  std::vector<char*> words;
  for (std::string& argument : arguments) words.push_back(argument.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) fail("cannot run the linker '{}': {}", linker, reason(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status != 0) fail("the linker '{}' failed. It must be a C compiler for the target.\n{}", linker, read_file(log));
  return read_file(library);
}

}  // namespace

std::vector<fs::path> export_kernel(const Schedule& schedule, const std::vector<Tensor>& inputs, const fs::path& prefix,
                                    const ExportOptions& options) try {
  const StandardFloats floats;
  if (options.target.is_gpu())
    fail("kernels for a GPU cannot be exported. `weft show --stage asm` and `lower` give their PTX.");
  const std::string stem = prefix.filename();
  if (stem.empty() || stem == "." || stem == "..")
    fail("the prefix '{}' must end in a name for the files, as 'out/conv' does", prefix.string());
  const CInterface interface =
      interface_of(schedule, inputs, options.name.empty() ? stem : options.name, options.parameters);
  std::vector<Timing> timings;
  Program program = lower_program(schedule, options.target, timings);
  // A host's pool gets every parallel loop, however small, and decides for itself.
  for (Function& function : program.functions) function.operations = {};
  const std::string object = generate_exported_object(schedule.graph(), program, interface, options.target);

  const fs::path folder = prefix.has_parent_path() ? prefix.parent_path() : ".";
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot create the folder '{}': {}", folder.string(), error.message());
  const std::string library = options.shared ? link_library(object, options.linker, folder) : "";

  std::vector<fs::path> files;
  const auto save = [&](const char* suffix, const std::string& contents) {
    write_file(files.emplace_back(prefix.string() + suffix), contents);
  };
  save(".o", object);
  if (options.shared) save(".so", library);
  save(".h", c_header(interface, cpu_name(options.target)));
  return files;
} catch (const std::bad_alloc&) {
  fail_out_of_memory();
}

}  // namespace weft
