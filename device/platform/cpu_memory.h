// The half of a platform that kernels on a CPU share with the host: one thread to a scope, and the
// compiler's own atomics.

#ifndef TILEWIRE_DEVICE_PLATFORM_CPU_MEMORY_H
#define TILEWIRE_DEVICE_PLATFORM_CPU_MEMORY_H

#include "device/core/platform.h"

namespace tilewire::device {

struct CpuMemory {
  static constexpr bool kChecksArguments = true;
  static constexpr bool kHasGlobals = true;

  template <Scope>
  static constexpr bool leads() {
    return true;
  }

  template <Scope>
  static void sync() {}

  template <Scope>
  static void gather() {}

  template <Scope, class T>
  static T broadcast(T value) {
    return value;
  }

  // A PE may put to itself, so the two ranges may overlap.
  template <Scope>
  static TILEWIRE_INLINE void copy(void *dest, const void *source, size_t bytes) {
    __builtin_memmove(dest, source, bytes);
  }

  template <Order O, class T>
  static TILEWIRE_INLINE T load(const T *address) {
    T value;
    __atomic_load(address, &value, kModel<O>);
    return value;
  }

  template <Order O, class T>
  static TILEWIRE_INLINE void store(T *address, T value) {
    __atomic_store(address, &value, kModel<O>);
  }

  template <Order O>
  static TILEWIRE_INLINE void fence() {
    __atomic_thread_fence(kModel<O>);
  }

  template <Order O, class T>
  static TILEWIRE_INLINE T update(AtomicOp op, T *address, T value, T expected) {
    switch (op) {
    case AtomicOp::Swap:
      return __atomic_exchange_n(address, value, kModel<O>);
    case AtomicOp::Add:
      return __atomic_fetch_add(address, value, kModel<O>);
    case AtomicOp::And:
      return __atomic_fetch_and(address, value, kModel<O>);
    case AtomicOp::Or:
      return __atomic_fetch_or(address, value, kModel<O>);
    case AtomicOp::Xor:
      return __atomic_fetch_xor(address, value, kModel<O>);
    case AtomicOp::CompareSwap:
      __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_ACQ_REL,
                                  __ATOMIC_ACQUIRE);
      return expected;
    case AtomicOp::Fetch:
      break;
    }
    return load<Order::Acquire>(address);
  }

private:
  template <Order O>
  static constexpr int kModel = O == Order::Relaxed          ? __ATOMIC_RELAXED
                                : O == Order::Acquire        ? __ATOMIC_ACQUIRE
                                : O == Order::Release        ? __ATOMIC_RELEASE
                                : O == Order::AcquireRelease ? __ATOMIC_ACQ_REL
                                                             : __ATOMIC_SEQ_CST;
};

// Tells the runtime that this PE is not stuck. It writes only after the runtime has looked, so the
// cache line stays shared.
TILEWIRE_INLINE void noteProgress(const TilewireState &state) {
  if (CpuMemory::load<Order::Relaxed>(&state.reserved->progressed) == 0)
    CpuMemory::store<Order::Relaxed>(&state.reserved->progressed, uint32_t{1});
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_PLATFORM_CPU_MEMORY_H
