// What the queues need from a kind of NIC. It is a type with these static members:
//
//   kInlineBytes                                  the most that an entry can carry in itself
//   blocksOf(work)                                how much of a queue the work takes
//   write(platform, queue, depth, position, work) fills in those blocks
//   ring(platform, queue, depth, end)             hands over the blocks before `end`
//   progress(platform, queue, entries, end)       reads the completions
//   result(address, bytes)                        the value that an atomic has left there
//
// Entries complete in order. An atomic takes effect after the earlier entries of its queue, and so
// does an entry that is fenced, with all that follow it.

#ifndef TILEWIRE_DEVICE_NETWORK_NIC_H
#define TILEWIRE_DEVICE_NETWORK_NIC_H

#include "abi/network_state.h"
#include "device/core/platform.h"

// As TILEWIRE_INLINE, for a lambda.
#define TILEWIRE_INLINED __attribute__((always_inline))

namespace tilewire::device {

enum class Verb : uint8_t { Write, WriteInline, Read, Atomic, Nothing };

// One entry, in no NIC's format.
struct Work {
  Verb verb;
  AtomicOp op;
  bool fenced;
  // An atomic has 4 or 8.
  uint32_t bytes;
  uint32_t remoteKey, localKey;
  uint64_t remote;
  // An atomic's result goes here. If it is null, an inline write sends the low bytes of `value`.
  void *local;
  uint64_t value, expected;
};

struct Progress {
  // Whether all before `end` has completed. `end` is within a queue's length of the newest entry.
  bool reached;
  // The NIC's code for the error that has stopped the queue, or 0.
  uint8_t error;
};

// Orders accesses to a device's register with those to memory. A processor's own fences stop short
// of that, and a GPU's at system scope do not.
template <class Platform>
TILEWIRE_INLINE void fenceRegister() {
#if defined(__x86_64__)
  asm volatile("sfence" ::: "memory");
#elif defined(__aarch64__)
  asm volatile("dsb st" ::: "memory");
#elif defined(__riscv)
  asm volatile("fence ow, ow" ::: "memory");
#else
  Platform::template fence<Order::Sequential>();
#endif
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_NETWORK_NIC_H
