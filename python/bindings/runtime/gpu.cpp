#include "python/bindings/runtime/bindings.h"

#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/driver/select.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

using gpu::currentGpu;
using gpu::GpuPe;
using gpu::requireGpu;
using Activity = gpu::LaunchGate::Activity;

// The vendor, the ordinal, the PE's own stream or 0, and its multiprocessors.
std::optional<std::tuple<std::string, int, uintptr_t, int>> describeGpu() {
  const GpuPe *pe = currentGpu();
  if (pe == nullptr)
    return std::nullopt;
  const gpu::Gpu &own = pe->gpu();
  return std::tuple(nameOf(own.driver.vendor), own.ordinal, reinterpret_cast<uintptr_t>(own.stream),
                    own.multiprocessors);
}

void bindDevice(nb::module_ &module) {
  module.def(
      "attach",
      [](const std::string &name, size_t heapBytes) {
        attachDevice(requirePe("init"), name, heapBytes);
      },
      Waits());
  module.def("count", countGpus);
  module.def("is_gpu", isGpu);
  module.def("describe", describeGpu);
  module.def("enter", [] { requireGpu("init").gpu().enter(); });
  module.def("synchronize", [] { requireGpu("synchronize").synchronize(); }, Waits());
  module.def("finish", [] { requireGpu("finalize").finish(); }, Waits());
  // The result may be called from any thread, even once the PE has gone.
  module.def("wait_stopper", []() -> std::function<void(const std::string &)> {
    return [pe = std::weak_ptr(requirePe("wait_stopper").gpu)](const std::string &why) {
      if (const std::shared_ptr<Device> alive = pe.lock())
        static_cast<GpuPe &>(*alive).stopWaits(why);
    };
  });
}

void createKernel(gpu::Kernel *self, const std::string &key, const nb::bytes &image,
                  const std::string &name, int threads, int sharedBytes, bool canWait,
                  bool hasGridBarrier) {
  new (self) gpu::Kernel;
  self->key = key;
  self->image.assign(image.c_str(), image.size());
  self->name = name;
  self->threads = threads;
  self->sharedBytes = sharedBytes;
  self->needs.canWait = canWait;
  self->needs.allResident = hasGridBarrier;
}

void launchKernel(const gpu::Kernel &kernel, std::array<int32_t, 3> grid, uintptr_t stream,
                  const std::vector<int> &team, const std::function<void(uintptr_t)> &enqueue) {
  dispatch(kernel, {.grid = grid, .stream = toPointer(stream), .team = team, .enqueue = &enqueue});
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
      .def("__init__", createKernel)
      .def("launch", launchKernel, Waits(), "`enqueue` takes the handle of the PE's function.");
  module.def(
      "barrier_on_stream",
      [](uintptr_t stream, int team) {
        requireGpu("barrier_on_stream").barrierOnStream(toPointer(stream), team);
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
}

} // namespace tilewire::python
