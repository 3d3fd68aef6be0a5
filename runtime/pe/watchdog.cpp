#include "runtime/pe/watchdog.h"

#include "runtime/base/backoff.h"
#include "runtime/base/text.h"
#include "runtime/pe/kernel_thread.h"

#include <array>
#include <sstream>
#include <utility>

namespace tilewire {
namespace {

// A wait shorter than this is not looked into, and the membership is read no more often.
constexpr uint64_t kLookInterval = 20 * kMillisecond;
// A PE that has not been heard from for this long was doing something other than waiting.
constexpr uint64_t kSilence = 400 * kMillisecond;
// Any PE might still send a signal, so one that has left is blamed only once all the others have
// been stuck for this long.
constexpr uint64_t kStuck = 500 * kMillisecond;
constexpr uint64_t kPollingDelay = 300 * kMillisecond;

thread_local const std::atomic<uint64_t> *threadLimit = nullptr;

std::string timedOutAfter(uint64_t timeout, const char *source) {
  std::ostringstream text;
  text << "it timed out after " << static_cast<double>(timeout) / kSecond << " s (" << source
       << ")";
  return text.str();
}

} // namespace

Watchdog::ThreadLimit::ThreadLimit(const std::atomic<uint64_t> &timeout)
    : outer(std::exchange(threadLimit, &timeout)) {}

Watchdog::ThreadLimit::~ThreadLimit() { threadLimit = outer; }

std::string Watchdog::check(TilewireWait &wait) {
  if (wait.since == 0)
    wait.since = monotonicNanoseconds();
  std::string reason = reasonToEnd(wait.since, wait.sender);
  // The waiter polls once more before it fails, and so sees a barrier that the other program
  // passed.
  if (reason.empty() && wait.sender == state.pe && KernelThread::launchHasEndedProgram())
    reason = "one of them has ended without calling it.\n  If only one program of a PE calls a "
             "barrier, write callers=\"pe\", or the `_block` form of libshmem_device.";
  return reason.empty() ? reason : describe(wait) + ", but " + reason;
}

std::string Watchdog::reasonToEnd(uint64_t since, int sender) {
  const uint64_t now = monotonicNanoseconds(), waited = now - since;
  const uint64_t own = threadLimit != nullptr ? threadLimit->load() : kNoLimit;
  if (own == kAborted)
    return "its group was aborted";
  const bool isOwn =
      own < settings.timeout || (own != kNoLimit && settings.timeout == Settings().timeout);
  if (waited >= (isOwn ? own : settings.timeout) && now < settings.deadline)
    return isOwn ? timedOutAfter(own, "the group's timeout") : timedOut();
  const std::string reason = reasonToGiveUp(now, 0);
  const bool isAlone = waited >= kLookInterval && sender >= 0 && membership.hasLeft(sender);
  return reason.empty() && isAlone ? whoHasLeft() : reason;
}

std::string Watchdog::timedOut() const {
  return timedOutAfter(settings.timeout, "TILEWIRE_TIMEOUT");
}

std::string Watchdog::checkUntimedWait(int sender) {
  // The grid's other programs may be computing, so the PE never counts as stuck.
  __atomic_store_n(&state.reserved->progressed, 1, __ATOMIC_RELAXED);
  const std::string reason = reasonToGiveUp(monotonicNanoseconds(), 0);
  return reason.empty() && sender >= 0 && membership.hasLeft(sender) ? whoHasLeft() : reason;
}

std::string Watchdog::checkPolling() {
  const std::string reason = reasonToGiveUp(monotonicNanoseconds(), kPollingDelay);
  return reason.empty() ? reason : concat("PE ", state.pe, " is waiting, but ", reason);
}

std::string Watchdog::reasonToGiveUp(uint64_t now, uint64_t delay) {
  if (const std::optional<Membership::Abort> abort = membership.aborted())
    return concat("PE ", abort->pe, " ended the job with status ", abort->status);
  if (const char *failure = membership.failure())
    return failure;
  if (now > settings.deadline && now - settings.deadline > delay)
    return "the job timed out (--timeout)";

  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock)
    return "";
  if (now > lastLook + kLookInterval) {
    const bool stuck = stuckFor(now) >= kStuck;
    membership.markStuckUntil(stuck ? now + kSilence : 0);
    bool someLeft = false;
    bool allStuck = stuck;
    for (int pe = 0; pe < state.n_pes && allStuck; ++pe) {
      const bool left = membership.hasLeft(pe);
      someLeft |= left;
      allStuck = left || membership.isStuck(pe, now);
    }
    if (!someLeft || !allStuck)
      strandedSince = 0;
    else if (strandedSince == 0)
      strandedSince = now;
  }
  // One more look confirms it: a peer may have signalled just before it left.
  if (strandedSince != 0 && lastLook > strandedSince + delay &&
      __atomic_load_n(&state.reserved->progressed, __ATOMIC_RELAXED) == 0)
    return whoHasLeft() + ", and every remaining PE is waiting";
  return "";
}

uint64_t Watchdog::stuckFor(uint64_t now) {
  if (__atomic_exchange_n(&state.reserved->progressed, 0, __ATOMIC_RELAXED) != 0 ||
      now > lastLook + kSilence || !KernelThread::allArePolling())
    stuckSince = now;
  lastLook = now;
  return now - stuckSince;
}

std::string Watchdog::describe(const TilewireWait &wait) const {
  std::ostringstream text;
  text << "PE " << state.pe << " waits for ";
  if (wait.sender == state.pe) {
    text << "the other programs of its grid to pass a barrier";
  } else if (wait.sender >= 0) {
    text << "PE " << wait.sender << " to reach a barrier";
  } else if (wait.address == nullptr) {
    text << "the network to carry its traffic to PE " << wait.wanted;
  } else {
    auto value = [&](uint64_t bits) {
      return wait.is_signed != 0 ? std::to_string(static_cast<int64_t>(bits))
                                 : std::to_string(bits);
    };
    constexpr std::array kComparisons{"==", "!=", ">", ">=", "<", "<="};
    text << "the word at " << wait.address << " to be " << kComparisons.at(wait.compare) << ' '
         << value(wait.wanted) << " and sees " << value(wait.seen);
  }
  return text.str();
}

std::string Watchdog::whoHasLeft() const {
  constexpr int kMostNamed = 8;
  std::string names;
  int count = 0;
  for (int pe = 0; pe < state.n_pes; ++pe) {
    if (membership.hasLeft(pe) && ++count <= kMostNamed)
      names += (count == 1 ? "PE " : ", PE ") + std::to_string(pe);
  }
  if (count > kMostNamed)
    names += concat(" and ", count - kMostNamed, " more");
  return names + (count == 1 ? " has" : " have") + " left the job";
}

} // namespace tilewire
