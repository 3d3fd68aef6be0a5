// Launches the kernels of device/gpu/stream_kernels.cpp.

#ifndef TILEWIRE_RUNTIME_DRIVER_GPU_STREAM_KERNELS_H
#define TILEWIRE_RUNTIME_DRIVER_GPU_STREAM_KERNELS_H

#include "device/core/platform.h"
#include "runtime/driver/gpu/driver.h"

#include <array>

namespace tilewire::gpu {

class StreamKernels {
public:
  // Reads their image, which is installed beside the runtime.
  static std::string image(Vendor vendor, bool hasNetwork);

  StreamKernels(const Driver &driver, Module module);

  void barrier(Stream stream, int team) const;
  void quiet(Stream stream) const;
  // One thread copies, so these two are for PEs that a driver's copy cannot reach.
  void put(Stream stream, void *dest, const void *source, size_t bytes, int pe) const;
  void get(Stream stream, void *dest, const void *source, size_t bytes, int pe) const;
  void signal(Stream stream, void *address, size_t bytes, uint64_t value, device::SignalOp op,
              int pe) const;
  // `address` is already that on the other PE.
  void add(Stream stream, void *address, size_t bytes, uint64_t value) const;
  void wait(Stream stream, const void *address, size_t bytes, bool isSigned,
            device::Compare compare, uint64_t value) const;

private:
  void launch(Function function, Stream stream, std::array<uint64_t, 4> words) const;

  const Driver &driver;
  Function barrierKernel, quietKernel, putKernel, getKernel, signalKernel, addKernel, waitKernel;
};

Function findFunction(const Driver &driver, Module module, const char *name);

} // namespace tilewire::gpu

#endif // TILEWIRE_RUNTIME_DRIVER_GPU_STREAM_KERNELS_H
