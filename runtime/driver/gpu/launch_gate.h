// Keeps PEs that share a process and a GPU from deadlocking on their driver.
//
// A driver loads code only while the GPU is idle, and any library may load some at any time. So no
// PE may run its program while a kernel waits for one that has yet to be launched. Launches of
// kernels that can wait are held until every neighbour has stopped too, and those that belong
// together then go together.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_LAUNCH_GATE_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_LAUNCH_GATE_H

#include "abi/gpu_state.h"

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace tilewire::gpu {

class LaunchGate {
public:
  enum class Activity : uint8_t { Other, Compiling, Loading };
  using Clock = std::chrono::steady_clock;

  // Equal launches belong together.
  struct Launch {
    std::string name;
    // The PEs that launch this kernel too, and are all that it waits for. If that is not known it
    // is empty, and the gate guesses that all neighbours do.
    std::vector<int> team;

    bool operator==(const Launch &) const = default;
  };

  // Whether the stream of a launch has finished all its work.
  using IsIdle = std::function<bool()>;

  explicit LaunchGate(int count) : slots(count) {}

  void join(int slot, int pe, const device::GpuMailbox *mailbox);
  void leave(int slot);

  // Call these before and after a host collective, in which the PE stays until its team has come.
  void beginCollective(int slot, const std::vector<int> &team);
  void endCollective(int slot);

  void setActivity(int slot, Activity activity);

  // Call these before and after the launch of a kernel that can wait. `arrive` waits for a known
  // team until `timeout`, after which the kernel's own wait will say what is wrong.
  void arrive(int slot, Launch launch, Clock::duration timeout, const IsIdle &isIdle);
  void depart(int slot, const IsIdle &isIdle);

  // A PE whose load has lasted so long that a kernel must be in its way.
  [[nodiscard]] std::optional<int> blockedLoader() const;

private:
  // A PE is `Draining` while it waits for a kernel that went without its partners.
  enum class Phase : uint8_t { Running, Held, Launching, Draining };

  struct Slot {
    int pe = 0;
    // Null once the PE has left.
    const device::GpuMailbox *mailbox = nullptr;
    Phase phase = Phase::Running;
    Launch launch;
    bool hadPartners = false;
    // The PE's last launch was let go because a neighbour's kernel was stuck.
    bool metStall = false;
    // The PE did not come in time, and is not waited for again until it next calls the gate.
    bool isAbsent = false;
    // The slots that have yet to come to its host collective.
    std::set<int> awaited;
    Activity activity = Activity::Other;
    Clock::time_point since;
  };

  [[nodiscard]] bool isAny(Phase phase) const;
  // Whether the PE can do nothing until a held launch goes.
  [[nodiscard]] bool isStopped(const Slot &slot) const;
  [[nodiscard]] bool isHeldWithPartners(const Slot &slot) const;
  [[nodiscard]] bool lacksKnownPartner() const;
  // Lets the held launches that `chosen` picks go, and gives whether there were any.
  bool admit(const std::function<bool(const Slot &)> &chosen);
  bool admitLikeliest();
  // Changes while some kernel is in a long wait.
  [[nodiscard]] uint32_t heartbeat() const;

  mutable std::mutex mutex;
  std::condition_variable changed;
  std::vector<Slot> slots;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_LAUNCH_GATE_H
