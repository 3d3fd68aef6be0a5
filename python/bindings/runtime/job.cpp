#include "python/bindings/runtime/job.h"

#include "device/core/address.h"
#include "runtime/driver/gpu/gpu_pe.h"
#include "runtime/pe/current.h"
#include "runtime/pe/host_platform.h"
#include "runtime/transport/network.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace tilewire::python {
namespace {

// Another thread may be the PE that this one waits for.
using Waits = nb::call_guard<nb::gil_scoped_release>;

char *toPointer(uintptr_t address) { return reinterpret_cast<char *>(address); }

void raisePendingSignals() {
  if (!nb::is_alive() || PyGILState_GetThisThreadState() == nullptr)
    return;
  const nb::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
}

// The state whose heap the PE's kernels use.
const TilewireState &kernelState(const char *function) {
  Pe &pe = requirePe(function);
  return pe.gpu ? pe.gpu->state() : pe.state();
}

uintptr_t remoteAddress(const char *function, uintptr_t address, size_t bytes, int pe) {
  const HostPlatform platform(kernelState(function), function);
  const int64_t offset = device::mappingOf(platform, toPointer(address), bytes, pe);
  return offset == TILEWIRE_UNMAPPED ? 0 : address + offset;
}

// The array keeps every PE's heap mapped, so it stays safe to read after finalize.
nb::ndarray<nb::numpy, uint8_t> view(const char *function, uintptr_t address, size_t bytes,
                                     int pe) {
  using Memory = std::shared_ptr<HeapMemory>;
  const uintptr_t remote = remoteAddress(function, address, bytes, pe);
  if (remote == 0)
    throw std::invalid_argument(function + (": PE " + std::to_string(pe)) + " is not mapped");
  const nb::capsule owner(new Memory(requirePe(function).heap().memory()),
                          [](void *memory) noexcept { delete static_cast<Memory *>(memory); });
  return {toPointer(remote), {bytes}, owner};
}

// Before init, whether the job that the environment describes may.
bool usesNetwork() {
  if (Pe *pe = currentPe())
    return pe->network() != nullptr;
  return Settings::fromEnvironment().network.isForced() || launcherSpansMachines();
}

void bindLifetime(nb::module_ &module) {
  module.def("init", [](size_t heapBytes) { initialize(heapBytes); }, Waits());
  module.def(
      "init_by_id",
      [](const std::string &job, int pe, int nPes, size_t heapBytes) {
        initialize(identityFromJobId(job, pe, nPes), Settings::fromEnvironment(heapBytes));
      },
      Waits());
  module.def("finalize", finalize, Waits());
  module.def("unique_id", makeJobId);
  module.def("uses_network", usesNetwork);
  module.def("queues_per_pe", [] {
    const TilewireNetwork *network = kernelState("queues_per_pe").network;
    return network != nullptr ? network->queues_per_pe : 1;
  });
  module.def("describe_network",
             [] { return describeNetwork(Settings::fromEnvironment().network); });
  module.def("is_initialized", [] { return currentPe() != nullptr; });
  module.def("my_pe", [] { return requirePe("my_pe").myPe(); });
  module.def("n_pes", [] { return requirePe("n_pes").nPes(); });
  module.def(
      "pe_key", [] { return reinterpret_cast<uintptr_t>(currentPe()); },
      "Tells the process's live PEs apart. It is 0 outside a job.");
  module.def("state_block", [](const char *function) {
    return nb::bytes(&requirePe(function).state(), sizeof(TilewireState));
  });
}

void bindHeap(nb::module_ &module) {
  module.def(
      "allocate",
      [](const char *function, size_t bytes, size_t alignment) {
        Pe &pe = requirePe(function);
        return reinterpret_cast<uintptr_t>(pe.gpu ? pe.gpu->allocate(bytes, alignment)
                                                  : pe.heap().allocate(bytes, alignment));
      },
      Waits());
  module.def(
      "free",
      [](uintptr_t address) {
        Pe &pe = requirePe("free");
        pe.gpu ? pe.gpu->free(toPointer(address)) : pe.heap().free(toPointer(address));
      },
      Waits());
  module.def("is_symmetric", [](uintptr_t address) {
    return device::contains(kernelState("is_symmetric").heap, toPointer(address), 0);
  });
  module.def("heap_bytes", [] { return kernelState("heap_bytes").heap.bytes; });
  module.def("remote_address", remoteAddress);
  module.def("view", view);
}

void bindTeams(nb::module_ &module) {
  module.def(
      "barrier",
      [](int team) {
        Pe &pe = requirePe("barrier");
        pe.gpu ? pe.gpu->barrier(team) : pe.teams().barrier(team);
      },
      Waits());
  module.def("team_my_pe", [](int team) {
    return device::teamMyPe(HostPlatform(requirePe("team_my_pe").state(), ""), team);
  });
  module.def("team_n_pes", [](int team) {
    return device::teamNPes(HostPlatform(requirePe("team_n_pes").state(), ""), team);
  });
  module.def("team_translate_pe", [](int from, int pe, int to) {
    return requirePe("team_translate_pe").teams().translate(from, pe, to);
  });
  module.def(
      "team_split_strided",
      [](int parent, int start, int stride, int size) {
        Pe &pe = requirePe("team_split_strided");
        return pe.gpu ? pe.gpu->splitStrided(parent, start, stride, size)
                      : pe.teams().splitStrided(parent, start, stride, size);
      },
      Waits());
  module.def(
      "team_destroy",
      [](int team) {
        Pe &pe = requirePe("team_destroy");
        pe.gpu ? pe.gpu->destroyTeam(team) : pe.teams().destroy(team);
      },
      Waits());
  module.def(
      "all_gather",
      [](const char *function, int team, double value) {
        return requirePe(function).teams().allGather(team, value, function);
      },
      Waits());
}

} // namespace

void bindJob(nb::module_ &module) {
  setHostInterruptCheck(raisePendingSignals);
  bindLifetime(module);
  bindHeap(module);
  bindTeams(module);
}

} // namespace tilewire::python
