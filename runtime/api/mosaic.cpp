// <tilewire/mosaic.h> and <tilewire/mosaic_gpu.h>. A kernel's handle is its Executable.

#include "runtime/base/error.h"
#include "runtime/driver/cuda/saved_kernel.h"
#include "runtime/driver/reference/program.h"

#include <tilewire/mosaic_gpu.h>

using namespace tilewire;

namespace {

template <class Handle, class Kernel>
Handle *loadAs(const char *file, size_t bytes) {
  Executable *kernel = nullptr;
  catchError([&] { kernel = new Kernel(std::string_view(file, bytes)); });
  return reinterpret_cast<Handle *>(kernel);
}

int dispatchHandle(const void *handle, const Launch &launch) {
  const auto failure = catchError([&] {
    if (handle == nullptr)
      throw Error(Error::Invalid, "the kernel to launch is null");
    dispatch(*static_cast<const Executable *>(handle), launch);
  });
  return failure ? 1 : 0;
}

} // namespace

TilewireMosaicKernel *tilewire_mosaic_load(const char *program, size_t bytes) {
  return loadAs<TilewireMosaicKernel, mosaic::Program>(program, bytes);
}

TilewireMosaicGpuKernel *tilewire_mosaic_gpu_load(const char *file, size_t bytes) {
  return loadAs<TilewireMosaicGpuKernel, mosaic::SavedKernel>(file, bytes);
}

void tilewire_mosaic_unload(TilewireMosaicKernel *kernel) {
  delete reinterpret_cast<Executable *>(kernel);
}

void tilewire_mosaic_gpu_unload(TilewireMosaicGpuKernel *kernel) {
  delete reinterpret_cast<Executable *>(kernel);
}

int tilewire_mosaic_run(const TilewireMosaicKernel *kernel, const TilewireMosaicArray *arrays,
                        size_t count) {
  return dispatchHandle(kernel, {.arrays = {arrays, count}});
}

int tilewire_mosaic_gpu_launch(const TilewireMosaicGpuKernel *kernel,
                               const TilewireMosaicArray *arrays, size_t count, void *stream) {
  return dispatchHandle(kernel, {.arrays = {arrays, count}, .stream = stream});
}

const char *tilewire_mosaic_error() { return lastError(); }

const char *tilewire_mosaic_gpu_error() { return lastError(); }
