#include "runtime/base/last_error.h"
#include "runtime/driver/cuda/gpu_kernel.h"

#include <tilewire/mosaic_gpu.h>

#include <stdexcept>

struct TilewireMosaicGpuKernel : tilewire::mosaic::GpuKernel {
  using GpuKernel::GpuKernel;
};

namespace {

thread_local tilewire::LastError lastError(1);

} // namespace

TilewireMosaicGpuKernel *tilewire_mosaic_gpu_load(const char *file, size_t bytes) {
  TilewireMosaicGpuKernel *kernel = nullptr;
  lastError.guard([&] { kernel = new TilewireMosaicGpuKernel(std::string_view(file, bytes)); });
  return kernel;
}

void tilewire_mosaic_gpu_unload(TilewireMosaicGpuKernel *kernel) { delete kernel; }

int tilewire_mosaic_gpu_launch(const TilewireMosaicGpuKernel *kernel,
                               const TilewireMosaicArray *arrays, size_t count, void *stream) {
  return lastError.guard([&] {
    if (kernel == nullptr)
      throw std::invalid_argument("the kernel to launch is null");
    kernel->launch({arrays, count}, stream);
  });
}

const char *tilewire_mosaic_gpu_error() { return lastError.text(); }
