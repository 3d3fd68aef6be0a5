#ifndef TILEWIRE_RUNTIME_DRIVER_CUDA_CUDA_GPU_H
#define TILEWIRE_RUNTIME_DRIVER_CUDA_CUDA_GPU_H

#include "runtime/driver/gpu/gpu.h"

namespace tilewire::gpu {

const Driver &cudaDriver();
// Opens the whole GPU, and enters it.
std::shared_ptr<Gpu> openCuda(int ordinal);

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_CUDA_CUDA_GPU_H
