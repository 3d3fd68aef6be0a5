// Does a NIC's job for one set of queues: it reads their entries, carries them out over a fabric in
// the order that a NIC promises, and writes their completions. One thread uses it at a time.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_PROXY_H
#define TILEWIRE_RUNTIME_TRANSPORT_PROXY_H

#include "device/network/nic.h"
#include "runtime/transport/queue_set.h"
#include "runtime/transport/transfer_pool.h"

#include <deque>
#include <optional>

namespace tilewire {

// A PE's symmetric segments, as its peers reach them.
using Windows = std::array<Region, TILEWIRE_WINDOWS>;

class Proxy {
public:
  // How the proxy learns of new entries.
  enum class Producers : uint8_t {
    // They call `ring`, and again when they wait. So a write needs no answer until then.
    Call,
    // They only write to memory, which `advance` reads.
    AreWatched,
  };

  // `windows` has an element for each PE, of which this is number `pe`.
  Proxy(Fabric &fabric, QueueSet &set, const std::vector<Windows> &windows, int pe,
        Producers producers);

  void ring(const TilewireQueue &queue, bool awaited);

  // Retires what has ended and starts what can. True if anything happened.
  bool advance();

  // Whether an entry is waiting to start, which no sign from the fabric may announce.
  [[nodiscard]] bool isHeldUp() const;

  struct Loss {
    int pe;
    // If not, the PE has only stopped answering.
    bool isBroken;
  };
  // A PE to which a transfer has failed, or to which nothing has moved for `patience`.
  std::optional<Loss> findLoss(uint64_t now, uint64_t patience);

  // Fails every queue, and carries out nothing more.
  void stop();

private:
  struct Flight {
    Transfer *transfer;
    device::Work work;
    // The position after the entry if its end proves that all up to there has arrived, or else 0.
    uint64_t confirms;
  };

  // The consumer's state of one queue.
  struct Lane {
    const TilewireQueue *queue = nullptr;
    // The next entry to start, how far the flights so far will confirm, and how far they must.
    uint64_t next = 0, confirmed = 0, wanted = 0;
    std::deque<Flight> flights;
    // How many of the flights are reads or atomics.
    size_t fetches = 0;
    bool isActive = false, isHeldUp = false, isBroken = false;
    // Whether the producers have waited since their last write, and so probably will again.
    bool wasAwaited = false;
    // When the lane was first seen not to have moved, or 0.
    uint64_t stillSince = 0;
  };

  Lane &laneOf(const TilewireQueue &queue);
  void watch();
  bool advance(Lane &lane);
  bool retire(Lane &lane);
  [[nodiscard]] bool mayStart(const Lane &lane, const device::Work &work) const;
  [[nodiscard]] bool wantsAnswer(const Lane &lane, const device::Work &work, uint64_t end) const;
  bool start(Lane &lane, const device::Work &work);
  bool flush(Lane &lane);
  void record(Lane &lane, Flight flight);

  Fabric &fabric;
  const FabricTraits &traits;
  QueueSet &set;
  const std::vector<Windows> &windows;
  Producers producers;
  TransferPool pool;
  void *heapDescriptor, *setDescriptor;
  // By the queue's index. Null until it is used.
  std::vector<std::unique_ptr<Lane>> lanes;
  // Those with something in flight or held up, and all of those that are watched.
  std::vector<Lane *> active;
  bool isStopped = false;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_PROXY_H
