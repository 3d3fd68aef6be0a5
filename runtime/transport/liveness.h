// Detects PEs that have left or failed, over the network. Each PE has a status block that the
// others can read and write. As a heartbeat it reads the next PE's at intervals. It reads any
// other's only while a wait asks about that PE, so a healthy job needs one connection for each PE.
// The first PE to notice a failure writes a notice into the block of every other.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_LIVENESS_H
#define TILEWIRE_RUNTIME_TRANSPORT_LIVENESS_H

#include "runtime/transport/transfer_pool.h"

#include <list>
#include <optional>

namespace tilewire {

// Why the job cannot go on.
struct Notice {
  enum class Kind : uint32_t { None, Silent, Broken, Exited, Aborted };

  Kind kind : 4;
  uint32_t pe : 28;
  // The PE that noticed a loss, or else a status.
  int32_t detail;

  [[nodiscard]] std::string describe(uint64_t peerTimeout) const;
};

// One thread uses it at a time. Times are in nanoseconds.
class Liveness {
public:
  // A PE that does not answer for `peerTimeout` is lost.
  Liveness(Fabric &fabric, int pe, int nPes, uint64_t peerTimeout);

  [[nodiscard]] const Region &statusBlock() const { return ownRegion; }
  void setPeers(std::vector<Region> all) { statusBlocks = std::move(all); }

  void advance(uint64_t now);
  // Whether `advance` should be called again soon.
  [[nodiscard]] bool isStalled() const { return stalled; }

  // Both answer from the status that was last read, and start a new read if that is old.
  bool hasLeft(int pe, uint64_t now);
  bool isStuck(int pe, uint64_t now);
  void markStuckUntil(uint64_t time) { stuckUntil = time; }

  void leave() { isLeaving = stalled = true; }
  // Whether the exit barrier, which `leave` enters, has ended.
  [[nodiscard]] bool allHaveLeft(uint64_t now) const;

  // Both send a notice to the other PEs, unless one has arrived. `suspect` waits a little for that.
  void suspect(int pe, bool isBroken, uint64_t now);
  void announce(Notice notice, uint64_t now);
  // Set only once the others have been told, so that they do not blame this PE for leaving.
  [[nodiscard]] std::optional<Notice> failureNotice() const { return settled; }

private:
  enum class Status : uint64_t { Running, Stuck, Left };

  struct StatusBlock {
    Status status;
    uint64_t notice;
    // The flags of a dissemination barrier. Flag `i` is set by the PE 2^i places before this one.
    std::array<uint64_t, 32> exitRounds;
  };

  // A read of a PE's status or, if it has a `value`, a store to its status block.
  struct Request {
    int pe;
    size_t offset;
    std::optional<uint64_t> value;
    uint64_t since;
    FabricTransfer *transfer = nullptr;
  };

  struct PeerStatus {
    Status status = Status::Running;
    uint64_t heard = 0;
    bool isAsked = false;
  };

  const PeerStatus &ask(int pe, uint64_t now, uint64_t freshness);
  bool finishes(Request &request, uint64_t now);
  void advanceExitBarrier(uint64_t now);
  void settle(uint64_t now);

  Fabric &fabric;
  int self, nPes;
  uint64_t peerTimeout;
  TransferPool pool;
  std::unique_ptr<StatusBlock> own = std::make_unique<StatusBlock>();
  Region ownRegion;
  std::vector<Region> statusBlocks;
  std::vector<PeerStatus> peers;
  std::list<Request> requests;
  bool stalled = false, isLeaving = false;
  uint64_t stuckUntil = 0;
  int exitRoundsSent = 0;
  std::optional<Notice> suspicion, announced, settled;
  uint64_t allLeftAt = 0, announceAt = 0, settleAt = 0;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_LIVENESS_H
