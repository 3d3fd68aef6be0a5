// Quiet and fence.

#ifndef TILEWIRE_DEVICE_CORE_ORDERING_H
#define TILEWIRE_DEVICE_CORE_ORDERING_H

#include "device/core/address.h"
#include "device/core/network.h"

namespace tilewire::device {

inline constexpr Route kEveryRoute{Route::kEvery, Route::kEvery};

template <class Platform>
TILEWIRE_INLINE Route routeTo(Platform platform, int pe, int queue) {
  checkPe(platform, pe);
  return {pe, queue};
}

// Waits for the network to finish what this PE gave it. Mapped accesses are finished when issued.
template <class Platform>
TILEWIRE_INLINE void drain(Platform platform, Route route = kEveryRoute) {
  if constexpr (Platform::Network::kPresent)
    Platform::Network::quiet(platform, route);
}

// Completes earlier puts, gets and atomics. Sequential, since a later load must not pass them.
template <class Platform>
TILEWIRE_INLINE void quiet(Platform platform, Route route = kEveryRoute) {
  drain(platform, route);
  Platform::template fence<Order::Sequential>();
}

// A PE that sees a later write of this PE also sees the earlier ones that were sent to it.
template <class Platform>
TILEWIRE_INLINE void fence(Platform platform, Route route = kEveryRoute) {
  if constexpr (Platform::Network::kPresent)
    Platform::Network::fence(platform, route);
  Platform::template fence<Order::Release>();
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_ORDERING_H
