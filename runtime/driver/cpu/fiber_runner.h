// Runs programs as fibers, so that one can wait for any other whatever the number of threads.
//
// Programs start in grid order. A thread starts another only when all of its own are waiting, so a
// kernel that seldom waits uses one fiber for each thread.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_RUNNER_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_RUNNER_H

#include "runtime/driver/cpu/active_launch.h"

namespace tilewire {

void runOnFibers(ActiveLaunch &launch);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_FIBER_RUNNER_H
