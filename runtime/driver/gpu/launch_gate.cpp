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
// How long a neighbour's kernel must wait before a held one is taken for what it needs: if there
// is reason to think so, and if it may as well be waiting for a slow stream.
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

void LaunchGate::join(int seat, int pe, const device::GpuMailbox *mailbox) {
  const std::scoped_lock lock(mutex);
  seats[seat].pe = pe;
  seats[seat].mailbox = mailbox;
}

void LaunchGate::leave(int seat) {
  const std::scoped_lock lock(mutex);
  seats[seat] = {};
  changed.notify_all();
}

void LaunchGate::beginMeeting(int seat, const std::vector<int> &team) {
  const std::scoped_lock lock(mutex);
  seats[seat].isAbsent = false;
  for (int other = 0; std::cmp_less(other, seats.size()); ++other) {
    if (other != seat && isIn(team, seats[other].pe) && seats[other].awaited.erase(seat) == 0)
      seats[seat].awaited.insert(other);
  }
  changed.notify_all();
}

void LaunchGate::endMeeting(int seat) {
  const std::scoped_lock lock(mutex);
  seats[seat].awaited.clear();
}

void LaunchGate::setActivity(int seat, Activity activity) {
  const std::scoped_lock lock(mutex);
  seats[seat].activity = activity;
  seats[seat].since = Clock::now();
  seats[seat].isAbsent = false;
}

void LaunchGate::arrive(int seat, Launch launch, Clock::duration timeout, const IsIdle &isIdle) {
  std::unique_lock lock(mutex);
  Seat &own = seats[seat];
  own.launch = std::move(launch);
  own.phase = Phase::Held;
  own.isAbsent = false;
  const bool metStall = std::exchange(own.metStall, false);
  const auto isOwn = [&](const Seat &other) { return &other == &own; };
  const auto start = Clock::now();
  Stall stall(heartbeat());
  for (auto graceEnd = start + kGrace; own.phase == Phase::Held;) {
    if (std::ranges::all_of(seats, [&](const Seat &s) { return isStopped(s) || s.isAbsent; })) {
      // With nothing better to do, the PEs disagree, which their kernels will find and report.
      if (admitLikeliest() || (!lacksKnownPartner() && admit([](const Seat &) { return true; })))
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
    } else if (std::ranges::any_of(seats,
                                   [](const Seat &s) { return s.activity != Activity::Other; })) {
      graceEnd = now + kGrace;
    } else if (now > graceEnd) {
      for (Seat &other : seats)
        other.isAbsent = other.phase == Phase::Running && !isStopped(other);
      graceEnd = now + kGrace;
    }
  }
}

// What a PE does next may load code, which would lock the driver against a neighbour's launch.
void LaunchGate::depart(int seat, const IsIdle &isIdle) {
  std::unique_lock lock(mutex);
  Seat &own = seats[seat];
  own.phase = own.hadPartners ? Phase::Running : Phase::Draining;
  if (!isAny(Phase::Launching))
    changed.notify_all();
  changed.wait(lock, [&] { return !isAny(Phase::Launching); });

  const auto mayLaunch = [&](const Seat &other) {
    return &other != &own && other.mailbox != nullptr && !other.awaited.contains(seat);
  };
  const auto limit = Clock::now() + kLongestDrain;
  for (bool isDone = own.hadPartners;
       !isDone && std::ranges::any_of(seats, mayLaunch) && Clock::now() < limit;) {
    lock.unlock();
    std::this_thread::yield();
    isDone = isIdle();
    lock.lock();
  }
  own.phase = Phase::Running;
}

std::optional<int> LaunchGate::blockedLoader() const {
  const std::scoped_lock lock(mutex);
  for (const Seat &seat : seats) {
    if (seat.activity == Activity::Loading && Clock::now() > seat.since + kLongestLoad)
      return seat.pe;
  }
  return std::nullopt;
}

bool LaunchGate::isAny(Phase phase) const {
  return std::ranges::any_of(seats, [&](const Seat &seat) { return seat.phase == phase; });
}

bool LaunchGate::isStopped(const Seat &seat) const {
  const auto isHeld = [&](int other) { return seats[other].phase == Phase::Held; };
  return seat.mailbox == nullptr || seat.phase == Phase::Held ||
         std::ranges::any_of(seat.awaited, isHeld);
}

bool LaunchGate::isHeldWithPartners(const Seat &seat) const {
  const std::vector<int> &team = seat.launch.team;
  return seat.phase == Phase::Held && std::ranges::all_of(seats, [&](const Seat &other) {
           const bool isPartner =
               other.mailbox != nullptr && (team.empty() || isIn(team, other.pe));
           return !isPartner || (other.phase == Phase::Held && other.launch == seat.launch);
         });
}

bool LaunchGate::lacksKnownPartner() const {
  return std::ranges::any_of(seats, [&](const Seat &seat) {
    return seat.phase == Phase::Held && std::ranges::any_of(seats, [&](const Seat &other) {
             return !isStopped(other) && isIn(seat.launch.team, other.pe);
           });
  });
}

bool LaunchGate::admit(const std::function<bool(const Seat &)> &chosen) {
  std::vector<Seat *> going;
  for (Seat &seat : seats) {
    if (seat.phase == Phase::Held && chosen(seat)) {
      seat.hadPartners = isHeldWithPartners(seat);
      going.push_back(&seat);
    }
  }
  for (Seat *seat : going)
    seat->phase = Phase::Launching;
  if (!going.empty())
    changed.notify_all();
  return !going.empty();
}

// Launches with their partners can end. Those of unknown teams may, and the rest cannot.
bool LaunchGate::admitLikeliest() {
  return admit([&](const Seat &seat) { return isHeldWithPartners(seat); }) ||
         admit([](const Seat &seat) { return seat.launch.team.empty(); });
}

uint32_t LaunchGate::heartbeat() const {
  uint32_t sum = 0;
  for (const Seat &seat : seats) {
    if (seat.mailbox != nullptr)
      sum += __atomic_load_n(&seat.mailbox->heartbeat, __ATOMIC_RELAXED);
  }
  return sum;
}

} // namespace tilewire::gpu
