// What device code knows about the network: a set of queues, and buffers that their consumer can
// reach. The consumer is a NIC or the host's proxy. A GPU and its host each have a set of their
// own, so no word here is updated atomically from both sides of a bus.

#ifndef TILEWIRE_ABI_NETWORK_STATE_H
#define TILEWIRE_ABI_NETWORK_STATE_H

#include <stdint.h>

enum { TILEWIRE_WINDOW_HEAP, TILEWIRE_WINDOW_GLOBALS, TILEWIRE_WINDOWS };

// The kinds of NIC, each with its own entries, doorbells and completions. The proxy reads mlx5's.
enum { TILEWIRE_NIC_MLX5, TILEWIRE_NIC_BNXT, TILEWIRE_NIC_IONIC };

// How the consumer names a peer's copy of a symmetric segment.
struct TilewireWindow {
  uint64_t base;
  uint32_t key;
};

// A send queue to one PE. Positions count blocks from the start of the job, and never wrap.
struct __attribute__((aligned(64))) TilewireQueue {
  char *blocks;
  const char *completions;
  // On mlx5 this tells the consumer how far to read. On ionic it is the completions' doorbell.
  uint32_t *record;
  // A NIC's register, or null.
  uint64_t *doorbell;
  struct TilewireWindow windows[TILEWIRE_WINDOWS];
  uint32_t number;
  int32_t pe;

  // What producers have claimed, and what they have handed to the consumer.
  uint64_t reserved, published;
  // What preceded the last fence, and where the last entry that carried a fence starts.
  uint64_t fenced, ordered;

  // On bnxt, the next packet's sequence number. On ionic, how many completions have been read, in
  // the high half, and how many entries they cover.
  uint64_t cursor;
  // The most bytes in one packet, and the NIC's number for the completions.
  uint32_t packet_bytes, completion_number;
};

// The state of one staging buffer. `round` counts its releases. The last user's entry ends at
// `end` in `queue`, and the consumer may use the buffer until that entry has completed.
struct TilewireStageSlot {
  uint64_t round;
  struct TilewireQueue *queue;
  uint64_t end;
};

// Buffers of one size, which are handed out in rotation.
struct TilewireStage {
  char *buffers;
  struct TilewireStageSlot *slots;
  // The count is a power of two.
  uint32_t count, bytes;
  uint64_t next;
};

struct TilewireNetwork {
  // `queues_per_pe` for each PE, in order.
  struct TilewireQueue *queues;
  uint32_t queues_per_pe;
  // The blocks of a queue that may be in use, which are a power of two, and its completion entries.
  uint32_t depth, completion_depth;
  // The most bytes that one entry may move.
  uint32_t largest;
  // The consumer's names for this PE's heap and for the staging buffers.
  uint32_t heap_key, stage_key;
  // Whether it can use any local address under `heap_key`. A GPU's consumer never can.
  uint8_t reaches_all;
  // Whether its atomics are not atomic against a processor's, so that all must go through it.
  uint8_t owns_atomics;

  // The queues that have been used, each as its index plus one. An entry is 0 until it is filled.
  uint32_t *used;
  uint32_t n_used;

  struct TilewireStage small, large;
  // Takes the results that nobody wants.
  uint64_t *sink;
  // As the heap's `offsets`, but also for the mapped PEs whose traffic the network carries.
  const int64_t *mapped;

  // The next four mean something only on a CPU, whose threads do the proxy's work in these calls.

  // Starts what is new in the queue. `awaited` asks for its completions too.
  void (*ring)(struct TilewireNetwork *network, struct TilewireQueue *queue, int awaited);
  // Takes in what has arrived.
  void (*poll)(struct TilewireNetwork *network);
  // Passes the time between two looks at a queue. Says why it will never move, or returns null.
  const char *(*pause)(struct TilewireNetwork *network, uint64_t polls);
  void *owner;

  // Compiled kernels hold the offsets of the fields above, so new fields go at the end.

  // The PEs of this machine, in order. This PE maps their heaps `heap_stride` bytes apart.
  const int32_t *neighbours;
  uint32_t n_neighbours;
  const char *first_heap;
  uint64_t heap_stride;

  uint32_t nic;
  // The blocks that a queue has on bnxt and ionic, whose queues must never fill. It is a power of
  // two, and at least twice `depth`.
  uint32_t ring_depth;
};

#endif // TILEWIRE_ABI_NETWORK_STATE_H
