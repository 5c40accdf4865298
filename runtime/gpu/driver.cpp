#include <weft/runtime/fail.h>
#include <weft/runtime/gpu/driver.h>

#include <dlfcn.h>

namespace weft::gpu::cuda {
namespace {

constexpr const char* library_name = "libcuda.so.1";

Driver load_driver() {
  void* library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(
        "there is no NVIDIA driver on this machine ({}). Without a GPU, the emulator runs the same code: use "
        "`--engine emulator` or Target::emulated.",
        dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps the message for each thread
  }
  const auto find = [&](auto& function) {
    function.call = reinterpret_cast<decltype(function.call)>(dlsym(library, function.symbol));
    if (function.call == nullptr) fail("the NVIDIA driver is too old: {} has no {}", library_name, function.symbol);
  };
  const auto find_all = [&](auto&... functions) { (find(functions), ...); };
  Driver d;
  find_all(d.init, d.error_name, d.error_text, d.get_device, d.get_attribute, d.retain_context, d.push_context,
           d.pop_context, d.synchronize_context, d.load_module, d.unload_module, d.get_function, d.launch, d.allocate,
           d.free, d.upload, d.download, d.fill, d.synchronize_stream, d.create_event, d.record_event, d.wait_for_event,
           d.destroy_event);
  return d;
}

const Driver& loaded_driver() {
  static const Driver loaded = load_driver();
  return loaded;
}

}  // namespace

const Driver& driver() {
  const Driver& loaded = loaded_driver();
  check(loaded.init.call(0), loaded.init.symbol);  // it does nothing after the first time
  return loaded;
}

void check(Result result, const char* symbol) {
  if (result == 0) return;
  const char *name = nullptr, *text = nullptr;
  if (loaded_driver().error_name.call(result, &name) != 0 || loaded_driver().error_text.call(result, &text) != 0)
    fail("CUDA's {} failed with error {}", symbol, result);
  fail("CUDA's {} failed: {} ({})", symbol, text, name);
}

}  // namespace weft::gpu::cuda
