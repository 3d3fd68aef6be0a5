// Host memory that every PE maps: one anonymous file with a slice for each. A page is committed
// when first touched, and the file goes with the last process that has it, however that ends.

#ifndef TILEWIRE_RUNTIME_MEMORY_SHARED_MEMORY_H
#define TILEWIRE_RUNTIME_MEMORY_SHARED_MEMORY_H

#include "runtime/bootstrap/bootstrap.h"
#include "runtime/memory/heap_memory.h"

#include <memory>
#include <span>
#include <vector>

namespace tilewire {

class SharedMemory final : public HeapMemory {
public:
  // Collective. `name` shows in /proc and in errors.
  SharedMemory(Bootstrap &bootstrap, size_t bytesPerPe, const std::string &name);

  [[nodiscard]] TilewireSegment segment() const override { return {base, bytes, offsets.data()}; }
  bool acquire(size_t offset, size_t bytes) override;
  void release(size_t offset, size_t bytes) override;

  [[nodiscard]] char *slice(int pe) const { return first + pe * stride; }
  [[nodiscard]] const File &file() const { return memory; }

  // Puts this PE's slice in the place of the pages at `address`, which keep their contents. No
  // other thread may write to them meanwhile.
  void adopt(char *address);

private:
  struct Unmap {
    size_t bytes;
    void operator()(char *address) const;
  };

  void map(int nPes);
  void placeAt(char *address);
  // Frees the whole pages of a part of the slice, which then read as zero, and returns them.
  std::span<char> discard(size_t offset, size_t bytes);

  int pe;
  size_t bytes;
  size_t stride;
  File memory;
  std::unique_ptr<char, Unmap> mapping;
  char *first = nullptr;
  char *base = nullptr;
  std::vector<int64_t> offsets;
};

size_t pageSize();

// Copies whole pages over zeroed ones, which stay uncommitted where the source is zero too. It is
// not memcpy, since a program built with AddressSanitizer has red zones between its variables.
void copyStaticData(void *zeros, std::span<const char> pages);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_MEMORY_SHARED_MEMORY_H
