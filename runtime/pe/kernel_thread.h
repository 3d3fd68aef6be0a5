#ifndef TILEWIRE_RUNTIME_PE_KERNEL_THREAD_H
#define TILEWIRE_RUNTIME_PE_KERNEL_THREAD_H

#include <atomic>
#include <cstdint>

namespace tilewire {

// While one of these exists, its thread is running a kernel that can wait. The watchdog asks about
// such threads, since one that is still computing may yet end the waits of other programs.
class KernelThread {
public:
  // The launch sets `hasEndedProgram` once one of its programs has ended.
  explicit KernelThread(const std::atomic<bool> &hasEndedProgram);
  KernelThread(const KernelThread &) = delete;
  KernelThread &operator=(const KernelThread &) = delete;
  ~KernelThread();

  // Says that all the programs of this thread are waiting.
  void notePolling();

  // Whether each such thread of the process has said so in the last 100 ms or so.
  static bool allArePolling();
  // Whether some program has ended in the launch that the calling thread is running.
  static bool launchHasEndedProgram();

private:
  uint64_t notedPeriod = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_KERNEL_THREAD_H
