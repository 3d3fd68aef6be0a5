#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_CHECK_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_CHECK_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// Adds the submodule `check`, through which Python tells the checker what only it can see.
void bindCheck(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_CHECK_H
