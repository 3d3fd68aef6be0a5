// A Mosaic GPU kernel that was compiled for a GPU, and that CUDA's driver launches.

#ifndef TILEWIRE_RUNTIME_DRIVER_CUDA_SAVED_KERNEL_H
#define TILEWIRE_RUNTIME_DRIVER_CUDA_SAVED_KERNEL_H

#include "abi/mosaic_gpu_kernel.h"
#include "runtime/driver/gpu/trap_record.h"
#include "runtime/executable/executable.h"

#include <array>
#include <atomic>
#include <map>
#include <mutex>

namespace tilewire::gpu {
class GpuPe;
} // namespace tilewire::gpu

namespace tilewire::mosaic {

// A launch goes to the calling thread's context, or else to the primary one of the arrays' GPU.
class SavedKernel final : public Executable {
public:
  // Reads a file in the form of abi/mosaic_gpu_kernel.h. This needs no GPU.
  explicit SavedKernel(std::string_view file);
  ~SavedKernel() override;

  std::string target, ptx, cubin;
  int64_t sharedBytes;

private:
  struct Loaded {
    gpu::Module module = nullptr;
    gpu::Function function = nullptr;
    gpu::TrapNumbers traps;
  };

  void run(const Launch &launch) const override;
  [[nodiscard]] int enterDevice(std::span<const TilewireMosaicArray> arrays) const;
  [[nodiscard]] Loaded loadOn(int device, gpu::GpuPe *pe) const;
  [[nodiscard]] int start(gpu::Function function, gpu::Stream stream, void **arguments) const;

  int64_t capability;
  std::array<int64_t, 3> grid, cluster, block;
  // As in JAX, such a kernel may start while the one before it still runs.
  bool awaitsEarlierKernels;
  // Why it may trap, each with its place and with "{}" for a value.
  std::vector<std::string> traps;
  std::vector<TensorMap> tensorMaps;

  // A graph may be replayed after the kernel is gone, so its code then stays on the GPU.
  mutable std::atomic<bool> isInGraph = false;
  mutable std::mutex mutex;
  // The key is the identifier of a context, which unlike its address is never used again.
  mutable std::map<unsigned long long, Loaded> loaded;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_CUDA_SAVED_KERNEL_H
