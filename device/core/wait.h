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

template <class T>
TILEWIRE_INLINE TilewireWait describeWait(const T *address, Compare compare, T wanted, int sender) {
  return {.address = address,
          .wanted = static_cast<uint64_t>(wanted),
          .seen = 0,
          .since = 0,
          .sender = sender,
          .compare = static_cast<uint8_t>(compare),
          .is_signed = static_cast<T>(-1) < T{1}};
}

// Returns the value that ended the wait. Acquires: what its writer released is visible afterwards.
// `sender` is the PE that is waited for, if only one can write the word.
template <class Platform, class T>
TILEWIRE_INLINE T waitUntil(Platform platform, const T *address, Compare compare, T wanted,
                            int sender = -1) {
  T seen = peek(platform, address);
  if (holds(seen, compare, wanted))
    return seen;
  TilewireWait wait = describeWait(address, compare, wanted, sender);
  typename Platform::Waiter waiter(platform);
  do {
    wait.seen = static_cast<uint64_t>(seen);
    waiter.pause(wait);
    seen = Platform::template load<Order::Acquire>(address);
  } while (!holds(seen, compare, wanted));
  return seen;
}

// The two functions below leave out each word whose entry in `skip` is not 0.

template <class Platform, class T>
TILEWIRE_INLINE void waitUntilAll(Platform platform, const T *addresses, size_t count,
                                  Compare compare, T wanted, const int *skip = nullptr) {
  for (size_t i = 0, end = bytesOf(platform, count); i < end; ++i) {
    if (skip == nullptr || skip[i] == 0)
      waitUntil(platform, addresses + i, compare, wanted);
  }
}

// Returns the index of a word that compares as asked, or SIZE_MAX if all are left out.
template <class Platform, class T>
TILEWIRE_INLINE size_t waitUntilAny(Platform platform, const T *addresses, size_t count,
                                    Compare compare, T wanted, const int *skip = nullptr) {
  TilewireWait wait = describeWait<T>(nullptr, compare, wanted, -1);
  for (typename Platform::Waiter waiter(platform);; waiter.pause(wait)) {
    for (size_t i = 0, end = bytesOf(platform, count); i < end; ++i) {
      if (skip != nullptr && skip[i] != 0)
        continue;
      const T seen = peek(platform, addresses + i);
      if (holds(seen, compare, wanted))
        return i;
      wait.address = addresses + i;
      wait.seen = static_cast<uint64_t>(seen);
    }
    if (wait.address == nullptr)
      return SIZE_MAX;
  }
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_WAIT_H
