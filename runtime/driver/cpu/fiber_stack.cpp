#include "runtime/driver/cpu/fiber_stack.h"

#include <atomic>
#include <fstream>
#include <sys/mman.h>

namespace tilewire {
namespace {

// Both are multiples of the largest page size in use, 64 KiB.
constexpr size_t kGuardBytes = size_t{64} << 10;
constexpr size_t kStackBytes = size_t{256} << 10;

std::atomic<size_t> stacksInProcess{0};

std::span<std::byte> mapStack() {
  void *mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED)
    return {};
  std::byte *bottom = static_cast<std::byte *>(mapping) + kGuardBytes;
  if (mprotect(bottom, kStackBytes, PROT_READ | PROT_WRITE) == 0)
    return {bottom, kStackBytes};
  munmap(mapping, kGuardBytes + kStackBytes);
  return {};
}

} // namespace

FiberStack::FiberStack() {
  if (const size_t most = limit(); stacksInProcess.fetch_add(1) < most)
    usable = mapStack();
  if (usable.empty())
    stacksInProcess.fetch_sub(1);
}

FiberStack::~FiberStack() {
  if (usable.empty())
    return;
  munmap(usable.data() - kGuardBytes, kGuardBytes + kStackBytes);
  stacksInProcess.fetch_sub(1);
}

size_t FiberStack::limit() {
  static const size_t stacks = [] {
    constexpr size_t kUsualMapCount = 65530;
    size_t mappings = 0;
    std::ifstream("/proc/sys/vm/max_map_count") >> mappings;
    return (mappings != 0 ? mappings : kUsualMapCount) / 8 * 3;
  }();
  return stacks;
}

} // namespace tilewire
