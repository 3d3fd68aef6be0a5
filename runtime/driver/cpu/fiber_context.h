// Switching between stacks. The build picks one implementation: Boost.Context's, or the C
// library's, which costs a system call for each switch.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_CONTEXT_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_CONTEXT_H

#include "runtime/base/sanitizers.h"

#include <cstddef>
#include <memory>
#include <span>

namespace tilewire {

// A fiber stays on the thread that started it.
class FiberContext {
public:
  using Entry = void (*)(void *argument);

  FiberContext();
  FiberContext(const FiberContext &) = delete;
  FiberContext &operator=(const FiberContext &) = delete;
  ~FiberContext();

  // Makes the next `resume` call `entry` on `stack`, dropping whatever was suspended there. `entry`
  // must not return.
  void prepare(std::span<std::byte> stack, Entry entry, void *argument);

  // Runs the fiber until it suspends.
  void resume();

  // Called on the fiber: goes back to the caller of `resume`.
  void suspend();

private:
  struct Registers;
  std::unique_ptr<Registers> registers;
  [[no_unique_address]] sanitizers::FiberTracker tracker;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_CONTEXT_H
