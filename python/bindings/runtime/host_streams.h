#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_HOST_STREAMS_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_HOST_STREAMS_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// Adds the submodule `host`.
void bindHostStreams(nanobind::module_ &parent);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_HOST_STREAMS_H
