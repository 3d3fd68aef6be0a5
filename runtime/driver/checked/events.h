// Order that hosts make by other means than the device library, such as torch.distributed. An
// event has a name that is the same on every PE. Its sources release it, and its readers acquire
// what all of them knew. No event completes a put.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_EVENTS_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_EVENTS_H

#include "runtime/driver/checked/checker.h"

namespace tilewire::check {

// The event is forgotten once `readers` have acquired it.
void releaseEvent(Checker &checker, std::string_view name, int readers);

// Comes before the host blocks in another library until `sources` have released the event. Under a
// seed, the other PEs go on meanwhile.
void expectEvent(Checker &checker, std::string_view name, int sources);

// Acquires nothing unless `sources` have released it.
void acquireEvent(Checker &checker, std::string_view name, int sources);

// Gives the calling thread an agent of its own, until it ends. See `Checker::background`.
void workInBackground(Checker &checker, const std::string &name);

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_EVENTS_H
