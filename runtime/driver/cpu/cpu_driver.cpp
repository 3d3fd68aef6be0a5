#include "runtime/driver/cpu/cpu_driver.h"

#include "runtime/driver/cpu/program_runner.h"
#include "runtime/driver/cpu/thread_team.h"
#include "runtime/pe/current.h"

namespace tilewire {
namespace {

const TilewireKernel &checkDescriptor(const TilewireKernel *kernel) {
  if (kernel != nullptr && kernel->abi_version != TILEWIRE_KERNEL_ABI_VERSION)
    throw Error(Error::Invalid, "the kernel follows version ", kernel->abi_version,
                " of the calling convention, and this runtime version ",
                TILEWIRE_KERNEL_ABI_VERSION, ". Compile it again.");
  if (kernel == nullptr || kernel->run == nullptr)
    throw Error(Error::Invalid, "the kernel to launch is null");
  return *kernel;
}

} // namespace

void CpuDriver::run(ActiveLaunch &launch) const {
  if (launch.kernel.needs.canWait && launch.programs > 1)
    runOnFibers(launch);
  else
    runDirectly(launch);
}

CpuKernel::CpuKernel(const CpuDriver &driver, const TilewireKernel *descriptor,
                     std::span<const std::byte> code)
    : descriptor(checkDescriptor(descriptor)), code(code), driver(driver) {
  needs.canWait = (descriptor->flags & TILEWIRE_KERNEL_WAITS) != 0;
}

void CpuKernel::run(const Launch &launch) const {
  if (ProgramRunner::ofThisThread() != nullptr)
    throw Error(Error::Invalid, "a kernel cannot be launched from inside another");
  if (launch.programs() == 0)
    return;
  ActiveLaunch active(*this, launch, stateForLaunch());
  driver.run(active);
  if (!active.failed())
    return;
  // The programs that were inside a grid's barrier are gone, and must not count in the next one.
  if (active.state != nullptr)
    for (TilewireTeamSync &counters : active.state->reserved->sync)
      counters.grid_arrived = 0;
  throw active.error();
}

int launchThreads() {
  const std::optional<uint64_t> threads = env::kNumThreads.number();
  return threads ? static_cast<int>(*threads) : defaultThreadCount();
}

TilewireLaunchStatus launchStatus(std::optional<Error::Kind> failure) {
  if (!failure)
    return TILEWIRE_LAUNCH_OK;
  return failure == Error::Invalid         ? TILEWIRE_LAUNCH_INVALID
         : failure == Error::ProgramFailed ? TILEWIRE_LAUNCH_PROGRAM_FAILED
         : failure == Error::JobFailed     ? TILEWIRE_LAUNCH_JOB_FAILED
         : failure == Error::Interrupted   ? TILEWIRE_LAUNCH_INTERRUPTED
                                           : TILEWIRE_LAUNCH_OUT_OF_RESOURCES;
}

} // namespace tilewire
