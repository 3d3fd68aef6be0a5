// The job in which a kernel is launched, as the kernel sees it.

#ifndef TILEWIRE_RUNTIME_DRIVER_CUDA_PEERS_H
#define TILEWIRE_RUNTIME_DRIVER_CUDA_PEERS_H

#include "runtime/driver/cuda/saved_kernel.h"

#include <span>

namespace tilewire::gpu {
class GpuPe;
} // namespace tilewire::gpu

namespace tilewire::mosaic {

// Outside a job there is one PE.
struct Peers {
  // Those of the calling thread's PE. Throws unless the kernel suits their number, and can reach
  // each one's copy of its arguments.
  static Peers of(const SavedKernel &kernel, std::span<void *const> arguments);

  int64_t pe = 0, count = 1;
  // From one PE's heap to the next's. With one PE, any that a tensor map takes.
  int64_t stride = kArgumentAlignment;
  // From this PE's heap to its multicast mapping, or 0.
  int64_t multicast = 0;
  // Null unless the kernel reaches other PEs.
  gpu::GpuPe *gpu = nullptr;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_CUDA_PEERS_H
