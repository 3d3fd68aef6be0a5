// MORI's atomics, whose operation is an argument.

#ifndef TILEWIRE_DEVICE_FACADES_MORI_H
#define TILEWIRE_DEVICE_FACADES_MORI_H

#include "device/core/atomic.h"

#include <tilewire/device.h>

namespace tilewire::device::mori {

template <class Platform>
TILEWIRE_INLINE AtomicOp atomicOp(Platform platform, int code) {
  switch (code) {
  case MORI_AMO_SET:
  case MORI_AMO_SIGNAL:
  case MORI_SIGNAL_SET:
  case MORI_AMO_SWAP:
    return AtomicOp::Swap;
  case MORI_AMO_INC:
  case MORI_AMO_ADD:
  case MORI_SIGNAL_ADD:
  case MORI_AMO_FETCH_INC:
  case MORI_AMO_FETCH_ADD:
    return AtomicOp::Add;
  case MORI_AMO_AND:
  case MORI_AMO_FETCH_AND:
    return AtomicOp::And;
  case MORI_AMO_OR:
  case MORI_AMO_FETCH_OR:
    return AtomicOp::Or;
  case MORI_AMO_XOR:
  case MORI_AMO_FETCH_XOR:
    return AtomicOp::Xor;
  case MORI_AMO_COMPARE_SWAP:
    return AtomicOp::CompareSwap;
  default:
    check(platform, code == MORI_AMO_FETCH, Fault::InvalidAtomicOp, code);
    return AtomicOp::Fetch;
  }
}

template <class T>
TILEWIRE_INLINE T operand(int code, T value) {
  return code == MORI_AMO_INC || code == MORI_AMO_FETCH_INC ? T{1} : value;
}

template <class Platform, class T>
TILEWIRE_INLINE T fetch(Platform platform, T *dest, T value, T expected, int code, Route route) {
  return fetchAtomic(platform, atomicOp(platform, code), dest, operand(code, value), expected,
                     route);
}

template <class Platform, class T>
TILEWIRE_INLINE void post(Platform platform, T *dest, T value, int code, Route route) {
  check(platform, code != MORI_AMO_FETCH && code != MORI_AMO_COMPARE_SWAP, Fault::InvalidAtomicOp,
        code);
  postAtomic(platform, atomicOp(platform, code), dest, operand(code, value), route);
}

template <class Platform>
TILEWIRE_INLINE void postSized(Platform platform, void *dest, const void *value, size_t bytes,
                               int code, Route route) {
  check(platform, bytes == 4 || bytes == 8, Fault::InvalidWidth, static_cast<int64_t>(bytes));
  if (bytes == 4)
    post(platform, static_cast<uint32_t *>(dest), *static_cast<const uint32_t *>(value), code,
         route);
  else
    post(platform, static_cast<uint64_t *>(dest), *static_cast<const uint64_t *>(value), code,
         route);
}

} // namespace tilewire::device::mori

#endif // TILEWIRE_DEVICE_FACADES_MORI_H
