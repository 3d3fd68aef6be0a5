// Who is still in the job, kept in shared memory. Each PE's process holds a lock on one byte of the
// roster's file, and the kernel drops that however the process ends. The network knows about the
// PEs of other machines.

#ifndef TILEWIRE_RUNTIME_PE_ROSTER_H
#define TILEWIRE_RUNTIME_PE_ROSTER_H

#include "runtime/bootstrap/placement.h"
#include "runtime/memory/shared_memory.h"

#include <atomic>
#include <optional>

namespace tilewire {

class Network;

class Roster {
public:
  struct Abort {
    int pe, status;
  };

  // Collective. `network` may be null.
  Roster(Placement &placement, Network *network);
  ~Roster() { leave(); }

  void leave();
  [[nodiscard]] bool hasLeft(int pe) const;

  // A stuck PE renews this, and it lapses by itself.
  void markStuckUntil(uint64_t time);
  [[nodiscard]] bool isStuck(int pe, uint64_t now) const;

  // The first call in the job counts.
  void abort(int status);
  [[nodiscard]] std::optional<Abort> aborted() const;

  // Says which PE the network has lost, or is null.
  [[nodiscard]] const char *failure() const;

private:
  struct Entry {
    // Random, since process numbers repeat across containers.
    uint64_t process;
    std::atomic<bool> left;
    std::atomic<uint64_t> stuckUntil;
    // In PE 0's entry: the aborting PE plus one, above the status.
    std::atomic<uint64_t> abort;
  };

  [[nodiscard]] Entry &entry(int pe) const { return *reinterpret_cast<Entry *>(memory.slice(pe)); }

  const Placement &placement;
  Network *network;
  // Entries go by the place among this machine's PEs.
  int self;
  SharedMemory memory;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_ROSTER_H
