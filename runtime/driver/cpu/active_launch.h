#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_ACTIVE_LAUNCH_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_ACTIVE_LAUNCH_H

#include "runtime/driver/cpu/launch_request.h"

#include <atomic>
#include <cstdint>
#include <pthread.h>
#include <string>
#include <string_view>

namespace tilewire {

// What the threads of one launch share.
class ActiveLaunch {
public:
  ActiveLaunch(const LaunchRequest &request, uint64_t programs, TilewireState *state)
      : request(request), programs(programs), state(state) {}

  // The program at `position` in grid order.
  [[nodiscard]] TilewireProgram programAt(uint64_t position, void *arena) const;

  [[nodiscard]] bool failed() const {
    return outcome.load(std::memory_order_relaxed) != TILEWIRE_LAUNCH_OK;
  }

  [[nodiscard]] const char *kernelName() const {
    return request.kernel->name != nullptr ? request.kernel->name : "?";
  }

  // Only the first failure is kept. `program` is the one at fault, if there is one.
  void fail(TilewireLaunchStatus status, const TilewireProgram *program,
            std::string_view reason) noexcept;
  void failForLackOfArena() noexcept;

  // Fails the launch if the job has failed or the user has interrupted it. `waiter` is a program
  // that is waiting on this thread, if there is one.
  void checkWhileWaiting(const TilewireProgram *waiter, bool isLaunchingThread) noexcept;

  // Fails the launch if the user has interrupted it. Only the launching thread may call this.
  void checkInterrupt(const TilewireProgram *program) noexcept;

  // Valid once every thread has left the launch.
  [[nodiscard]] TilewireLaunchStatus status() const { return outcome.load(); }
  std::string takeMessage() { return std::move(message); }

  const LaunchRequest &request;
  const uint64_t programs;
  TilewireState *const state;
  const pthread_t launchingThread = pthread_self();
  // The other threads that have had a tick in this launch, and have not left it.
  std::atomic<int> busyWorkers{0};
  // Kept only for kernels that can wait.
  std::atomic<bool> hasEndedProgram{false};

private:
  std::atomic<TilewireLaunchStatus> outcome{TILEWIRE_LAUNCH_OK};
  std::string message;
  uint64_t nextInterruptCheck = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_ACTIVE_LAUNCH_H
