// CUDA's description of a launch that may start while the kernel before it still runs.

#ifndef TILEWIRE_RUNTIME_DRIVER_CUDA_EARLY_LAUNCH_H
#define TILEWIRE_RUNTIME_DRIVER_CUDA_EARLY_LAUNCH_H

#include "runtime/driver/gpu/driver.h"

#include <array>

namespace tilewire::gpu {

struct EarlyLaunch {
  struct Attribute {
    int programmaticSerialization = 6;
    alignas(8) std::array<int, 16> isAllowed{1};
  };

  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  Stream stream;
  const Attribute *attributes;
  unsigned attributeCount = 1;
};

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_CUDA_EARLY_LAUNCH_H
