#include "runtime/gpu/launch_gate.h"

#include <algorithm>

namespace tilewire::gpu {
namespace {

using namespace std::chrono_literals;

// A neighbour that neither comes nor compiles for this long is running some other program.
constexpr auto kGrace = 2s;
constexpr auto kLongestLoad = 15s;
constexpr auto kLookInterval = 200us;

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

void LaunchGate::passCollective(int seat) {
  const std::scoped_lock lock(mutex);
  seats[seat].position = {seats[seat].position.first + 1, 0};
  changed.notify_all();
}

void LaunchGate::setActivity(int seat, Activity activity) {
  const std::scoped_lock lock(mutex);
  seats[seat].activity = activity;
  seats[seat].since = Clock::now();
}

void LaunchGate::arrive(int seat) {
  if (seats.size() == 1)
    return;
  std::unique_lock lock(mutex);
  Seat &own = seats[seat];
  ++own.position.second;
  own.inside = true;
  changed.notify_all();
  auto lags = [&](const Seat &other) {
    return other.mailbox != nullptr && other.position < own.position;
  };
  // Once a kernel waits, holding this one back helps no load, and it may be the one waited for.
  const uint32_t quiet = heartbeat();
  for (auto limit = Clock::now() + kGrace;
       std::ranges::any_of(seats, lags) && heartbeat() == quiet && Clock::now() < limit;) {
    changed.wait_for(lock, kLookInterval);
    if (std::ranges::any_of(seats, [](const Seat &s) { return s.activity != Activity::Other; }))
      limit = Clock::now() + kGrace;
  }
}

// What a PE does next may load code too, which would lock the driver against a neighbour's launch.
void LaunchGate::depart(int seat) {
  if (seats.size() == 1)
    return;
  std::unique_lock lock(mutex);
  Seat &own = seats[seat];
  own.inside = false;
  changed.notify_all();
  changed.wait(lock, [&] {
    return std::ranges::none_of(
        seats, [&](const Seat &other) { return other.inside && other.position <= own.position; });
  });
}

std::optional<int> LaunchGate::blockedLoader() const {
  const std::scoped_lock lock(mutex);
  for (const Seat &seat : seats) {
    if (seat.activity == Activity::Loading && Clock::now() > seat.since + kLongestLoad)
      return seat.pe;
  }
  return std::nullopt;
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
