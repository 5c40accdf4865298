// The same definition through the Halide bridge, with a variant for each of Halide's CPU autoschedulers. They take
// seconds to minutes, so compiled pipelines are kept in the folder that the first argument names. The second is
// the width of Adams2019's search.

#include <weft/interop/halide.h>
#include <weft/runtime/fail.h>
#include <weft/runtime/threads.h>

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <iostream>

#include "formulas.h"

namespace weft::benchmark {
namespace {

namespace fs = std::filesystem;

const std::string version = fmt::format("{}.{}.{}", HALIDE_VERSION_MAJOR, HALIDE_VERSION_MINOR, HALIDE_VERSION_PATCH);

Halide::Target target_for(const Request& request) {
  const Halide::Target target =
      request.avx2 ? Halide::Target("x86-64-linux-sse41-avx-avx2-fma-f16c") : Halide::get_host_target();
  return target.with_feature(Halide::Target::NoAsserts).with_feature(Halide::Target::NoBoundsQuery);
}

/// Tells Halide all that weft knows about a buffer, and more: that it is aligned.
void fix_layout(Halide::OutputImageParam image, const Tensor& tensor) {
  image.set_host_alignment(64);
  int stride = 1;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const auto extent = static_cast<int>(tensor.extents()[tensor.rank() - 1 - axis]);
    image.dim(axis).set_bounds(0, extent).set_stride(stride);
    stride *= extent;
  }
}

void link(const std::string& object, const std::string& library) {
  const std::array<const char*, 7> words = {"cc", "-shared",       "-pthread", object.c_str(),
                                            "-o", library.c_str(), nullptr};
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, "cc", nullptr, nullptr, const_cast<char**>(words.data()), environ) == 0) {
    waitpid(child, &status, 0);
  }
  if (status != 0) fail("cc cannot link '{}'", object);
}

void compile(const Workload& workload, const Halide::Target& target, const Halide::AutoschedulerParams& scheduler,
             const fs::path& library) {
  const HalidePipeline translated = to_halide(workload.outputs, workload.inputs, {.strict_floats = false});
  for (size_t i = 0; i < workload.inputs.size(); ++i) fix_layout(translated.inputs[i], workload.inputs[i]);
  for (size_t i = 0; i < workload.outputs.size(); ++i)
    fix_layout(translated.outputs[i].output_buffer(), workload.outputs[i]);
  Halide::Pipeline pipeline(translated.outputs);
  pipeline.apply_autoscheduler(target, scheduler);

  const std::string draft = fmt::format("{}.{}", library.string(), getpid());
  pipeline.compile_to_object(draft + ".o", {translated.inputs.begin(), translated.inputs.end()}, "pipeline", target);
  link(draft + ".o", draft);
  fs::remove(draft + ".o");
  fs::rename(draft, library);
}

Variant load(const std::string& scheduler, const fs::path& library, const Workload& workload, const Request& request) {
  // Never closed: each pipeline has threads of its own.
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("{}", dlerror());
  const auto entry = reinterpret_cast<int (*)(void**)>(dlsym(handle, "pipeline_argv"));

  std::vector<Buffer> outputs;
  for (const Tensor& output : workload.outputs) outputs.emplace_back(output.type(), output.extents());
  std::vector<Halide::Buffer<>> views;
  std::vector<void*> arguments;
  for (const std::vector<Buffer>& buffers : {request.inputs, outputs}) {
    for (const Buffer& buffer : buffers) arguments.push_back(views.emplace_back(to_halide(buffer)).raw_buffer());
  }
  const auto run = [entry, arguments, views, inputs = request.inputs]() mutable {
    if (const int status = entry(arguments.data()); status != 0) fail("the pipeline failed with status {}", status);
  };
  return {scheduler, run, outputs};
}

Prepared prepare(const Request& request, const fs::path& cache, const std::string& beam) {
  const Workload workload = build_case(request.line);
  const Halide::Target target = target_for(request);
  const std::string key =
      fmt::format("{} {} {} {}", version, target.to_string(), thread_count(), to_string(workload.outputs));
  Prepared prepared;
  for (const std::string name : {"Adams2019", "Mullapudi2016", "Li2018"}) {
    Halide::AutoschedulerParams parameters(name, {{"parallelism", std::to_string(thread_count())}});
    if (name == "Adams2019") parameters.extra["beam_size"] = beam;
    const std::string scheduler = name == "Adams2019" ? name + "-beam" + beam : name;
    const fs::path library = cache / fmt::format("{:016x}.{}.so", std::hash<std::string>()(key), scheduler);
    try {
      if (!fs::exists(library)) compile(workload, target, parameters, library);
      prepared.variants.push_back(load(scheduler, library, workload, request));
    } catch (const Halide::Error& error) {
      std::cerr << scheduler << " gives up on " << request.line.at("name") << ": " << error.what() << '\n';
    }
  }
  return prepared;
}

}  // namespace
}  // namespace weft::benchmark

int main(int count, char** words) {
  using namespace weft::benchmark;
  if (count != 3) return 2;
  for (const char* plugin : {"adams2019", "mullapudi2016", "li2018"}) {
    Halide::load_plugin(fmt::format("{}/libautoschedule_{}.so", WEFT_HALIDE_PLUGINS, plugin));
  }
  std::filesystem::create_directories(words[1]);
  serve(version, [&](const Request& request) { return prepare(request, words[1], words[2]); });
}
