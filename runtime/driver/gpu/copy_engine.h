// The host's half of the copy-engine transport: a thread that takes the requests that kernels have
// queued, and hands them to the driver on a stream of its own, in order.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_COPY_ENGINE_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_COPY_ENGINE_H

#include "abi/gpu_state.h"
#include "runtime/driver/gpu/gpu.h"
#include "runtime/driver/gpu/pinned.h"
#include "runtime/driver/gpu/stream_kernels.h"
#include "runtime/driver/gpu/wait_monitor.h"

#include <atomic>
#include <mutex>
#include <thread>

namespace tilewire::gpu {

class CopyEngine {
public:
  // `monitor` hears of each batch, and of a request that the driver refuses.
  CopyEngine(const Gpu &gpu, const StreamKernels &kernels, device::GpuCounters *counters,
             WaitMonitor &monitor);
  ~CopyEngine();

  // Starts the thread if need be, and gives the ring's address on the GPU.
  device::CopyRequest *open();

  // Waits until every request now in the ring is done.
  void drain();

  // Forgets every ticket, since a kernel that failed may have taken one and not used it. No kernel
  // may be running, and the caller clears the counters.
  void reset();

private:
  [[nodiscard]] const device::CopyRequest *request(uint64_t ticket) const;
  void serve(const std::stop_token &stop);
  void issue(const device::CopyRequest &request) const;
  void start();

  const Gpu &gpu;
  const StreamKernels &kernels;
  device::GpuCounters *counters;
  WaitMonitor &monitor;
  Pinned<std::array<device::CopyRequest, device::kCopyRingSize>> ring;
  std::atomic<Stream> stream = nullptr;
  // The first ticket that the driver has not been given.
  std::atomic<uint64_t> next = 0;
  std::mutex starting;
  std::jthread thread;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_COPY_ENGINE_H
