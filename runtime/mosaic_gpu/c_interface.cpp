#include "runtime/mosaic_gpu/gpu_kernel.h"

#include <tilewire/mosaic_gpu.h>

struct TilewireMosaicGpuKernel : tilewire::mosaic::GpuKernel {
  using GpuKernel::GpuKernel;
};

namespace {

thread_local std::string latestError;

} // namespace

TilewireMosaicGpuKernel *tilewire_mosaic_gpu_load(const char *file, size_t bytes) try {
  return new TilewireMosaicGpuKernel(std::string_view(file, bytes));
} catch (const std::exception &error) {
  latestError = error.what();
  return nullptr;
}

void tilewire_mosaic_gpu_unload(TilewireMosaicGpuKernel *kernel) { delete kernel; }

int tilewire_mosaic_gpu_launch(const TilewireMosaicGpuKernel *kernel,
                               const TilewireMosaicArray *arrays, size_t count, void *stream) try {
  if (kernel == nullptr)
    throw std::invalid_argument("the kernel to launch is null");
  kernel->launch({arrays, count}, stream);
  return 0;
} catch (const std::exception &error) {
  latestError = error.what();
  return 1;
}

const char *tilewire_mosaic_gpu_error() { return latestError.c_str(); }
