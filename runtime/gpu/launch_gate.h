// Keeps PEs that share a process and a GPU from deadlocking on their driver.
//
// A driver loads code only while the GPU is idle. If one PE's kernel waits for a neighbour that has
// yet to load its own, neither can go on. So a kernel that can wait is held back until each
// neighbour has come as far in the program, and so has loaded what it needs.

#ifndef TILEWIRE_RUNTIME_GPU_LAUNCH_GATE_H
#define TILEWIRE_RUNTIME_GPU_LAUNCH_GATE_H

#include "device/gpu_state.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

namespace tilewire::gpu {

class LaunchGate {
public:
  enum class Activity : uint8_t { Other, Compiling, Loading };

  explicit LaunchGate(int count) : seats(count) {}

  void join(int seat, int pe, const device::GpuMailbox *mailbox);
  void leave(int seat);

  // The PE enters a host collective of the whole job, and so launches nothing until all have.
  void passCollective(int seat);
  void setActivity(int seat, Activity activity);

  // These two go round the launch of a kernel that can wait.
  void arrive(int seat);
  void depart(int seat);

  // A PE whose load has lasted so long that a kernel must be in its way.
  [[nodiscard]] std::optional<int> blockedLoader() const;

private:
  using Clock = std::chrono::steady_clock;

  struct Seat {
    int pe = 0;
    // Null once the PE has left.
    const device::GpuMailbox *mailbox = nullptr;
    // The collectives that it has entered, and its launches since the last.
    std::pair<uint64_t, uint64_t> position;
    bool inside = false;
    Activity activity = Activity::Other;
    Clock::time_point since;
  };

  // Changes while some kernel is in a long wait.
  [[nodiscard]] uint32_t heartbeat() const;

  mutable std::mutex mutex;
  std::condition_variable changed;
  std::vector<Seat> seats;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_GPU_LAUNCH_GATE_H
