#include "python/bindings/runtime/gpu.h"

#include "device/core/address.h"
#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/pe/current.h"
#include "runtime/pe/host_platform.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

using gpu::GpuPe;
using gpu::requireGpu;
using Waits = nb::call_guard<nb::gil_scoped_release>;
using Activity = gpu::LaunchGate::Activity;

char *toPointer(uintptr_t address) { return reinterpret_cast<char *>(address); }

GpuPe *currentGpu() { return currentPe() != nullptr ? currentPe()->gpu.get() : nullptr; }

// The vendor, the ordinal, the PE's own stream or 0, and its multiprocessors.
std::optional<std::tuple<std::string, int, uintptr_t, int>> describeGpu() {
  const GpuPe *pe = currentGpu();
  if (pe == nullptr)
    return std::nullopt;
  const gpu::Gpu &own = pe->gpu();
  return std::tuple(nameOf(own.driver.vendor), own.ordinal, reinterpret_cast<uintptr_t>(own.stream),
                    own.multiprocessors);
}

// The tensor keeps every PE's heap mapped, so it stays safe to read after finalize.
nb::ndarray<nb::pytorch, uint8_t> view(const char *function, uintptr_t address, size_t bytes,
                                       int peer) {
  using Memory = std::shared_ptr<HeapMemory>;
  const GpuPe &pe = requireGpu(function);
  const HostPlatform platform(pe.state(), function);
  const int64_t offset = device::mappingOf(platform, toPointer(address), bytes, peer);
  if (offset == TILEWIRE_UNMAPPED)
    throw std::invalid_argument(function + (": PE " + std::to_string(peer)) + " is not mapped");
  char *remote = toPointer(address + offset);
  const nb::capsule owner(new Memory(pe.memory()),
                          [](void *memory) noexcept { delete static_cast<Memory *>(memory); });
  const bool isCuda = pe.gpu().driver.vendor == gpu::Vendor::Cuda;
  return {remote,
          {bytes},
          owner,
          {},
          nb::dtype<uint8_t>(),
          isCuda ? nb::device::cuda::value : nb::device::rocm::value,
          pe.gpu().ordinal};
}

void bindDevice(nb::module_ &module) {
  module.def(
      "attach",
      [](const std::string &name, size_t heapBytes) {
        gpu::attachDevice(requirePe("init"), name, heapBytes);
      },
      Waits());
  module.def("count", [](const std::string &name) {
    const bool isCuda = gpu::parseDevice(name).value().vendor == gpu::Vendor::Cuda;
    return (isCuda ? gpu::cudaDriver() : gpu::hipDriver()).devices;
  });
  module.def("is_gpu", [](const std::string &name) { return gpu::parseDevice(name).has_value(); });
  module.def("describe", describeGpu);
  module.def("enter", [] { requireGpu("init").gpu().enter(); });
  module.def(
      "synchronize", [] { requireGpu("synchronize").synchronize(); }, Waits());
  module.def(
      "finish", [] { requireGpu("finalize").finish(); }, Waits());
  module.def("view", view);
  // The result may be called from any thread, even once the PE has gone.
  module.def("wait_stopper", []() -> std::function<void(const std::string &)> {
    return [pe = std::weak_ptr(requirePe("wait_stopper").gpu)](const std::string &why) {
      if (const std::shared_ptr<GpuPe> alive = pe.lock())
        alive->stopWaits(why);
    };
  });
}

void bindKernels(nb::module_ &module) {
  module.def(
      "init_module",
      [](uintptr_t handle) { return requireGpu("init_module").initModule(toPointer(handle)); },
      Waits());
  nb::enum_<Activity>(module, "Activity")
      .value("OTHER", Activity::Other)
      .value("COMPILING", Activity::Compiling)
      .value("LOADING", Activity::Loading);
  module.def("set_activity", [](Activity activity) {
    if (GpuPe *pe = currentGpu())
      pe->setActivity(activity);
  });
  nb::class_<gpu::Kernel>(module, "Kernel")
      .def("__init__",
           [](gpu::Kernel *self, const std::string &key, const nb::bytes &image,
              const std::string &name, int threads, int sharedBytes, bool waits,
              bool hasGridBarrier) {
             new (self) gpu::Kernel{
                 key,           {image.c_str(), image.size()}, name, threads, sharedBytes, waits,
                 hasGridBarrier};
           })
      .def(
          "begin_launch",
          [](const gpu::Kernel &self, uint64_t programs, uintptr_t stream, std::vector<int> team) {
            return reinterpret_cast<uintptr_t>(
                requireGpu(self.name.c_str())
                    .beginLaunch(self, programs, toPointer(stream), std::move(team)));
          },
          Waits())
      .def(
          "end_launch",
          [](const gpu::Kernel &self, uintptr_t stream) {
            requireGpu(self.name.c_str()).endLaunch(self, toPointer(stream));
          },
          Waits());
}

void bindStreams(nb::module_ &module) {
  module.def(
      "barrier",
      [](uintptr_t stream, int team) {
        requireGpu("barrier_on_stream").barrierOnStream(toPointer(stream), team);
      },
      Waits());
  module.def(
      "put",
      [](uintptr_t stream, uintptr_t dest, uintptr_t source, size_t bytes, int pe) {
        requireGpu("put_on_stream")
            .putOnStream(toPointer(stream), toPointer(dest), toPointer(source), bytes, pe);
      },
      Waits());
  module.def(
      "get",
      [](uintptr_t stream, uintptr_t dest, uintptr_t source, size_t bytes, int pe) {
        requireGpu("get_on_stream")
            .getOnStream(toPointer(stream), toPointer(dest), toPointer(source), bytes, pe);
      },
      Waits());
  module.def(
      "signal",
      [](uintptr_t stream, uintptr_t address, size_t bytes, uint64_t value, int op, int pe) {
        requireGpu("signal_on_stream")
            .signalOnStream(toPointer(stream), toPointer(address), bytes, value, op, pe);
      },
      Waits());
  module.def(
      "wait",
      [](uintptr_t stream, uintptr_t address, size_t bytes, bool isSigned, int compare,
         uint64_t value) {
        requireGpu("wait_on_stream")
            .waitOnStream(toPointer(stream), toPointer(address), bytes, isSigned, compare, value);
      },
      Waits());
}

} // namespace

void bindGpu(nb::module_ &parent) {
  nb::module_ module = parent.def_submodule("gpu");
  // Triton keeps its kernels, and so ours, until the process ends.
  nb::set_leak_warnings(false);
  bindDevice(module);
  bindKernels(module);
  bindStreams(module);
}

} // namespace tilewire::python
