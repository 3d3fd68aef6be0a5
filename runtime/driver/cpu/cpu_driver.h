// Runs compiled kernels on the threads of this process.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_CPU_DRIVER_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_CPU_DRIVER_H

#include "runtime/base/error.h"
#include "runtime/executable/executable.h"

#include <tilewire/launch.h>

namespace tilewire {

class ActiveLaunch;
class Pe;

// A driver has no state and no destructor, so it still works in exit handlers.
class CpuDriver {
public:
  // Collective: gives a new PE this driver's device. A PE starts with that of this class.
  virtual void attach(Pe &pe) const {}
  // Runs the programs, and records a failure in `launch`.
  virtual void run(ActiveLaunch &launch) const;
};

// A kernel with the calling convention of abi/kernel_abi.h. The descriptor must outlive this.
class CpuKernel final : public Executable {
public:
  CpuKernel(const CpuDriver &driver, const TilewireKernel *descriptor,
            std::span<const std::byte> code = {})
      : descriptor(checked(descriptor)), code(code), driver(driver) {
    needs.canWait = (descriptor->flags & TILEWIRE_KERNEL_WAITS) != 0;
  }

  const TilewireKernel &descriptor;
  // The kernel's machine code, if it is known to hold no lock. An interrupt can then stop a program
  // at any instruction there, and otherwise only where it waits or calls `stopIfInterrupted`.
  const std::span<const std::byte> code;

private:
  static const TilewireKernel &checked(const TilewireKernel *kernel) {
    if (kernel != nullptr && kernel->abi_version != TILEWIRE_KERNEL_ABI_VERSION)
      throw Error(Error::Invalid, "the kernel follows version ", kernel->abi_version,
                  " of the calling convention, and this runtime version ",
                  TILEWIRE_KERNEL_ABI_VERSION, ". Compile it again.");
    if (kernel == nullptr || kernel->run == nullptr)
      throw Error(Error::Invalid, "the kernel to launch is null");
    return *kernel;
  }

  void run(const Launch &launch) const override;

  const CpuDriver &driver;
};

// The most threads that a launch from the calling thread should use. It reads the environment.
int launchThreads();

// The C API's status for the outcome of a launch.
inline TilewireLaunchStatus launchStatus(std::optional<Error::Kind> failure) {
  if (!failure)
    return TILEWIRE_LAUNCH_OK;
  return failure == Error::Invalid         ? TILEWIRE_LAUNCH_INVALID
         : failure == Error::ProgramFailed ? TILEWIRE_LAUNCH_PROGRAM_FAILED
         : failure == Error::JobFailed     ? TILEWIRE_LAUNCH_JOB_FAILED
         : failure == Error::Interrupted   ? TILEWIRE_LAUNCH_INTERRUPTED
                                           : TILEWIRE_LAUNCH_OUT_OF_RESOURCES;
}

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_CPU_DRIVER_H
