// The heap of a job that has a network: this machine's memory, with an offset for each PE of the
// job.

#ifndef TILEWIRE_RUNTIME_MEMORY_ROUTED_MEMORY_H
#define TILEWIRE_RUNTIME_MEMORY_ROUTED_MEMORY_H

#include "runtime/memory/heap_memory.h"

#include <cstring>
#include <memory>
#include <vector>

namespace tilewire {

class RoutedMemory final : public HeapMemory {
public:
  // The last `withheld` bytes are left out. Pages that are `pinned` are never given back, since the
  // network would go on using the old ones.
  RoutedMemory(std::shared_ptr<HeapMemory> local, std::vector<int64_t> offsets, size_t withheld,
               bool pinned)
      : local(std::move(local)), offsets(std::move(offsets)), withheld(withheld), pinned(pinned) {}

  [[nodiscard]] TilewireSegment segment() const override {
    return {local->segment().base, local->segment().bytes - withheld, offsets.data()};
  }

  bool acquire(size_t offset, size_t bytes) override {
    if (!pinned)
      return local->acquire(offset, bytes);
    std::memset(segment().base + offset, 0, bytes);
    return true;
  }

  void release(size_t offset, size_t bytes) override {
    if (!pinned)
      local->release(offset, bytes);
  }

private:
  std::shared_ptr<HeapMemory> local;
  std::vector<int64_t> offsets;
  size_t withheld;
  bool pinned;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_MEMORY_ROUTED_MEMORY_H
