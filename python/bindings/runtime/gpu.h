#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_GPU_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_GPU_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// A PE's GPU, its kernels, and the calls that a stream orders.
void bindGpu(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_GPU_H
