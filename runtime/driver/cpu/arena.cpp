#include "runtime/driver/cpu/arena.h"

#include "abi/kernel_abi.h"

#include <sys/mman.h>

namespace tilewire {

bool Arena::grow(uint64_t bytes) {
  constexpr uint64_t kHugePage = uint64_t{2} << 20;
  // From a quarter of a huge page on, an arena outgrows the first-level TLB.
  const bool isLarge = bytes >= kHugePage / 4;
  const uint64_t alignment = isLarge ? kHugePage : uint64_t{TILEWIRE_ARENA_ALIGNMENT};
  const uint64_t rounded = (bytes + alignment - 1) & ~(alignment - 1);

  memory.reset();
  size = 0;
  if (rounded < bytes)
    return false;
  memory.reset(std::aligned_alloc(alignment, rounded));
  if (!memory)
    return false;
  if (isLarge)
    madvise(memory.get(), rounded, MADV_HUGEPAGE);
  size = rounded;
  return true;
}

} // namespace tilewire
