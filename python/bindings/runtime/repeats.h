// The short way for a collective like an earlier one, on a CPU. In Python, reading a tensor's
// shape, type and address takes longer than a small all-reduce does.

#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_REPEATS_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_REPEATS_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

void bindRepeats(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_REPEATS_H
