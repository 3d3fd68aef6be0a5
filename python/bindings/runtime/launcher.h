#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_LAUNCHER_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_LAUNCHER_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// Adds Launcher, kernel_symbols and num_threads.
void bindLauncher(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_LAUNCHER_H
