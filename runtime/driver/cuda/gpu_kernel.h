// Launches a saved kernel through CUDA's driver.

#ifndef TILEWIRE_RUNTIME_DRIVER_CUDA_GPU_KERNEL_H
#define TILEWIRE_RUNTIME_DRIVER_CUDA_GPU_KERNEL_H

#include "runtime/driver/cuda/peers.h"
#include "runtime/driver/gpu/trap_record.h"

#include <tilewire/mosaic.h>

#include <map>
#include <mutex>
#include <span>

namespace tilewire::mosaic {

class GpuKernel {
public:
  explicit GpuKernel(std::string_view file) : saved(file) {}
  ~GpuKernel();

  // Queues it in the calling thread's context, or with none in the primary one of the arrays' GPU.
  // Throws a std::invalid_argument for arrays that do not fit, and a std::runtime_error if the GPU
  // or the job does not. Any thread may call this.
  void launch(std::span<const TilewireMosaicArray> arrays, gpu::Stream stream) const;

  const SavedKernel saved;

private:
  struct Loaded {
    gpu::Module module = nullptr;
    gpu::Function function = nullptr;
    gpu::TrapNumbers traps;
  };

  void checkArrays(std::span<const TilewireMosaicArray> arrays) const;
  [[nodiscard]] int enterDevice(std::span<const TilewireMosaicArray> arrays) const;
  [[nodiscard]] Loaded loadOn(int device, gpu::GpuPe *pe) const;

  mutable std::mutex mutex;
  // By the identifier of the context, which unlike its address is never used again.
  mutable std::map<unsigned long long, Loaded> loaded;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_CUDA_GPU_KERNEL_H
