// Each of these functions binds one part of the runtime, in the file of that name.

#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_BINDINGS_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_BINDINGS_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// A call that can wait releases the interpreter, since another thread may be the PE that it awaits,
// or may hold a lock that it needs while looking for Ctrl-C.
using Waits = nanobind::call_guard<nanobind::gil_scoped_release>;

inline char *toPointer(uintptr_t address) { return reinterpret_cast<char *>(address); }

void bindChannels(nanobind::module_ &module);
void bindCheck(nanobind::module_ &module);
void bindGpu(nanobind::module_ &parent);
void bindJob(nanobind::module_ &module);
void bindMosaic(nanobind::module_ &parent);
void bindRepeats(nanobind::module_ &module);
void bindStreams(nanobind::module_ &parent);
void bindWarmLaunch(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_BINDINGS_H
