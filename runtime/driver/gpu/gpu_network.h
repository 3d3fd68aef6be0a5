// A GPU's part in a job that has a network. Its symmetric heap and the entries of its queues are
// host memory that it maps, so that any provider and any NIC can reach them. What only the queues'
// producers touch is in the GPU's own memory, where their atomics and polls are cheap.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_GPU_NETWORK_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_GPU_NETWORK_H

#include "runtime/driver/gpu/gpu.h"
#include "runtime/memory/heap_memory.h"
#include "runtime/pe/pe.h"

namespace tilewire::gpu {

class PinnedRanges;

class GpuNetwork {
public:
  // The heap is pinned as a whole, and so cannot start large and grow.
  static constexpr size_t kDefaultHeapBytes = size_t{256} << 20;

  // Collective.
  GpuNetwork(Pe &pe, const std::shared_ptr<Gpu> &gpu, size_t heapBytes);
  ~GpuNetwork();

  [[nodiscard]] const std::shared_ptr<HeapMemory> &heap() const { return memory; }
  // The host's copy tells it which PEs are mapped. It must not post or wait.
  [[nodiscard]] TilewireNetwork *onHost() const { return original; }
  [[nodiscard]] TilewireNetwork *onGpu() const {
    return static_cast<TilewireNetwork *>(copy.get());
  }

  // Takes back the queue blocks and staging buffers that threads claimed before they failed, for
  // which later kernels would wait for ever. No kernel may be running.
  void releaseClaims() const;

private:
  std::shared_ptr<Gpu> gpu;
  int nPes;
  std::unique_ptr<PinnedRanges> queuePages;
  std::shared_ptr<HeapMemory> memory;
  TilewireNetwork *original = nullptr;
  std::shared_ptr<void> copy;
};

// Collective, for a job without a network. Barriers and signals are atomics on a peer's memory, so
// if some GPU has none on another's, as over PCIe, this gives the job a network to carry them.
void addNetworkIfNeeded(Pe &pe, const Gpu &gpu);

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_GPU_NETWORK_H
