#include "runtime/driver/gpu/launch_gate.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace tilewire::gpu {
namespace {

using namespace std::chrono_literals;
using Clock = LaunchGate::Clock;

// A neighbour that neither comes nor compiles for this long may be waiting for us in some way that
// the gate cannot see.
constexpr auto kGrace = 10s;
constexpr auto kLongestLoad = 15s;
constexpr auto kLongestDrain = 2s;
// How long a neighbour's kernel must be stalled before a held launch is let go in case it is what
// that kernel waits for. The short time applies when there is reason to think so, and the long one
// when the kernel may only be waiting for a slow stream.
constexpr Clock::duration kLikelyStall = 5ms;
constexpr Clock::duration kUnlikelyStall = 2s;
constexpr auto kLongestBeat = 100ms;
constexpr auto kLookInterval = 500us;

bool isIn(const std::vector<int> &team, int pe) { return std::ranges::count(team, pe) != 0; }

// Measures how long kernels have kept waiting although our own stream has nothing left for them.
class Stall {
public:
  explicit Stall(uint32_t beat) : lastBeat(beat) {}

  Clock::duration look(uint32_t beat, const LaunchGate::IsIdle &isIdle) {
    if (std::exchange(lastBeat, beat) == beat)
      return {};
    const auto now = Clock::now();
    if (now - std::exchange(lastChange, now) > kLongestBeat || !isIdle())
      start = now;
    return now - start;
  }

private:
  uint32_t lastBeat;
  Clock::time_point start, lastChange;
};

} // namespace

void LaunchGate::join(int slot, int pe, const device::GpuMailbox *mailbox) {
  const std::scoped_lock lock(mutex);
  slots[slot].pe = pe;
  slots[slot].mailbox = mailbox;
}

void LaunchGate::leave(int slot) {
  const std::scoped_lock lock(mutex);
  slots[slot] = {};
  changed.notify_all();
}

void LaunchGate::beginCollective(int slot, const std::vector<int> &team) {
  const std::scoped_lock lock(mutex);
  slots[slot].isAbsent = false;
  for (int other = 0; std::cmp_less(other, slots.size()); ++other) {
    if (other != slot && isIn(team, slots[other].pe) && slots[other].awaited.erase(slot) == 0)
      slots[slot].awaited.insert(other);
  }
  changed.notify_all();
}

void LaunchGate::endCollective(int slot) {
  const std::scoped_lock lock(mutex);
  slots[slot].awaited.clear();
}

void LaunchGate::setActivity(int slot, Activity activity) {
  const std::scoped_lock lock(mutex);
  slots[slot].activity = activity;
  slots[slot].since = Clock::now();
  slots[slot].isAbsent = false;
}

void LaunchGate::arrive(int slot, Launch launch, Clock::duration timeout, const IsIdle &isIdle) {
  std::unique_lock lock(mutex);
  Slot &own = slots[slot];
  own.launch = std::move(launch);
  own.phase = Phase::Held;
  own.isAbsent = false;
  const bool metStall = std::exchange(own.metStall, false);
  const auto isOwn = [&](const Slot &other) { return &other == &own; };
  const auto start = Clock::now();
  Stall stall(heartbeat());
  for (auto graceEnd = start + kGrace; own.phase == Phase::Held;) {
    if (std::ranges::all_of(slots, [&](const Slot &s) { return isStopped(s) || s.isAbsent; })) {
      // If no launch has its partners, the PEs disagree. All launches then go, so that their
      // kernels find that out and report it.
      if (admitLikeliest() || (!lacksKnownPartner() && admit([](const Slot &) { return true; })))
        continue;
    }
    changed.wait_for(lock, kLookInterval);
    if (own.phase != Phase::Held)
      break;

    const uint32_t beat = heartbeat();
    lock.unlock();
    const Clock::duration stalled = stall.look(beat, isIdle);
    lock.lock();
    const auto now = Clock::now();
    const bool mayHelp = own.launch.team.empty() || isHeldWithPartners(own);
    const bool isLikely = metStall || (mayHelp && isAny(Phase::Draining));
    if (stalled >= (isLikely ? kLikelyStall : kUnlikelyStall)) {
      if (!admitLikeliest())
        admit(isOwn);
      own.metStall = own.phase != Phase::Held && !own.hadPartners;
    } else if (now - start > timeout ||
               __atomic_load_n(&own.mailbox->stop, __ATOMIC_RELAXED) != 0) {
      admit(isOwn);
    } else if (std::ranges::any_of(slots,
                                   [](const Slot &s) { return s.activity != Activity::Other; })) {
      graceEnd = now + kGrace;
    } else if (now > graceEnd) {
      for (Slot &other : slots)
        other.isAbsent = other.phase == Phase::Running && !isStopped(other);
      graceEnd = now + kGrace;
    }
  }
}

