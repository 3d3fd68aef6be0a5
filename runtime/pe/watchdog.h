// Decides when a wait can never end, and says why. Waiting threads call it; it has no thread.

#ifndef TILEWIRE_RUNTIME_PE_WATCHDOG_H
#define TILEWIRE_RUNTIME_PE_WATCHDOG_H

#include "runtime/base/settings.h"
#include "runtime/pe/membership.h"

#include <mutex>
#include <string>

namespace tilewire {

// Each check returns why the wait can never end, or an empty string while it still may.
class Watchdog {
public:
  static constexpr uint64_t kNoLimit = UINT64_MAX, kAborted = 0;

  // While this lives, the calling thread's waits have a group's timeout, in nanoseconds, or
  // TILEWIRE_TIMEOUT if that is set and shorter. Another thread may change the value meanwhile.
  class ThreadLimit {
  public:
    explicit ThreadLimit(const std::atomic<uint64_t> &timeout);
    ThreadLimit(const ThreadLimit &) = delete;
    ThreadLimit &operator=(const ThreadLimit &) = delete;
    ~ThreadLimit();

  private:
    const std::atomic<uint64_t> *outer;
  };

  Watchdog(const TilewireState &state, Membership &membership, const Settings &settings)
      : state(state), membership(membership), settings(settings) {}

  // For a wait of the device library, which knows what it waits for.
  std::string check(TilewireWait &wait);

  // For any other wait that began at `since`, and that only `sender` can end, or any PE if it is
  // -1.
  std::string reasonToEnd(uint64_t since, int sender);

  // For a kernel's own polling loop. It reports later than the others, so that a wait that knows
  // what it waits for gives the better message.
  std::string checkPolling();

  // For a waiter that keeps its own time, such as a GPU or a host that polls a transfer: why
  // `sender`, or else any PE, cannot end its wait.
  std::string checkUntimedWait(int sender);

  [[nodiscard]] std::string describe(const TilewireWait &wait) const;
  [[nodiscard]] std::string timedOut() const;

private:
  std::string reasonToGiveUp(uint64_t now, uint64_t delay);
  // For how long this PE has done nothing but wait.
  uint64_t stuckFor(uint64_t now);
  [[nodiscard]] std::string whoHasLeft() const;

  const TilewireState &state;
  Membership &membership;
  const Settings &settings;

  std::mutex mutex;
  uint64_t lastLook = 0;
  uint64_t stuckSince = 0;
  // When this PE was first seen to be stuck together with all that remain, or 0.
  uint64_t strandedSince = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_WATCHDOG_H
