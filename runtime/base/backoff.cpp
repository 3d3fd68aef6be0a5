#include "runtime/base/backoff.h"

#include <ctime>
#include <sched.h>
#include <sys/sysinfo.h>

namespace tilewire {
namespace {

constexpr uint64_t kSpins = 64;
constexpr uint64_t kCheckInterval = kMillisecond;
constexpr uint64_t kLongWait = 20 * kMillisecond;
// A yield that takes this long ran another thread.
constexpr uint64_t kSwitchingYield = 1'000;
// A yield that takes this long lost the core for a whole time slice.
constexpr uint64_t kSlowYield = kMillisecond;
constexpr uint64_t kSlowYieldWindow = 20 * kMillisecond;
constexpr uint64_t kSleepingPeriod = 200 * kMillisecond;

// Beside a thread that computes, each yield costs a time slice, whereas a sleeper preempts that
// thread when it wakes. So a thread that keeps losing its core sleeps instead, for a while.
struct CoreContention {
  uint64_t lastSlowYield = 0;
  uint64_t sleepUntil = 0;
  // Spinning is wasted if the thread that is waited for may need this core.
  bool isShared = false;
};
thread_local CoreContention contention;

void nap() {
  const timespec duration{.tv_sec = 0, .tv_nsec = 10'000};
  nanosleep(&duration, nullptr);
}

// Returns whether another thread ran.
bool yieldCore(uint64_t before) {
  sched_yield();
  const uint64_t after = monotonicNanoseconds();
  if (after - before > kSlowYield) {
    if (before - contention.lastSlowYield < kSlowYieldWindow)
      contention.sleepUntil = after + kSleepingPeriod;
    contention.lastSlowYield = after;
  }
  contention.isShared = after - before > kSwitchingYield && after - before <= kSlowYield;
  return after - before > kSwitchingYield;
}

} // namespace

uint64_t monotonicNanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (static_cast<uint64_t>(now.tv_sec) * 1'000'000'000) + static_cast<uint64_t>(now.tv_nsec);
}

int usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : get_nprocs();
}

uint64_t Backoff::spinLimit() { return contention.isShared ? 1 : kSpins; }

bool Backoff::giveUpCore() {
  const uint64_t now = monotonicNanoseconds();
  if (start == 0)
    start = lastCheck = now;
  const bool checkIsDue = now - lastCheck >= kCheckInterval;
  if (checkIsDue)
    lastCheck = now;

  const bool isLongWait = scope == Scope::OneWait && now - start > kLongWait;
  // Waiters that yield to each other make their core look busy. An occasional nap idles it, so
  // that the scheduler moves a thread with real work there.
  if (isLongWait || now < contention.sleepUntil || (yieldCore(now) && checkIsDue))
    nap();
  return checkIsDue;
}

} // namespace tilewire