// What a PE does next may load code, which would lock the driver against a neighbour's launch.
void LaunchGate::depart(int slot, const IsIdle &isIdle) {
  std::unique_lock lock(mutex);
  Slot &own = slots[slot];
  own.phase = own.hadPartners ? Phase::Running : Phase::Draining;
  if (!isAny(Phase::Launching))
    changed.notify_all();
  changed.wait(lock, [&] { return !isAny(Phase::Launching); });

  const auto mayLaunch = [&](const Slot &other) {
    return &other != &own && other.mailbox != nullptr && !other.awaited.contains(slot);
  };
  const auto limit = Clock::now() + kLongestDrain;
  for (bool isDone = own.hadPartners;
       !isDone && std::ranges::any_of(slots, mayLaunch) && Clock::now() < limit;) {
    lock.unlock();
    std::this_thread::yield();
    isDone = isIdle();
    lock.lock();
  }
  own.phase = Phase::Running;
}

std::optional<int> LaunchGate::blockedLoader() const {
  const std::scoped_lock lock(mutex);
  for (const Slot &slot : slots) {
    if (slot.activity == Activity::Loading && Clock::now() > slot.since + kLongestLoad)
      return slot.pe;
  }
  return std::nullopt;
}

bool LaunchGate::isAny(Phase phase) const {
  return std::ranges::any_of(slots, [&](const Slot &slot) { return slot.phase == phase; });
}

bool LaunchGate::isStopped(const Slot &slot) const {
  const auto isHeld = [&](int other) { return slots[other].phase == Phase::Held; };
  return slot.mailbox == nullptr || slot.phase == Phase::Held ||
         std::ranges::any_of(slot.awaited, isHeld);
}

bool LaunchGate::isHeldWithPartners(const Slot &slot) const {
  const std::vector<int> &team = slot.launch.team;
  return slot.phase == Phase::Held && std::ranges::all_of(slots, [&](const Slot &other) {
           const bool isPartner =
               other.mailbox != nullptr && (team.empty() || isIn(team, other.pe));
           return !isPartner || (other.phase == Phase::Held && other.launch == slot.launch);
         });
}

bool LaunchGate::lacksKnownPartner() const {
  return std::ranges::any_of(slots, [&](const Slot &slot) {
    return slot.phase == Phase::Held && std::ranges::any_of(slots, [&](const Slot &other) {
             return !isStopped(other) && isIn(slot.launch.team, other.pe);
           });
  });
}

bool LaunchGate::admit(const std::function<bool(const Slot &)> &chosen) {
  std::vector<Slot *> going;
  for (Slot &slot : slots) {
    if (slot.phase == Phase::Held && chosen(slot)) {
      slot.hadPartners = isHeldWithPartners(slot);
      going.push_back(&slot);
    }
  }
  for (Slot *slot : going)
    slot->phase = Phase::Launching;
  if (!going.empty())
    changed.notify_all();
  return !going.empty();
}

// A launch whose partners are all held can finish, so it goes first. Next comes one whose team is
// not known. The rest cannot finish yet.
bool LaunchGate::admitLikeliest() {
  return admit([&](const Slot &slot) { return isHeldWithPartners(slot); }) ||
         admit([](const Slot &slot) { return slot.launch.team.empty(); });
}

uint32_t LaunchGate::heartbeat() const {
  uint32_t sum = 0;
  for (const Slot &slot : slots) {
    if (slot.mailbox != nullptr)
      sum += __atomic_load_n(&slot.mailbox->heartbeat, __ATOMIC_RELAXED);
  }
  return sum;
}

} // namespace tilewire::gpu
