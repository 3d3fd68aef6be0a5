#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/driver/checked/checked_runner.h"
#include "runtime/driver/cpu/active_launch.h"
#include "runtime/driver/cpu/direct_runner.h"
#include "runtime/driver/cpu/fiber_runner.h"
#include "runtime/driver/cpu/job_hooks.h"
#include "runtime/driver/cpu/launch_request.h"
#include "runtime/driver/cpu/program_runner.h"
#include "runtime/driver/cpu/thread_team.h"

#include <stdexcept>
#include <string>

namespace tilewire {
namespace {

constexpr uint64_t kMaxPrograms = uint64_t{1} << 62;

// Turns an exception into a status and the thread's error text.
template <typename Action>
TilewireLaunchStatus guarded(Action action) noexcept {
  TilewireLaunchStatus status = TILEWIRE_LAUNCH_OK;
  if (const std::optional<Error::Kind> kind = catchError([&] { status = action(); }))
    return kind == Error::Invalid ? TILEWIRE_LAUNCH_INVALID : TILEWIRE_LAUNCH_OUT_OF_RESOURCES;
  return status;
}

int threadCount() {
  const std::optional<uint64_t> threads = env::kNumThreads.number();
  return threads ? static_cast<int>(*threads) : defaultThreadCount();
}

void checkKernel(const TilewireKernel *kernel) {
  if (kernel != nullptr && kernel->abi_version != TILEWIRE_KERNEL_ABI_VERSION)
    throw std::invalid_argument(
        "the kernel follows version " + std::to_string(kernel->abi_version) +
        " of the calling convention, and this runtime version " +
        std::to_string(TILEWIRE_KERNEL_ABI_VERSION) + ". Compile it again.");
  if (kernel == nullptr || kernel->run == nullptr)
    throw std::invalid_argument("the kernel to launch is null");
  if (ProgramRunner::ofThisThread() != nullptr)
    throw std::invalid_argument("a kernel cannot be launched from inside another");
}

uint64_t countPrograms(const std::array<int32_t, 3> &grid) {
  const auto refuse = [&](const char *why) {
    return std::invalid_argument("the grid (" + std::to_string(grid[0]) + ", " +
                                 std::to_string(grid[1]) + ", " + std::to_string(grid[2]) + ") " +
                                 why);
  };
  if (grid[0] < 0 || grid[1] < 0 || grid[2] < 0)
    throw refuse("has a negative size");
  uint64_t programs = static_cast<uint64_t>(grid[0]) * static_cast<uint64_t>(grid[1]);
  if (__builtin_mul_overflow(programs, static_cast<uint64_t>(grid[2]), &programs) ||
      programs > kMaxPrograms)
    throw refuse("has more than 2^62 programs");
  return programs;
}

} // namespace

TilewireLaunchStatus launch(const LaunchRequest &request) noexcept {
  return guarded([&] {
    checkKernel(request.kernel);
    const uint64_t programs = countPrograms(request.grid);
    if (programs == 0)
      return TILEWIRE_LAUNCH_OK;
    ActiveLaunch active(request, programs, currentJobState());
    if (check::isEnabled)
      check::runChecked(active);
    else if ((request.kernel->flags & TILEWIRE_KERNEL_WAITS) != 0 && programs > 1)
      runOnFibers(active);
    else
      runDirectly(active);
    if (active.failed()) {
      setLastError(active.takeMessage().c_str());
      reportFailedLaunch(active.state);
    }
    return active.status();
  });
}

} // namespace tilewire

TilewireLaunchStatus tilewire_launch(const TilewireKernel *kernel, int32_t grid_x, int32_t grid_y,
                                     int32_t grid_z, const uint64_t *arguments) {
  const int threads = tilewire_launch_threads();
  if (threads == 0)
    return TILEWIRE_LAUNCH_INVALID;
  return tilewire::launch({.kernel = kernel,
                           .grid = {grid_x, grid_y, grid_z},
                           .arguments = arguments,
                           .threads = threads});
}

const char *tilewire_launch_error() { return tilewire::lastError(); }

int tilewire_launch_threads() {
  int threads = 0;
  tilewire::guarded([&] {
    threads = tilewire::threadCount();
    return TILEWIRE_LAUNCH_OK;
  });
  return threads;
}
