// The host's end of a PE's mailbox. A kernel times its own waits; this thread ends them for the
// reasons that only the host can see, while the PE's own thread may be blocked in the driver.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_WAIT_MONITOR_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_WAIT_MONITOR_H

#include "runtime/driver/gpu/gpu.h"
#include "runtime/driver/gpu/launch_gate.h"
#include "runtime/driver/gpu/pinned.h"
#include "runtime/pe/pe.h"

#include <thread>

namespace tilewire::gpu {

class WaitMonitor {
public:
  WaitMonitor(Pe &pe, const Gpu &gpu, LaunchGate &gate, int slot);
  ~WaitMonitor() { gate.leave(slot); }

  [[nodiscard]] device::GpuMailbox *mailboxOnGpu() const { return mailbox.onGpu(); }

  // Ends the PE's long waits until the next `takeFailure`. The first reason counts.
  void stop(const std::string &why);
  // Does the same, and makes it a failure of the PE even if no kernel is waiting.
  void fail(const std::string &why);

  // The copy engine has just queued work on `stream`, or has closed if that is null. If the work
  // does not end, the PE's long waits do.
  void watchCopies(Stream stream);

  [[nodiscard]] bool hasFailed() const;

  // Returns the failure's message, and forgets it. No kernel of the PE may be running.
  std::string takeFailure();

private:
  void watch(const std::stop_token &ended);
  bool copiesAreStalled();
  [[nodiscard]] std::string describe(const device::GpuFailure &failure) const;
  [[nodiscard]] std::string readText(const char *onGpu) const;

  Pe &pe;
  const Gpu &gpu;
  LaunchGate &gate;
  int slot;
  Pinned<device::GpuMailbox> mailbox;
  std::mutex mutex;
  std::string reason;
  // Null once its work is known to have ended.
  Stream copyStream = nullptr;
  uint64_t copiesQueuedAt = 0;
  std::atomic<bool> hostFailed = false;
  std::jthread thread;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_WAIT_MONITOR_H
