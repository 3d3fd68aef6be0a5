#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_JOB_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_JOB_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// Binds the calling thread's current PE: its job, heap and teams.
void bindJob(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_JOB_H
