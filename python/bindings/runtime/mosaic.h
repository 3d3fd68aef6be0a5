// Binds reference execution of Mosaic GPU kernels.

#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_MOSAIC_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_MOSAIC_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

void bindMosaic(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_MOSAIC_H
