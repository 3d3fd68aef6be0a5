// The one place that chooses drivers.

#ifndef TILEWIRE_RUNTIME_DRIVER_SELECT_H
#define TILEWIRE_RUNTIME_DRIVER_SELECT_H

#include "runtime/driver/cpu/cpu_driver.h"
#include "runtime/pe/current.h"

namespace tilewire {

// Runs kernels on the CPU. It is the checked driver if TILEWIRE_CHECK was 1 when the runtime was
// loaded.
extern const CpuDriver &hostDriver;

// Joins the job that the environment describes, unless there is a current PE already.
Pe &initialize(size_t heapBytes = 0);
// Joins a job as `joinJob` does.
Pe &initialize(const Identity &identity, const Settings &settings);

// A device's name is "cpu", "cuda" or "hip". The last two may end in ":N" to choose a GPU, and
// otherwise the PEs of a machine take its GPUs in turn. Any other name is an error.
bool isGpu(std::string_view device);
int countGpus(std::string_view device);
// Collective: gives the PE this device if it is a GPU, unless the PE has one already.
void attachDevice(Pe &pe, std::string_view device, size_t heapBytes);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_SELECT_H
