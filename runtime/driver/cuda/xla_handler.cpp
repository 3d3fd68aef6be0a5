#include "runtime/driver/cuda/gpu_kernel.h"
#include "runtime/driver/reference/xla.h"

#include <tilewire/mosaic_gpu.h>

namespace tilewire::mosaic {
namespace {

// XLA does not say when an executable, or a graph of it, has gone. So a kernel stays loaded.
const GpuKernel &kernelOf(std::string_view file) {
  static std::mutex mutex;
  static auto &kernels = *new std::map<std::string, GpuKernel>;
  // These bytes hold the checksum of the rest.
  constexpr size_t kHeadBytes = 64;
  const std::string key = std::to_string(file.size()).append(file.substr(0, kHeadBytes));
  const std::scoped_lock lock(mutex);
  return kernels.try_emplace(key, file).first->second;
}

void launchForXla(const xla::CallFrame &frame) {
  const GpuKernel &kernel = kernelOf(xla::programOf(frame));
  kernel.launch(xla::arraysOf(frame, kernel.saved.parameters.size(), kernel.saved.isOpenEnded),
                xla::streamOf(frame));
}

} // namespace
} // namespace tilewire::mosaic

void *tilewire_mosaic_gpu_xla_handler(void *call_frame) {
  return tilewire::mosaic::xla::serve(call_frame, tilewire::mosaic::launchForXla, true);
}
