// `kernel[grid](...)` for a call like an earlier one, with no Python on the way.
//
// This code never chooses a kernel. It reduces a call to a key, which tells apart any two calls
// that Triton specialises differently. Python gives a new key to Triton, and files the kernel that
// Triton ran under it, with guards: the state on which that choice rested. See
// python/tilewire/integrations/triton/warm_launch.py for the records that this code reads.

#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_WARM_LAUNCH_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_WARM_LAUNCH_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

void bindWarmLaunch(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_WARM_LAUNCH_H
