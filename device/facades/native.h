// The constants of the native interface, which are also ACLSHMEM's.

#ifndef TILEWIRE_DEVICE_FACADES_NATIVE_H
#define TILEWIRE_DEVICE_FACADES_NATIVE_H

#include "device/core/platform.h"

namespace tilewire::device::native {

template <auto Last, class Platform>
TILEWIRE_INLINE auto upTo(Platform platform, int code, Fault fault) {
  check(platform, code >= 0 && code <= static_cast<int>(Last), fault, code);
  return static_cast<decltype(Last)>(code);
}

template <class Platform>
TILEWIRE_INLINE Compare compare(Platform platform, int code) {
  return upTo<Compare::LessEqual>(platform, code, Fault::InvalidCompare);
}

template <class Platform>
TILEWIRE_INLINE SignalOp signalOp(Platform platform, int code) {
  return upTo<SignalOp::Add>(platform, code, Fault::InvalidSignalOp);
}

template <class Platform>
TILEWIRE_INLINE AtomicOp atomicOp(Platform platform, int code) {
  return upTo<AtomicOp::Fetch>(platform, code, Fault::InvalidAtomicOp);
}

// The operations that make sense without their result.
template <class Platform>
TILEWIRE_INLINE AtomicOp postedOp(Platform platform, int code) {
  return upTo<AtomicOp::Xor>(platform, code, Fault::InvalidAtomicOp);
}

} // namespace tilewire::device::native

#endif // TILEWIRE_DEVICE_FACADES_NATIVE_H
