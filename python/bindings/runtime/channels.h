#ifndef TILEWIRE_PYTHON_BINDINGS_RUNTIME_CHANNELS_H
#define TILEWIRE_PYTHON_BINDINGS_RUNTIME_CHANNELS_H

#include <nanobind/nanobind.h>

namespace tilewire::python {

// Adds Messenger, Channel and Transfer.
void bindChannels(nanobind::module_ &module);

} // namespace tilewire::python

#endif // TILEWIRE_PYTHON_BINDINGS_RUNTIME_CHANNELS_H
