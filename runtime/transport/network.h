// One PE's network transport: its queues, what consumes them, and what it knows of the other PEs.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_NETWORK_H
#define TILEWIRE_RUNTIME_TRANSPORT_NETWORK_H

#include "device/state.h"
#include "runtime/bootstrap/placement.h"
#include "runtime/heap/heap_memory.h"
#include "runtime/transport/network_settings.h"
#include "runtime/transport/progress.h"

namespace tilewire {

class Network {
public:
  // Collective. Null if every PE is to be reached through memory. `timeout` is that of a wait.
  static std::unique_ptr<Network> openIfNeeded(Placement &placement,
                                               const NetworkSettings &settings, uint64_t timeout);
  ~Network();

  // Whether symmetric memory is held in its pages, all of them, from when it is connected.
  [[nodiscard]] bool pins() const;

  // From a segment's offsets for this machine's PEs to those for the job's, by which calls are
  // routed.
  [[nodiscard]] std::vector<int64_t> routesFor(const TilewireSegment &local) const;

  // Collective: opens this machine's share of the heap to the other PEs, and returns the queues of
  // this process's threads.
  TilewireNetwork *connect(std::shared_ptr<HeapMemory> memory);
  // Collective: the same for the static data.
  void connectGlobals(std::span<char> pages);

  // Makes memory usable by a device at the same address, until the process ends or the network is
  // gone. `isRegister` is for a page of a NIC's.
  using Pin = std::function<void(std::span<char> memory, bool isRegister)>;
  // Collective: queues for a GPU's kernels, whose symmetric heap must be this PE's. From now on all
  // atomics go through the network.
  TilewireNetwork *openForDevice(const Pin &pin);

  // These four are for a PE of another machine, and say what is known so far.
  bool hasLeft(int pe);
  bool isStuck(int pe, uint64_t now);
  void markStuckUntil(uint64_t time);
  // Why the job cannot go on, or null.
  [[nodiscard]] const char *failure() const { return progress.failure(); }
  std::optional<Notice> notice();

  // This PE goes on serving the others, which it must do until `isOver`.
  void leave();
  bool isOver();
  // Tells the others that this PE is ending now, and stops.
  void quit(Notice::Kind kind, int status);
  void stop() { progress.stop(); }

private:
  Network(Placement &placement, const NetworkSettings &settings, uint64_t patience,
          std::unique_ptr<Fabric> opened);

  QueueSet &addQueues();
  // Collective: registers a segment, and learns where each PE has it.
  std::vector<Region> exchange(const std::function<Region()> &expose);
  void openWindow(int window, std::span<char> memory);

  Placement &placement;
  NetworkSettings settings;
  // What the fabric has registered comes before it, and so outlives it.
  std::shared_ptr<HeapMemory> heap;
  std::vector<Windows> windows;
  std::vector<std::unique_ptr<QueueSet>> sets;
  std::unique_ptr<Fabric> fabric;
  Liveness liveness;
  Progress progress;
};

// What `tilewire info` says about each library: what was found, or "missing: " and why.
std::vector<std::pair<std::string, std::string>> describeNetwork(const NetworkSettings &settings);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_NETWORK_H
