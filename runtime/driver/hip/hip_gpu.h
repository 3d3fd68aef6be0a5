#ifndef TILEWIRE_RUNTIME_DRIVER_HIP_HIP_GPU_H
#define TILEWIRE_RUNTIME_DRIVER_HIP_HIP_GPU_H

#include "runtime/driver/gpu/gpu.h"

namespace tilewire::gpu {

const Driver &hipDriver();
// Opens the whole GPU, and enters it.
std::shared_ptr<Gpu> openHip(int ordinal);

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_HIP_HIP_GPU_H
