#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_SLEEPING_POOL_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_SLEEPING_POOL_H

#include "runtime/driver/cpu/thread_team.h"

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace tilewire {

// The threads of one host thread's launches where OpenMP is missing or was inherited through
// `fork`. They never spin, so they cost another pool nothing.
class SleepingPool {
public:
  SleepingPool() = default;
  SleepingPool(const SleepingPool &) = delete;
  SleepingPool &operator=(const SleepingPool &) = delete;
  ~SleepingPool();

  // Does what runOnThreadTeam does, on this pool's threads.
  void run(int threads, TeamBody body, void *context);

private:
  struct Round {
    uint64_t number = 0;
    int members = 0;
    TeamBody body = nullptr;
    void *context = nullptr;
  };

  void grow(int threads);
  void serve(int member, uint64_t lastRound);

  std::mutex mutex;
  std::condition_variable started;
  std::condition_variable finished;
  Round round;
  int running = 0;
  bool closing = false;
  std::vector<std::thread> workers;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_SLEEPING_POOL_H
