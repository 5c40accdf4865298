#include <weft/runtime/fail.h>
#include <weft/runtime/gpu/device.h>
#include <weft/runtime/gpu/driver.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

namespace weft::gpu {
namespace {

using cuda::Address;
using cuda::Driver;
using cuda::Handle;

template <class Function, class... Args>
void call(const Function& function, Args... args) {
  cuda::check(function.call(args...), function.symbol);
}

void* pointer_of(Handle handle) { return handle; }
void* pointer_of(Address address) { return std::bit_cast<void*>(address); }

int device_numbered(int number) {
  const Driver& driver = cuda::driver();
  int device = 0;
  try {
    call(driver.get_device, &device, number);
  } catch (const Error& error) {
    fail("cannot use GPU {}: {}", number, error.what());
  }
  return device;
}

/// A device's primary context. It is current only during a call, so the caller's own stays as it was. Like CUDA's
/// runtime, weft never releases it: the last release destroys it, and making it again is slow.
class Context {
 public:
  explicit Context(int number) : driver_(&cuda::driver()) {
    call(driver_->retain_context, &context_, device_numbered(number));
  }

  template <class Function, class... Args>
  void run(Function Driver::* function, Args... args) const {
    call(driver_->push_context, context_);
    const cuda::Result result = (driver_->*function).call(args...);
    Handle popped = nullptr;
    const cuda::Result popping = driver_->pop_context.call(&popped);
    cuda::check(result, (driver_->*function).symbol);
    cuda::check(popping, driver_->pop_context.symbol);
  }

  /// For a function that makes a thing through its first argument. That may exist even though `run` fails.
  template <class Made, class Destroy, class Function, class... Args>
  std::shared_ptr<void> make(const Destroy& destroy, Function Driver::* function, Args... args) const {
    Made made{};
    try {
      run(function, &made, args...);
    } catch (const Error&) {
      if (made != Made{}) destroy(pointer_of(made));
      throw;
    }
    return {pointer_of(made), destroy};
  }

  /// For destructors. After a failed kernel, or once the process has begun to exit, every call fails.
  template <class Function, class... Args>
  void try_to(Function Driver::* function, Args... args) const noexcept {
    if (driver_->push_context.call(context_) != 0) return;
    (driver_->*function).call(args...);
    Handle popped = nullptr;
    driver_->pop_context.call(&popped);
  }

 private:
  const Driver* driver_;
  Handle context_ = nullptr;
};

std::shared_ptr<void> load_ptx(const Context& context, const std::string& ptx) {
  std::array<char, 4096> log{};
  std::array options = {cuda::error_log, cuda::error_log_bytes};
  std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(log.size() - 1)};
  const auto unload = [context](Handle loaded) {
    context.try_to(&Driver::synchronize_context);
    context.try_to(&Driver::unload_module, loaded);
  };
  try {
    return context.make<Handle>(unload, &Driver::load_module, ptx.c_str(), unsigned{options.size()}, options.data(),
                                values.data());
  } catch (const Error& error) {
    fail("{}{}{}", error.what(), log[0] != 0 ? "\n" : "", log.data());
  }
}

class CudaModule : public LoadedModule {
 public:
  CudaModule(const Context& context, const std::string& ptx, std::span<const std::string> symbols)
      : context_(context), module_(load_ptx(context_, ptx)) {
    for (const std::string& symbol : symbols)
      context_.run(&Driver::get_function, &functions_.emplace_back(), module_.get(), symbol.c_str());
  }

  void launch(const Launch& launch, GpuStream stream) const override {
    std::vector<void*> parameters;
    for (const Argument& argument : launch.arguments) parameters.push_back(const_cast<void**>(&argument.address));
    for (const int64_t& size : launch.sizes) parameters.push_back(const_cast<int64_t*>(&size));
    context_.run(&Driver::launch, functions_[launch.function], static_cast<unsigned>(launch.blocks), 1U, 1U,
                 static_cast<unsigned>(launch.threads), 1U, 1U, 0U, stream.handle, parameters.data(), nullptr);
  }

 private:
  Context context_;
  std::shared_ptr<void> module_;
  std::vector<Handle> functions_;
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int number) : number_(number), context_(number) {}

  int number() const override { return number_; }

  std::shared_ptr<void> allocate(int64_t bytes) const override {
    const auto free = [context = context_](void* memory) {
      context.try_to(&Driver::synchronize_context);
      context.try_to(&Driver::free, std::bit_cast<Address>(memory));
    };
    return context_.make<Address>(free, &Driver::allocate, static_cast<size_t>(std::max<int64_t>(bytes, 1)));
  }

  void upload(void* to, const void* from, int64_t bytes, GpuStream stream) const override {
    if (bytes > 0) context_.run(&Driver::upload, std::bit_cast<Address>(to), from, size_t(bytes), stream.handle);
  }

  void download(void* to, const void* from, int64_t bytes, GpuStream stream) const override {
    if (bytes > 0) context_.run(&Driver::download, to, std::bit_cast<Address>(from), size_t(bytes), stream.handle);
  }

  void fill(void* to, uint8_t byte, int64_t bytes, GpuStream stream) const override {
    if (bytes > 0) context_.run(&Driver::fill, std::bit_cast<Address>(to), byte, size_t(bytes), stream.handle);
  }

  void synchronize(GpuStream stream) const override { context_.run(&Driver::synchronize_stream, stream.handle); }

  std::shared_ptr<void> record(GpuStream stream) const override {
    const auto destroy = [context = context_](Handle made) { context.try_to(&Driver::destroy_event, made); };
    std::shared_ptr<void> event = context_.make<Handle>(destroy, &Driver::create_event, cuda::event_without_timing);
    context_.run(&Driver::record_event, event.get(), stream.handle);
    return event;
  }

  void wait_for(void* event, GpuStream stream) const override {
    context_.run(&Driver::wait_for_event, stream.handle, event, 0U);
  }

  std::unique_ptr<LoadedModule> load(const std::string& code, std::span<const std::string> symbols) const override {
    return std::make_unique<CudaModule>(context_, code, symbols);
  }

 private:
  int number_;
  Context context_;
};

}  // namespace

std::shared_ptr<const Device> cuda_device(int number) { return std::make_shared<CudaDevice>(number); }

void require_cuda_device(int number, int capability) {
  const int device = device_numbered(number);
  int major = 0, minor = 0;
  call(cuda::driver().get_attribute, &major, cuda::capability_major, device);
  call(cuda::driver().get_attribute, &minor, cuda::capability_minor, device);
  if (10 * major + minor < capability)
    fail("GPU {} has compute capability {}.{}, and cannot run code for sm_{}", number, major, minor, capability);
}

}  // namespace weft::gpu
