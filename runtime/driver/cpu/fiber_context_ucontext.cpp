#include "runtime/driver/cpu/fiber_context.h"

#include <ucontext.h>

namespace tilewire {

struct FiberContext::Registers {
  ucontext_t fiber{};
  ucontext_t resumer{};
  Entry entry = nullptr;
  void *argument = nullptr;

  // makecontext passes only `int` arguments, so a new fiber finds itself here.
  static inline thread_local FiberContext *resumed = nullptr;
  static void enter() {
    resumed->tracker.afterSwitch();
    resumed->registers->entry(resumed->registers->argument);
  }
};

FiberContext::FiberContext() : registers(std::make_unique<Registers>()) {}

FiberContext::~FiberContext() = default;

void FiberContext::prepare(std::span<std::byte> stack, Entry entry, void *argument) {
  tracker.reset(stack);
  registers->entry = entry;
  registers->argument = argument;
  getcontext(&registers->fiber);
  registers->fiber.uc_stack.ss_sp = stack.data();
  registers->fiber.uc_stack.ss_size = stack.size();
  registers->fiber.uc_link = nullptr;
  makecontext(&registers->fiber, Registers::enter, 0);
}

void FiberContext::resume() {
  Registers::resumed = this;
  tracker.beforeSwitch();
  swapcontext(&registers->resumer, &registers->fiber);
  tracker.afterSwitch();
}

void FiberContext::suspend() {
  tracker.beforeSwitch();
  swapcontext(&registers->fiber, &registers->resumer);
  tracker.afterSwitch();
}

} // namespace tilewire
