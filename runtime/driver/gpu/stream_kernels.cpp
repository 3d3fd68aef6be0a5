#include "runtime/driver/gpu/stream_kernels.h"

#include <dlfcn.h>
#include <fstream>
#include <sstream>

#include "runtime/base/error.h"

namespace tilewire::gpu {

Function findFunction(const Driver &driver, Module module, const char *name) {
  Function function = nullptr;
  driver.check(driver.findFunction(&function, module, name), std::string("find kernel ") + name);
  return function;
}

std::string StreamKernels::image(Vendor vendor, bool hasNetwork) {
  Dl_info runtime{};
  dladdr(reinterpret_cast<void *>(&findFunction), &runtime);
  std::string path = runtime.dli_fname;
  path = path.substr(0, path.rfind('/') + 1) + "tilewire_streams." +
         (hasNetwork ? "network." : "p2p.") + nameOf(vendor);
  const std::ifstream file(path, std::ios::binary);
  if (!file)
    throw Error("this build has no GPU kernels: ", path, " is missing");
  std::ostringstream contents;
  contents << file.rdbuf();
  return contents.str();
}

StreamKernels::StreamKernels(const Driver &driver, Module module)
    : driver(driver), barrierKernel(findFunction(driver, module, "tilewire_stream_barrier")),
      quietKernel(findFunction(driver, module, "tilewire_stream_quiet")),
      putKernel(findFunction(driver, module, "tilewire_stream_put")),
      getKernel(findFunction(driver, module, "tilewire_stream_get")),
      signalKernel(findFunction(driver, module, "tilewire_stream_signal")),
      addKernel(findFunction(driver, module, "tilewire_stream_add")),
      waitKernel(findFunction(driver, module, "tilewire_stream_wait")) {}

void StreamKernels::barrier(Stream stream, int team) const {
  launch(barrierKernel, stream, {0, static_cast<uint64_t>(team), 0, 0});
}

void StreamKernels::quiet(Stream stream) const { launch(quietKernel, stream, {}); }

void StreamKernels::put(Stream stream, void *dest, const void *source, size_t bytes, int pe) const {
  launch(putKernel, stream,
         {reinterpret_cast<uintptr_t>(dest), reinterpret_cast<uintptr_t>(source), bytes,
          static_cast<uint64_t>(pe)});
}

void StreamKernels::get(Stream stream, void *dest, const void *source, size_t bytes, int pe) const {
  launch(getKernel, stream,
         {reinterpret_cast<uintptr_t>(dest), reinterpret_cast<uintptr_t>(source), bytes,
          static_cast<uint64_t>(pe)});
}

void StreamKernels::signal(Stream stream, void *address, size_t bytes, uint64_t value,
                           device::SignalOp op, int pe) const {
  launch(signalKernel, stream,
         {reinterpret_cast<uintptr_t>(address), value, op == device::SignalOp::Add ? -bytes : bytes,
          static_cast<uint64_t>(pe)});
}

void StreamKernels::add(Stream stream, void *address, size_t bytes, uint64_t value) const {
  launch(addKernel, stream, {reinterpret_cast<uintptr_t>(address), value, bytes, 0});
}

void StreamKernels::wait(Stream stream, const void *address, size_t bytes, bool isSigned,
                         device::Compare compare, uint64_t value) const {
  launch(waitKernel, stream,
         {reinterpret_cast<uintptr_t>(address), value, isSigned ? -bytes : bytes,
          static_cast<uint64_t>(compare)});
}

void StreamKernels::launch(Function function, Stream stream, std::array<uint64_t, 4> words) const {
  std::array<void *, 4> arguments{&words[0], &words[1], &words[2], &words[3]};
  driver.check(driver.launch(function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr),
               "launch a kernel");
}

} // namespace tilewire::gpu
