#include "runtime/driver/cpu/fiber_context.h"

// boost::context::fiber ends a suspended fiber by throwing through it, which compiled kernels do
// not allow. The switch underneath it has no such rule.
#include <boost/context/detail/fcontext.hpp>

namespace tilewire {

namespace fcontext = boost::context::detail;

struct FiberContext::Registers {
  // Whichever of the fiber and its resumer is not running.
  fcontext::fcontext_t other = nullptr;
  Entry entry = nullptr;
  void *argument = nullptr;
};

FiberContext::FiberContext() : registers(std::make_unique<Registers>()) {}

FiberContext::~FiberContext() = default;

void FiberContext::prepare(std::span<std::byte> stack, Entry entry, void *argument) {
  const auto enter = [](fcontext::transfer_t resumer) {
    auto &self = *static_cast<FiberContext *>(resumer.data);
    self.tracker.afterSwitch();
    self.registers->other = resumer.fctx;
    self.registers->entry(self.registers->argument);
  };
  tracker.reset(stack);
  *registers = {.other = fcontext::make_fcontext(stack.data() + stack.size(), stack.size(), enter),
                .entry = entry,
                .argument = argument};
}

void FiberContext::resume() {
  tracker.beforeSwitch();
  registers->other = fcontext::jump_fcontext(registers->other, this).fctx;
  tracker.afterSwitch();
}

void FiberContext::suspend() { resume(); }

} // namespace tilewire
