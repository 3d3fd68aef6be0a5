// The errors that device code can find. A fault is a code and two numbers, so that a GPU can leave
// the wording to its host.

#ifndef TILEWIRE_DEVICE_CORE_FAULT_H
#define TILEWIRE_DEVICE_CORE_FAULT_H

#include <stdint.h>

namespace tilewire::device {

enum class Fault : uint8_t {
  NotInitialised,
  PeOutOfRange,
  NotSymmetric,
  Unreachable,
  Misaligned,
  InvalidTeam,
  InvalidCompare,
  InvalidSignalOp,
  InvalidAtomicOp,
  InvalidWidth,
  InvalidCount,
  NetworkFailed,
};

// A printf format for the function's name and the two numbers, as `long long`.
constexpr const char *formatOf(Fault fault) {
  switch (fault) {
  case Fault::NotInitialised:
    return "%s: called before init or after finalize. Call tilewire.init() first.";
  case Fault::PeOutOfRange:
    return "%s: PE %lld is out of range in a job of %lld PEs";
  case Fault::NotSymmetric:
    return "%s: address 0x%llx (%lld bytes) is not symmetric memory. Allocate it with "
           "tilewire.zeros().";
  case Fault::Unreachable:
    return "%s: PE %lld is not mapped, and this device library was built without a network";
  case Fault::Misaligned:
    return "%s: address 0x%llx is misaligned for an atomic access of %lld bytes";
  case Fault::InvalidTeam:
    return "%s: %lld is not a team that this PE belongs to";
  case Fault::InvalidCompare:
    return "%s: %lld is not a comparison";
  case Fault::InvalidSignalOp:
    return "%s: %lld is not a signal operation";
  case Fault::InvalidAtomicOp:
    return "%s: %lld is not an atomic operation";
  case Fault::InvalidWidth:
    return "%s: an atomic has 4 or 8 bytes, not %lld";
  case Fault::InvalidCount:
    return "%s: the count %lld is negative or too large";
  case Fault::NetworkFailed:
    return "%s: the network has failed, and with it the queue to PE %lld (syndrome 0x%llx)";
  }
  return "%s: failed";
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_FAULT_H
