// NVSHMEM's constants. MORI numbers its signal operations in the same way.

#ifndef TILEWIRE_DEVICE_FACADES_NVSHMEM_H
#define TILEWIRE_DEVICE_FACADES_NVSHMEM_H

#include "device/facades/native.h"

#include <tilewire/device.h>

namespace tilewire::device::nvshmem {

// Only two of the comparisons have traded places.
template <class Platform>
TILEWIRE_INLINE Compare compare(Platform platform, int code) {
  if (code == NVSHMEM_CMP_LE)
    return Compare::LessEqual;
  return code == NVSHMEM_CMP_GE ? Compare::GreaterEqual : native::compare(platform, code);
}

template <class Platform>
TILEWIRE_INLINE SignalOp signalOp(Platform platform, int code) {
  check(platform, code == NVSHMEM_SIGNAL_SET || code == NVSHMEM_SIGNAL_ADD, Fault::InvalidSignalOp,
        code);
  return code == NVSHMEM_SIGNAL_SET ? SignalOp::Set : SignalOp::Add;
}

} // namespace tilewire::device::nvshmem

#endif // TILEWIRE_DEVICE_FACADES_NVSHMEM_H
