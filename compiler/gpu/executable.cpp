#include <weft/compiler/gpu/emulator.h>
#include <weft/compiler/gpu/executable.h>
#include <weft/compiler/gpu/strided_copies.h>
#include <weft/compiler/llvm/gpu_kernels.h>
#include <weft/runtime/copy_elements.h>
#include <weft/runtime/fail.h>

#include <algorithm>
#include <bit>

namespace weft::gpu {
namespace {

constexpr uint8_t poison_byte = 0xff;

/// Memory on the device that grows as needed.
struct DeviceMemory {
  std::shared_ptr<void> memory;
  int64_t bytes = -1;

  void* reserve(const Device& device, int64_t wanted) {
    if (wanted <= bytes) return memory.get();
    *this = {};
    *this = {device.allocate(wanted), wanted};
    return memory.get();
  }
};

/// What a workspace keeps on the device.
struct Room {
  DeviceMemory scratch, status;
  std::map<int, DeviceMemory> copies;  ///< by slot
  std::shared_ptr<void> last_use;      ///< an event, if a call that used this memory may still be running
};

bool is_aligned(const Buffer& buffer) { return std::bit_cast<uintptr_t>(buffer.address()) % widest_access == 0; }

/// The copies of one call's buffers.
class Transfers {
 public:
  Transfers(const Device& device, const StridedCopies& copies, GpuStream stream)
      : device_(&device), copies_(&copies), stream_(stream) {}

  void stage(const Passed& passed, void* dense) {
    const Buffer& buffer = *passed.buffer;
    const bool is_on_device = buffer.device() == device_->number();
    if (!is_on_device) on_host_.push_back(buffer.is_dense() ? buffer : buffer.copy());
    if (passed.is_output) {
      // Or an element that the kernel skipped would keep the value of the last call.
      device_->fill(dense, poison_byte, buffer.bytes(), stream_);
      outputs_.push_back({&buffer, dense, is_on_device ? nullptr : on_host_.back().data()});
    } else if (is_on_device) {
      copies_->copy(buffer, dense, true, stream_);
    } else {
      device_->upload(dense, on_host_.back().data(), buffer.bytes(), stream_);
    }
  }

  bool uses_host() const { return !on_host_.empty(); }

  void queue_outputs() const {
    for (const auto& [buffer, dense, on_host] : outputs_) {
      if (buffer->device() == device_->number()) copies_->copy(*buffer, dense, false, stream_);
      if (buffer->device() != device_->number()) device_->download(on_host, dense, buffer->bytes(), stream_);
    }
  }

  /// Once the stream has been synchronized.
  void scatter_outputs() const {
    for (const auto& [buffer, dense, on_host] : outputs_) {
      if (on_host != nullptr && !buffer->is_dense()) copy_from_dense(*buffer, on_host);
    }
  }

 private:
  struct Output {
    const Buffer* buffer;
    void* dense;
    void* on_host;
  };

  const Device* device_;
  const StridedCopies* copies_;
  GpuStream stream_;
  std::vector<Buffer> on_host_;
  std::vector<Output> outputs_;
};

class GpuExecutable : public Executable {
 public:
  GpuExecutable(Image image, const MachineCode& code, const Target& target)
      : Executable(std::move(image)), device_(device_for(target)), copies_(*device_, target) {
    std::vector<std::string> symbols;
    for (const MachineCode::Function& function : code.functions) symbols.push_back(function.symbol);
    if (!symbols.empty()) module_ = device_->load(code.objects.at(0), symbols);
    for (const Image::Slot& slot : this->image().slots)
      tables_.push_back(slot.table ? std::optional(GpuExecutable::resident(*slot.table)) : std::nullopt);
  }

  int device() const override { return device_->number(); }
  std::shared_ptr<void> allocate(int64_t bytes) const override { return device_->allocate(bytes); }

  Buffer resident(const Buffer& buffer) const override {
    if (buffer.device() == device() && buffer.is_dense() && is_aligned(buffer)) return buffer;
    return device() < 0 ? buffer.copy() : buffer.to_host().to_device(device());
  }

  void poison(Workspace& workspace) const override {
    const int64_t bytes = scratch_bytes(workspace.sizes, false, 1);
    device_->fill(room_of(workspace, {}).scratch.reserve(*device_, bytes), poison_byte, bytes, {});
    device_->synchronize({});
  }

