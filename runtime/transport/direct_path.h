// Queues that a ConnectX NIC consumes itself, made through rdma-core's mlx5 direct verbs.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_DIRECT_PATH_H
#define TILEWIRE_RUNTIME_TRANSPORT_DIRECT_PATH_H

#include "runtime/transport/fabric.h"
#include "runtime/transport/queue_set.h"

#include <functional>

namespace tilewire {

// Makes whole pages usable by a device, and returns their address there. That must be the host's
// own unless they hold a NIC's registers.
using Pin = std::function<char *(std::span<char> pages, bool areRegisters)>;

class DirectPath {
public:
  virtual ~DirectPath() = default;

  [[nodiscard]] virtual std::string name() const = 0;

  // Registers a segment for the peers. The key of a heap also goes into `set`.
  virtual Region registerMemory(std::span<char> memory, QueueSet *set) = 0;

  // Gives each queue of the set a queue pair, and returns what the peers must know about those.
  // `pin` is empty for the host's own set.
  virtual std::string create(QueueSet &set, const Pin &pin) = 0;

  // Connects the queue pairs that were last created, given what each PE's `create` returned.
  virtual void connect(int pe, const std::vector<std::string> &endpoints) = 0;
};

// Throws, saying why, if there is no such NIC with an active port.
std::unique_ptr<DirectPath> openDirectPath(const FabricOptions &options);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_DIRECT_PATH_H
