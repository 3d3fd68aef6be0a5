// Runs a launch under the checker: on the launching thread alone, with a fiber for each live
// program.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_CHECKED_RUNNER_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_CHECKED_RUNNER_H

#include "runtime/driver/checked/options.h"
#include "runtime/driver/cpu/active_launch.h"

#include <vector>

namespace tilewire::check {

struct Argument;

// The pointer arguments of the calling thread's next launch.
void describeNextLaunch(std::vector<Argument> arguments);

void runChecked(ActiveLaunch &launch);

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_CHECKED_RUNNER_H
