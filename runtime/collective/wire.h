// The protocol under the host's collectives: rounds of messages between pairs of PEs.
//
// In a round a PE may `send` one slot's worth to each of some peers, and then they `meet`. What
// arrived stays in its `inbox` until this PE next sends to that peer, or meets it. Over a network a
// sender has two slots on its peer, used in turn: whoever writes one again has heard from its
// reader in the round between, and so knows that it is free. PEs that share memory trade slots
// instead. Each writes to the one that it has just read, so a cache line moves once for each
// message.
//
// Pairs count their own rounds, so a round may leave out any members. Each flag carries a hash of
// the call, which is how PEs find that their calls differ.

#ifndef TILEWIRE_RUNTIME_COLLECTIVE_WIRE_H
#define TILEWIRE_RUNTIME_COLLECTIVE_WIRE_H

#include "runtime/collective/medium.h"
#include "runtime/collective/pool.h"

#include <array>
#include <atomic>

namespace tilewire::collective {

// This PE's end of a pair.
struct alignas(64) Link {
  int pe, machine;
  // Symmetric addresses: of the peer's flags and slots here, and of this PE's on the peer.
  char *here, *there;
  // What to add to reach the peer's heap, or TILEWIRE_UNMAPPED.
  int64_t mapping;
  uint64_t turn = 0;
  // The last value of each of the peer's two flags.
  std::array<uint64_t, 2> seen{};
};

// A lane talks only to the same lane of its peers, so each can have a thread of its own.
struct Wire {
  // Every PE gives the same shares, which are still zero. `timeout` is as a ThreadLimit takes it.
  Wire(Pe &pe, char *pool, const Shares &shares, int lanes,
       const std::atomic<uint64_t> *timeout = nullptr);

  // The bytes that a share should have, and the fewest that do.
  static size_t wantedBytes(Pe &pe, size_t members, int lanes);
  static size_t leastBytes(size_t members, int lanes);

  // Tells the peers that map this PE that it will make no more rounds.
  void cut() const;

  Pe &pe;
  const std::unique_ptr<Medium> medium;
  const std::atomic<uint64_t> *const timeout;
  size_t slotBytes;
  // For each lane, by PE.
  std::vector<std::map<int, Link>> lanes;
};

// One lane's part in one call. Peers are named by their index in `links`.
class Rounds {
public:
  // `function` names the call in errors. The rounds fail once `isAbandoned` is set.
  Rounds(const Wire &wire, std::span<Link *const> links, const char *function, uint64_t call,
         const std::atomic<bool> *isAbandoned = nullptr)
      : wire(wire), medium(*wire.medium), links(links), function(function), call(call),
        isAbandoned(isAbandoned) {}

  // The source must not change until the next meeting has ended.
  void send(int peer, const void *source, size_t bytes);
  // For a peer that this PE maps, where `send` would copy to. It is the same memory as the inbox,
  // and this says that `bytes` of it are about to be written.
  [[nodiscard]] char *outbox(int peer, size_t bytes) const;
  // Ends a round with peers that each name this PE too. Gives whether all whom this PE has heard of
  // in this call, at first or second hand, have made the same call.
  bool meet(std::span<const int> peers);
  [[nodiscard]] bool isAgreed() const { return agreed && !isSplit; }
  // Members that start a call in one of two ways vote for it, in a meeting that includes them all.
  // If only some do, all stop as if their calls differed, and may then start again in one way.
  void vote() { isInFavour = true; }
  [[nodiscard]] bool mayStartAgain() { return std::exchange(isSplit, false) && agreed; }
  // It says that `bytes` of it are about to be read.
  [[nodiscard]] const char *inbox(int peer, size_t bytes) const;
  void receive(int peer, void *dest, size_t bytes) const;

  // All other accesses to memory that a peer can reach go through these, so that a driver that
  // checks the job sees them.
  void copy(void *dest, const void *source, size_t bytes) const;
  const char *reading(const char *address, size_t bytes) const;
  char *writing(char *address, size_t bytes) const;

  // A name for symmetric memory, by which a peer that maps this PE can `find` it.
  static constexpr uint64_t kPrivate = UINT64_MAX;
  [[nodiscard]] uint64_t nameOf(const void *address, size_t bytes) const;
  [[nodiscard]] char *find(int peer, uint64_t name) const;

private:
  [[nodiscard]] uint64_t stampOf(uint64_t turn) const;
  void lookForFailure(std::span<const int> awaited, uint64_t since) const;

  const Wire &wire;
  const Medium &medium;
  std::span<Link *const> links;
  const char *function;
  uint64_t call;
  const std::atomic<bool> *isAbandoned;
  bool agreed = true, isInFavour = false, isSplit = false, hasLentMemory = false;
};

} // namespace tilewire::collective

#endif // TILEWIRE_RUNTIME_COLLECTIVE_WIRE_H
