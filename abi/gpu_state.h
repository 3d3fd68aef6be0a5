// What a GPU module and its runtime share, beyond the state block.

#ifndef TILEWIRE_ABI_GPU_STATE_H
#define TILEWIRE_ABI_GPU_STATE_H

#include "abi/state.h"

namespace tilewire::device {

inline constexpr int kMostGpuPes = 128;

// The first thing that went wrong on a PE. The host words it.
struct alignas(16) GpuFailure {
  static constexpr uint32_t kNone = 0;
  static constexpr uint32_t kWait = 1;
  // Each `Fault` is this plus its number.
  static constexpr uint32_t kFirstFault = 2;

  // In device memory.
  const char *function;
  uint32_t kind;
  int16_t sender;
  uint8_t compare, isSigned;
  // A fault's two numbers, or a wait's wanted and seen values.
  uint64_t first, second;
  const void *address;
};

// In host memory, which a kernel touches only when it fails or has waited for long.
struct GpuMailbox {
  GpuFailure failure;
  // Written by the host, to end every long wait.
  uint32_t stop;
  // Written by long waits: the PE that one of them waits for, or -1, and a value that changes.
  int32_t awaited;
  uint32_t heartbeat;
};

// In device memory, where atomics are cheap.
struct GpuCounters {
  uint32_t failures;
  // The copy engine's tickets: how many were taken, and how many of those it has finished.
  uint64_t copiesIssued, copiesDone;
};

// The type of a GPU module's `globalGpuStates`, in constant memory.
struct GpuState {
  TilewireState block;
  GpuMailbox *mailbox;
  GpuCounters *counters;
  // Stands for `block.heap.offsets`. An acquire empties the data cache, but not the constant one.
  int64_t offsets[kMostGpuPes];
};

// One entry of the copy engine's ring, in host memory. Ticket `t` uses entry `t % kCopyRingSize`.
struct alignas(64) CopyRequest {
  void *dest;
  const void *source;
  uint64_t bytes;
  void *signal;
  uint64_t value;
  // The signal's size, or 0 if there is none.
  uint32_t signalBytes;
  uint32_t adds;
  // The ticket plus 1, released once the rest is written.
  uint64_t sequence;
};

inline constexpr uint64_t kCopyRingSize = 1024;

} // namespace tilewire::device

#endif // TILEWIRE_ABI_GPU_STATE_H
