// From a caller's arrays to a run of a kernel.

#ifndef TILEWIRE_RUNTIME_DRIVER_REFERENCE_ARGUMENTS_H
#define TILEWIRE_RUNTIME_DRIVER_REFERENCE_ARGUMENTS_H

#include "runtime/driver/reference/program.h"

#include <tilewire/mosaic.h>

namespace tilewire::mosaic {

// The wrong number of arrays, or the wrong elements.
struct WrongType : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Throws a std::invalid_argument for arrays that do not fit, and a std::runtime_error with the
// report of a fault. `interrupted` is as for a launch.
void call(const Program &program, std::span<const TilewireMosaicArray> arrays,
          bool (*interrupted)() = nullptr);

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_REFERENCE_ARGUMENTS_H
