// What `tilewire run` asks of the checker, through the environment.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_OPTIONS_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_OPTIONS_H

#include "runtime/base/settings.h"

namespace tilewire::check {

// Read when the runtime is loaded.
extern const bool isEnabled;

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_OPTIONS_H
