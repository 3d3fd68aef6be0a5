// Short copies from the host into a heap, made beside the kernels of another context.
//
// CUDA gives a short copy to the compute engine, where it waits for its context's turn, which takes
// milliseconds. But a copy of two rows that lie apart takes the copy engine. Splitting the
// data would tear a signal, so the first row is all of it, and the second lands on spare memory.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_UPLOADER_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_UPLOADER_H

#include "runtime/driver/gpu/driver.h"

#include <cstring>
#include <span>

namespace tilewire::gpu {

// CUDA's description of such a copy.
struct RowCopy {
  struct Side {
    size_t x = 0, y = 0;
    int kind;
    const void *onHost = nullptr, *onGpu = nullptr, *array = nullptr;
    size_t pitch;
  };
  static constexpr int kHost = 1, kGpu = 2;

  Side source, dest;
  size_t width, rows;
};

class Uploader {
public:
  // The longest copy that it takes. So many bytes at the end of the heap are spare.
  static constexpr size_t kLongest = 64 << 10;
  static constexpr size_t kBufferBytes = 1 << 20;

  // `buffer` is pinned memory.
  Uploader(const Driver &driver, std::span<char> heap, char *buffer)
      : copyRows(driver.find<const RowCopy *, Stream>("cuMemcpy2DAsync_v2")), heap(heap),
        buffer(buffer) {}

  // Whether the queued copies must end, and `reset` be called, before the next.
  [[nodiscard]] bool isFull() const { return used + 2 * kLongest + kGap > kBufferBytes; }
  void reset() { used = 0; }

  // False if this is not such a copy, or if the driver refuses it, as it does rows that are 2 GiB
  // apart.
  bool upload(char *dest, const void *source, size_t bytes, Stream stream) {
    char *spare = heap.data() + heap.size() - kLongest;
    if (copyRows == nullptr || bytes > kLongest || dest < heap.data() || dest >= spare)
      return false;
    const RowCopy copy{
        {.kind = RowCopy::kHost, .onHost = buffer + used, .pitch = bytes + kGap},
        {.kind = RowCopy::kGpu, .onGpu = dest, .pitch = static_cast<size_t>(spare - dest)},
        bytes,
        2};
    std::memcpy(buffer + used, source, bytes);
    used += (bytes + kGap) / kGap * kGap;
    return copyRows(&copy, stream) == 0;
  }

private:
  static constexpr size_t kGap = 64;

  int (*copyRows)(const RowCopy *, Stream);
  std::span<char> heap;
  char *buffer;
  size_t used = 0;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_UPLOADER_H
