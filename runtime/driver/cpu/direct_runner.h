// Runs each program to its end on the thread's own stack.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_DIRECT_RUNNER_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_DIRECT_RUNNER_H

#include "runtime/driver/cpu/active_launch.h"

namespace tilewire {

// For a kernel whose programs never wait for each other, or a grid of one program.
void runDirectly(ActiveLaunch &launch);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_DIRECT_RUNNER_H
