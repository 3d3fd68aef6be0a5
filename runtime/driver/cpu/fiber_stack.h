#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_STACK_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_STACK_H

#include <cstddef>
#include <span>

namespace tilewire {

// A stack above an inaccessible guard. Only the pages that a program touches take memory.
class FiberStack {
public:
  // Empty if the process already has `limit()` stacks, or if the system refuses another.
  FiberStack();
  FiberStack(const FiberStack &) = delete;
  FiberStack &operator=(const FiberStack &) = delete;
  ~FiberStack();

  [[nodiscard]] std::span<std::byte> memory() const { return usable; }

  // A stack takes two mappings. This leaves a quarter of vm.max_map_count to the rest of the
  // process.
  static size_t limit();

private:
  std::span<std::byte> usable;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_STACK_H
