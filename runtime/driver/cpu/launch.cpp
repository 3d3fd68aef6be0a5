#include "runtime/driver/checked/checked_runner.h"
#include "runtime/driver/cpu/active_launch.h"
#include "runtime/driver/cpu/direct_runner.h"
#include "runtime/driver/cpu/fiber_runner.h"
#include "runtime/driver/cpu/job_hooks.h"
#include "runtime/driver/cpu/launch_request.h"
#include "runtime/driver/cpu/program_runner.h"
#include "runtime/driver/cpu/thread_team.h"

#include <charconv>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

namespace tilewire {
namespace {

constexpr int kMaxThreads = 4096;
constexpr uint64_t kMaxPrograms = uint64_t{1} << 62;

thread_local std::string lastError;

// Turns an exception into a status and the thread's error text.
template <typename Action>
TilewireLaunchStatus guarded(Action action) noexcept {
  try {
    try {
      return action();
    } catch (const std::invalid_argument &error) {
      lastError = error.what();
      return TILEWIRE_LAUNCH_INVALID;
    } catch (const std::exception &error) {
      lastError = error.what();
    }
  } catch (const std::exception &) {
    lastError.clear();
  }
  return TILEWIRE_LAUNCH_OUT_OF_RESOURCES;
}

int threadCount() {
  const char *setting = std::getenv("TILEWIRE_NUM_THREADS");
  if (setting == nullptr || *setting == '\0')
    return defaultThreadCount();
  const char *end = setting + std::strlen(setting);
  int threads = 0;
  if (std::from_chars(setting, end, threads).ptr != end || threads < 1 || threads > kMaxThreads)
    throw std::invalid_argument("TILEWIRE_NUM_THREADS is `" + std::string(setting) +
                                "`, but must be a whole number from 1 to " +
                                std::to_string(kMaxThreads));
  return threads;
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
      lastError = active.takeMessage();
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

const char *tilewire_launch_error() { return tilewire::lastError.c_str(); }

int tilewire_launch_threads() {
  int threads = 0;
  tilewire::guarded([&] {
    threads = tilewire::threadCount();
    return TILEWIRE_LAUNCH_OK;
  });
  return threads;
}
