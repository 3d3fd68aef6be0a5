// Waiting for a word of memory.

#ifndef TILEWIRE_DEVICE_CORE_WAIT_H
#define TILEWIRE_DEVICE_CORE_WAIT_H

#include "device/core/address.h"

namespace tilewire::device {

template <class T>
TILEWIRE_INLINE bool holds(T seen, Compare compare, T wanted) {
  switch (compare) {
  case Compare::Equal:
    return seen == wanted;
  case Compare::NotEqual:
    return seen != wanted;
  case Compare::Greater:
    return seen > wanted;
  case Compare::GreaterEqual:
    return seen >= wanted;
  case Compare::Less:
    return seen < wanted;
  case Compare::LessEqual:
    return seen <= wanted;
  }
  return false;
}

// Acquires, whatever the result.
template <class Platform, class T>
TILEWIRE_INLINE T peek(Platform platform, const T *address) {
  checkAligned(platform, address);
  return Platform::template load<Order::Acquire>(address);
}

// Returns the value that ended the wait. Acquires: what its writer released is visible afterwards.
// `sender` is the PE that is waited for, if only one can write the word.
template <class Platform, class T>
TILEWIRE_INLINE T waitUntil(Platform platform, const T *address, Compare compare, T wanted,
                            int sender = -1) {
  T seen = peek(platform, address);
  if (holds(seen, compare, wanted))
    return seen;
  TilewireWait wait{.address = address,
                    .wanted = static_cast<uint64_t>(wanted),
                    .seen = 0,
                    .since = 0,
                    .sender = sender,
                    .compare = static_cast<uint8_t>(compare),
                    .is_signed = static_cast<T>(-1) < T{1}};
  typename Platform::Waiter waiter(platform);
  do {
    wait.seen = static_cast<uint64_t>(seen);
    waiter.pause(wait);
    seen = Platform::template load<Order::Acquire>(address);
  } while (!holds(seen, compare, wanted));
  return seen;
}

template <class Platform, class T>
TILEWIRE_INLINE void waitUntilAll(Platform platform, const T *addresses, size_t count,
                                  Compare compare, T wanted) {
  for (size_t i = 0, end = bytesOf(platform, count); i < end; ++i)
    waitUntil(platform, addresses + i, compare, wanted);
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_WAIT_H
