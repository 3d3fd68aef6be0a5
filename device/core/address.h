// From a symmetric address to the same object on another PE.

#ifndef TILEWIRE_DEVICE_CORE_ADDRESS_H
#define TILEWIRE_DEVICE_CORE_ADDRESS_H

#include "device/core/platform.h"

namespace tilewire::device {

TILEWIRE_INLINE int64_t toInteger(const void *address) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(address));
}

TILEWIRE_INLINE bool contains(const TilewireSegment &segment, const void *address, size_t bytes) {
  const auto offset = static_cast<uint64_t>(toInteger(address)) - toInteger(segment.base);
  return offset < segment.bytes && bytes <= segment.bytes - offset;
}

template <class Platform>
TILEWIRE_INLINE bool isPe(Platform platform, int pe) {
  return static_cast<uint32_t>(pe) < static_cast<uint32_t>(platform.state().n_pes);
}

template <class Platform>
TILEWIRE_INLINE void checkPe(Platform platform, int pe) {
  check(platform, isPe(platform, pe), Fault::PeOutOfRange, pe, platform.state().n_pes);
}

template <class Platform, class T>
TILEWIRE_INLINE void checkAligned(Platform platform, const T *address) {
  check(platform, toInteger(address) % sizeof(T) == 0, Fault::Misaligned, toInteger(address),
        sizeof(T));
}

// The size of `count` elements, which no address space can hold if `count` was negative.
template <class Platform>
TILEWIRE_INLINE size_t bytesOf(Platform platform, size_t count, size_t width = 1) {
  check(platform, count < size_t{1} << 56, Fault::InvalidCount, static_cast<int64_t>(count));
  return count * width;
}

// What to add to a heap address to reach `pe`, or TILEWIRE_UNMAPPED if there is no such mapping.
template <class Platform>
TILEWIRE_INLINE int64_t heapOffset(Platform platform, int pe) {
  return isPe(platform, pe) ? platform.state().heap.offsets[pe] : int64_t{TILEWIRE_UNMAPPED};
}

// The same for `bytes` of any symmetric memory at `address`.
template <class Platform>
TILEWIRE_INLINE int64_t offsetOf(Platform platform, const void *address, size_t bytes, int pe) {
  const TilewireState &state = platform.state();
  checkPe(platform, pe);
  const bool inHeap = contains(state.heap, address, bytes);
  if constexpr (Platform::kHasGlobals) {
    if (!inHeap && contains(state.globals, address, bytes))
      return state.globals.offsets[pe];
  }
  check(platform, inHeap, Fault::NotSymmetric, toInteger(address), static_cast<int64_t>(bytes));
  return state.heap.offsets[pe];
}

template <class T>
TILEWIRE_INLINE T *advance(T *address, int64_t bytes) {
  // Through an integer, since the result is in another object than `address`.
  return reinterpret_cast<T *>(toInteger(address) + bytes);
}

// As offsetOf, but also for a PE whose heap is mapped although the network carries its traffic.
template <class Platform>
TILEWIRE_INLINE int64_t mappingOf(Platform platform, const void *address, size_t bytes, int pe) {
  const int64_t offset = offsetOf(platform, address, bytes, pe);
  if constexpr (Platform::Network::kPresent) {
    if (offset == TILEWIRE_UNMAPPED && contains(platform.state().heap, address, bytes))
      return Platform::Network::mappedOffset(platform, pe);
  }
  return offset;
}

// The object on `pe` as this PE can load and store it, or null if `pe` is not mapped.
template <class Platform, class T>
TILEWIRE_INLINE T *remotePointer(Platform platform, T *address, int pe) {
  const int64_t offset = mappingOf(platform, address, 0, pe);
  return offset == TILEWIRE_UNMAPPED ? nullptr : advance(address, offset);
}

// As remotePointer, but also null for memory that is not symmetric, as the SHMEM libraries have it.
template <class Platform, class T>
TILEWIRE_INLINE T *remotePointerOrNull(Platform platform, T *address, int pe) {
  const TilewireState &state = platform.state();
  if (pe == state.pe)
    return address;
  const bool symmetric = contains(state.heap, address, 0) ||
                         (Platform::kHasGlobals && contains(state.globals, address, 0));
  return symmetric ? remotePointer(platform, address, pe) : nullptr;
}

// As offsetOf, where only mapped PEs can be reached.
template <class Platform>
TILEWIRE_INLINE int64_t mappedOffsetOf(Platform platform, const void *address, size_t bytes,
                                       int pe) {
  if constexpr (requires { Platform::uncheckedOffset(pe); }) {
    // One branch stands for all the faults, since on a GPU each would add to a signal's latency.
    const bool isKnown = isPe(platform, pe);
    const bool inHeap = contains(platform.state().heap, address, bytes);
    const int64_t offset = Platform::uncheckedOffset(pe);
    if (isKnown && inHeap && offset != TILEWIRE_UNMAPPED) [[likely]]
      return offset;
    offsetOf(platform, address, bytes, pe);
    platform.fail(Fault::Unreachable, pe, 0);
  } else {
    const int64_t offset = offsetOf(platform, address, bytes, pe);
    check(platform, offset != TILEWIRE_UNMAPPED, Fault::Unreachable, pe);
    return offset;
  }
}

// Calls `mapped` with the object's address on `pe`, or else `network` with the network's type.
template <class Platform, class T, class Mapped, class Networked>
TILEWIRE_INLINE auto reach(Platform platform, T *address, size_t bytes, int pe, Mapped mapped,
                           Networked network) {
  int64_t offset = 0;
  if constexpr (Platform::Network::kPresent) {
    offset = offsetOf(platform, address, bytes, pe);
    if (offset == TILEWIRE_UNMAPPED)
      return network(typename Platform::Network{});
  } else {
    offset = mappedOffsetOf(platform, address, bytes, pe);
  }
  return mapped(advance(address, offset));
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_ADDRESS_H
