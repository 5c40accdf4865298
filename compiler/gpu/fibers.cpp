// `swapcontext` makes a system call to change the signal mask, which would take two thirds of the emulator's time. So
// it only gets each fiber onto its stack, and jumps switch between them. A fortified jump refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <weft/compiler/gpu/fibers.h>
#include <weft/runtime/memory.h>

#include <ucontext.h>

namespace weft::gpu {
namespace {

constexpr int64_t stack_bytes = 256 << 10;

/// `makecontext` cannot pass a pointer.
thread_local Fibers* entering = nullptr;

}  // namespace

// NOLINTBEGIN(cppcoreguidelines-pro-type-vararg, cppcoreguidelines-pro-bounds-array-to-pointer-decay)

Fibers::Fibers(int count, std::function<void()> body)
    : body_(std::move(body)), stacks_(allocate(stack_bytes * count)), starts_(count), places_(count) {
  ucontext_t context;
  getcontext(&context);
  for (running_ = 0; running_ < std::ssize(starts_); ++running_) {
    context.uc_stack = {static_cast<char*>(stacks_.get()) + running_ * stack_bytes, 0, stack_bytes};
    makecontext(&context, enter, 0);
    entering = this;
    if (sigsetjmp(caller_.registers, 0) == 0) setcontext(&context);
  }
}

void Fibers::enter() {
  Fibers* const fibers = entering;
  if (sigsetjmp(fibers->starts_[fibers->running_].registers, 0) == 0) siglongjmp(fibers->caller_.registers, 1);
  fibers->body_();
}

void Fibers::restart(int fiber) { places_[fiber] = starts_[fiber]; }

void Fibers::resume(int fiber) {
  running_ = fiber;
  if (sigsetjmp(caller_.registers, 0) == 0) siglongjmp(places_[running_].registers, 1);
}

void Fibers::yield() {
  if (sigsetjmp(places_[running_].registers, 0) == 0) siglongjmp(caller_.registers, 1);
}

// NOLINTEND(cppcoreguidelines-pro-type-vararg, cppcoreguidelines-pro-bounds-array-to-pointer-decay)

}  // namespace weft::gpu
