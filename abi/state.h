// The state block: all that device code knows about its PE. The runtime fills it in and never
// changes it while a kernel runs, so a GPU module can hold a copy. What changes lies behind
// `reserved`.

#ifndef TILEWIRE_ABI_STATE_H
#define TILEWIRE_ABI_STATE_H

#include <stdint.h>

enum {
  TILEWIRE_MAX_TEAMS = 256,
  // A barrier tells up to RADIX - 1 PEs in each round.
  TILEWIRE_BARRIER_RADIX = 8,
  TILEWIRE_BARRIER_ROUNDS = 6,
  TILEWIRE_EXCHANGE_BYTES = 56,
};

// A range of memory that every PE has a copy of.
struct TilewireSegment {
  char *base;
  uint64_t bytes;
  // For each PE, its copy's address here minus `base`: a multiple of the page size, or
  // TILEWIRE_UNMAPPED for a PE that only the network reaches.
  const int64_t *offsets;
};

enum { TILEWIRE_UNMAPPED = 1 };

// The PEs at the positions `start + i * stride` for `i < size`, of which this PE is number `rank`.
// A team that this PE is not in has size 0.
//
// A PE's position is its number, except in the teams of a machine whose PEs are not evenly spaced.
// There it is TILEWIRE_FIRST_NEIGHBOUR plus its index in the network's `neighbours`.
enum { TILEWIRE_FIRST_NEIGHBOUR = 1 << 30 };
struct TilewireTeam {
  int32_t start, stride, size, rank;
};

// One PE's part in a host collective, with the barrier that published it.
struct TilewireExchange {
  uint64_t epoch;
  char payload[TILEWIRE_EXCHANGE_BYTES];
};

// A team's counters on one PE. They only grow, so a barrier can be reused at once.
struct __attribute__((aligned(64))) TilewireTeamSync {
  // Written by peers: how many barriers the sender of each round and distance has reached.
  uint64_t arrivals[TILEWIRE_BARRIER_ROUNDS][TILEWIRE_BARRIER_RADIX];
  // Read by peers. Successive collectives alternate between the two.
  struct TilewireExchange exchange[2];
  // How many barriers this PE has entered.
  uint64_t epoch;
  // For barriers that a whole grid calls: the programs now inside, and the barriers passed.
  uint64_t grid_arrived, grid_epoch;
};

// The start of every symmetric heap.
struct TilewireReserved {
  struct TilewireTeam teams[TILEWIRE_MAX_TEAMS];
  struct TilewireTeamSync sync[TILEWIRE_MAX_TEAMS];
  // Set when a wait ends, and cleared by the runtime, to tell a busy PE from a stuck one.
  uint32_t progressed;
};

// A wait that has not ended yet.
struct TilewireWait {
  // Null, with no `sender`, in a wait for the network's queue to the PE `wanted`.
  const void *address;
  // Sign-extended if `is_signed`.
  uint64_t wanted, seen;
  // When the runtime first heard of this wait, or 0.
  uint64_t since;
  // The only PE that can end the wait, or -1 if any may.
  int32_t sender;
  uint8_t compare, is_signed;
};

struct TilewireNetwork;

struct TilewireState {
  int32_t pe, n_pes;
  struct TilewireSegment heap;
  struct TilewireReserved *reserved;
  // Null in a job without a network.
  struct TilewireNetwork *network;
  // The longest that one wait may last, in nanoseconds.
  uint64_t timeout;

  // The rest means something only on a CPU.

  // An executable's static data, if it was made symmetric.
  struct TilewireSegment globals;
  // Says why a wait can never end, or returns null. The text lasts until the thread's next call.
  const char *(*check_wait)(const struct TilewireState *state, struct TilewireWait *wait);
  // The runtime's object for this PE.
  void *owner;
};

#endif // TILEWIRE_ABI_STATE_H
