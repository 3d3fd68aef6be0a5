// Reads the file of abi/mosaic_gpu_kernel.h. It needs no GPU.

#ifndef TILEWIRE_RUNTIME_DRIVER_CUDA_SAVED_KERNEL_H
#define TILEWIRE_RUNTIME_DRIVER_CUDA_SAVED_KERNEL_H

#include "abi/mosaic_gpu_kernel.h"

#include <array>
#include <string>

namespace tilewire::mosaic {

struct SavedKernel {
  struct Parameter {
    [[nodiscard]] int64_t bytes() const;

    // Empty if the kernel does not use it.
    std::string element;
    int64_t bits;
    std::vector<int64_t> shape;
  };

  // Throws a std::invalid_argument for another kind of file, another version, or damage.
  explicit SavedKernel(std::string_view file);

  // What errors call an argument.
  [[nodiscard]] std::string subject(size_t index) const;

  std::string name, target;
  int64_t capability;
  std::array<int64_t, 3> grid, cluster, block;
  int64_t sharedBytes;
  bool isOpenEnded;
  std::vector<Parameter> parameters;
  int64_t inputs, semaphores;
  // Pairs of an input and the output, counted from the first, that takes its place.
  std::vector<int64_t> aliases;
  int64_t leastPes, mostPes;
  bool canWait;
  // The parameters of which it reaches other PEs' copies.
  std::vector<int64_t> symmetric;
  // Why it may trap, each with its place and with "{}" for a value.
  std::vector<std::string> traps;
  std::vector<TensorMap> tensorMaps;
  std::string ptx, cubin;
};

} // namespace tilewire::mosaic

#endif // TILEWIRE_RUNTIME_DRIVER_CUDA_SAVED_KERNEL_H