  void execute(bool at_bind, Workspace& workspace, void* packed, const ThreadPool& /*pool*/,
               const Progress& progress) const override {
    const MemoryLayout& layout = layout_for(workspace, at_bind);
    const Image::Phase& phase = at_bind ? image().bind : image().run;
    for (const Image::Call& call : phase.calls) check_grid(call, workspace.sizes);
    const GpuStream stream = workspace.stream.value_or(GpuStream{});
    Room& room = room_of(workspace, stream);
    Transfers transfers(*device_, copies_, stream);
    std::vector<void*> addresses = stage_buffers(phase, workspace, room, transfers);
    char* scratch = static_cast<char*>(room.scratch.reserve(*device_, layout.shared_bytes));
    for (size_t i = 0; i < addresses.size(); ++i) {
      const Storage::Scope scope = image().slots[i].scope;
      if (scope == Storage::Scope::table) addresses[i] = tables_[i]->address();
      if (scope == Storage::Scope::packed) addresses[i] = static_cast<char*>(packed) + layout.offsets[i];
      if (scope == Storage::Scope::scratch) addresses[i] = scratch + layout.offsets[i];
    }
    const bool may_fail = std::ranges::any_of(phase.calls, &Image::Call::may_fail);
    const Argument status{room.status.reserve(*device_, sizeof(Status)), sizeof(Status), sizeof(int64_t), "status"};
    if (may_fail) device_->fill(status.address, 0, status.bytes, stream);

    for (size_t i = 0; i < phase.calls.size(); ++i) {
      launch(phase.calls[i], addresses, status, layout, workspace.sizes, stream);
      if (!progress) continue;
      device_->synchronize(stream);
      progress(i);
    }
    transfers.queue_outputs();
    if (workspace.stream && !may_fail && !transfers.uses_host()) {
      room.last_use = device_->record(stream);
      return;
    }
    Status reported{};
    if (may_fail) device_->download(&reported, status.address, status.bytes, stream);
    device_->synchronize(stream);
    room.last_use.reset();
    transfers.scatter_outputs();
    if (reported.failure != 0) fail<CallError>("{} {}", image().failures.at(reported.failure - 1), reported.index);
  }

 private:
  /// An earlier call may have left work on another stream.
  Room& room_of(Workspace& workspace, GpuStream stream) const {
    if (!workspace.on_device) workspace.on_device = std::make_shared<Room>();
    Room& room = *static_cast<Room*>(workspace.on_device.get());
    if (room.last_use) device_->wait_for(room.last_use.get(), stream);
    return room;
  }

  static void check_grid(const Image::Call& call, const Sizes& sizes) {
    if (sizes.evaluate(call.blocks) <= most_blocks) return;
    fail<CallError>("these buffers give '{}' {} blocks, but a GPU takes at most {}", call.name,
                    sizes.evaluate(call.blocks), most_blocks);
  }

  /// Returns the address of each argument's slot.
  std::vector<void*> stage_buffers(const Image::Phase& phase, const Workspace& workspace, Room& room,
                                   Transfers& transfers) const {
    std::vector<void*> addresses = workspace.slots;
    const std::vector<int> last_uses = image().last_uses(phase);
    for (const Passed& passed : workspace.passed) {
      if (passed.slot < 0 || last_uses[passed.slot] < 0) continue;
      const Buffer& buffer = *passed.buffer;
      const auto overwrites = [&](const Passed& other) {
        return !passed.is_output && other.is_output && other.range.meets(passed.range);
      };
      if (buffer.device() == device() && buffer.is_dense() && is_aligned(buffer) &&
          std::ranges::none_of(workspace.passed, overwrites))
        continue;
      addresses[passed.slot] = room.copies[passed.slot].reserve(*device_, buffer.bytes());
      transfers.stage(passed, addresses[passed.slot]);
    }
    return addresses;
  }

  void launch(const Image::Call& call, const std::vector<void*>& addresses, const Argument& status,
              const MemoryLayout& layout, const Sizes& sizes, GpuStream stream) const {
    std::vector<Argument> arguments;
    for (const int index : call.slots) {
      const Image::Slot& slot = image().slots[index];
      arguments.push_back(
          {addresses[index], sizes.evaluate(slot.size) * byte_size(slot.type), byte_size(slot.type), slot.name});
    }
    arguments.push_back(status);
    const int64_t blocks = sizes.evaluate(call.blocks);
    try {
      if (blocks > 0)
        module_->launch({static_cast<size_t>(call.function), blocks, call.threads, arguments, layout.size_values},
                        stream);
    } catch (const Error& error) {
      fail("in stage '{}', {}", call.name, error.what());
    }
  }

  std::shared_ptr<const Device> device_;
  StridedCopies copies_;
  std::unique_ptr<LoadedModule> module_;
  std::vector<std::optional<Buffer>> tables_;  ///< by slot
};

}  // namespace

std::unique_ptr<Executable> load(Image image, const Target& target) {
  const MachineCode code = std::exchange(image.code, {});
  return std::make_unique<GpuExecutable>(std::move(image), code, target);
}

}  // namespace weft::gpu
