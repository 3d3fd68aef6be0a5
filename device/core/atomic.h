// Atomics and signals on symmetric memory, each called by one thread.

#ifndef TILEWIRE_DEVICE_CORE_ATOMIC_H
#define TILEWIRE_DEVICE_CORE_ATOMIC_H

#include "device/core/address.h"
#include "device/core/ordering.h"

namespace tilewire::device {

// As `reach`, for a word that is updated atomically.
template <class Platform, class T, class Mapped, class Networked>
TILEWIRE_INLINE auto reachWord(Platform platform, T *word, int pe, Mapped mapped,
                               Networked network) {
  checkAligned(platform, word);
  auto unlessOwned = [&](T *remote) {
    if constexpr (Platform::Network::kPresent) {
      if (Platform::Network::ownsAtomics(platform))
        return network(typename Platform::Network{});
    }
    return mapped(remote);
  };
  return reach(platform, word, sizeof(T), pe, unlessOwned, network);
}

// The PE whose memory lies at `address`, if the processor's own atomics on it would not be atomic
// against the network's. Otherwise -1.
template <class Platform>
TILEWIRE_INLINE int atomicOwner(Platform platform, const void *address) {
  if constexpr (Platform::Network::kPresent) {
    if (Platform::Network::ownsAtomics(platform)) {
      const bool isGlobal = Platform::kHasGlobals && contains(platform.state().globals, address, 0);
      return isGlobal ? platform.state().pe : Platform::Network::heapOwner(platform, address);
    }
  }
  return -1;
}

// Updates an integer and returns its old value. Acquires and releases, so it can build a lock.
template <class Platform, class T>
TILEWIRE_INLINE T fetchAtomic(Platform platform, AtomicOp op, T *dest, T value, T expected,
                              Route route) {
  return reachWord(
      platform, dest, route.pe,
      [&](T *remote) {
        if (op == AtomicOp::Fetch)
          return Platform::template load<Order::Acquire>(remote);
        return Platform::template update<Order::AcquireRelease>(op, remote, value, expected);
      },
      [&](auto network) -> T {
        return network.update(platform, op, dest, value, expected, route);
      });
}

// Updates an integer by the next quiet. Releases.
template <class Platform, class T>
TILEWIRE_INLINE void postAtomic(Platform platform, AtomicOp op, T *dest, T value, Route route) {
  reachWord(
      platform, dest, route.pe,
      [&](T *remote) {
        if (op == AtomicOp::Swap)
          Platform::template store<Order::Release>(remote, value);
        else
          Platform::template update<Order::Release>(op, remote, value, T{});
      },
      [&](auto network) { network.post(platform, op, dest, value, route); });
}

// Replaces a word by `next(word)` and returns the old one, for updates that hardware lacks.
template <class Platform, class T, class Next>
TILEWIRE_INLINE T fetchComputed(Platform platform, T *dest, Route route, Next next) {
  T seen = fetchAtomic(platform, AtomicOp::Fetch, dest, T{}, T{}, route);
  for (;;) {
    const T old = fetchAtomic(platform, AtomicOp::CompareSwap, dest, next(seen), seen, route);
    if (old == seen)
      return old;
    seen = old;
  }
}

// A PE that sees the signal also sees this PE's earlier stores, and its earlier puts to that PE.
template <class Platform, class T>
TILEWIRE_INLINE void signal(Platform platform, T *address, T value, SignalOp op, Route route) {
  if constexpr (Platform::Network::kPresent)
    Platform::Network::orderAtomic(platform, route);
  postAtomic(platform, op == SignalOp::Set ? AtomicOp::Swap : AtomicOp::Add, address, value, route);
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_ATOMIC_H
