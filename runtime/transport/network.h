// One PE's network transport: its queues, what consumes them, and what it knows of the other PEs.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_NETWORK_H
#define TILEWIRE_RUNTIME_TRANSPORT_NETWORK_H

#include "abi/state.h"
#include "runtime/base/settings.h"
#include "runtime/bootstrap/placement.h"
#include "runtime/memory/heap_memory.h"
#include "runtime/transport/direct_path.h"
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

  // Turns a segment's offsets for this machine's PEs into offsets for the whole job, which say
  // whether each PE is reached through memory or through the network.
  [[nodiscard]] std::vector<int64_t> routesFor(const TilewireSegment &local) const;

  // Collective: opens this machine's share of a heap to the other PEs, and returns queues that
  // reach theirs. The queues are for a device's kernels if `pin` is given, and else for the host's
  // threads.
  TilewireNetwork *connect(std::shared_ptr<HeapMemory> memory, const Pin &pin = {});
  // Collective: opens the static data too, to the host's queues.
  void connectGlobals(std::span<char> pages);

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
  Network(Placement &placement, const NetworkSettings &settings, uint64_t peerTimeout,
          std::unique_ptr<Fabric> opened);

  // A heap, the queues that reach the peers' copies, and where those are.
  struct Port {
    std::shared_ptr<HeapMemory> heap;
    QueueSet set;
    std::vector<Windows> windows;
  };

  // Each of these is collective.
  void chooseDirectPath(const FabricOptions &options);
  void exchangeAddresses();
  void openWindow(Port &port, int window, std::span<char> memory);
  std::vector<Region> exchange(const std::function<Region()> &registerMemory);

  Placement &placement;
  NetworkSettings settings;
  // Memory comes before what has registered it, and so outlives it. The host's port is the first.
  std::vector<std::unique_ptr<Port>> ports;
  // If there is one, the fabric serves only the liveness.
  std::unique_ptr<DirectPath> direct;
  std::unique_ptr<Fabric> fabric;
  Liveness liveness;
  Progress progress;
};

// What `tilewire info` says about each library: what was found, or "missing: " and why.
std::vector<std::pair<std::string, std::string>> describeNetwork(const NetworkSettings &settings);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_NETWORK_H
