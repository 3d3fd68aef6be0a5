// <tilewire/launch.h>.

#include "runtime/driver/select.h"

using namespace tilewire;

TilewireLaunchStatus tilewire_launch(const TilewireKernel *kernel, int32_t grid_x, int32_t grid_y,
                                     int32_t grid_z, const uint64_t *arguments) {
  return launchStatus(catchError([&] {
    dispatch(
        CpuKernel(hostDriver, kernel),
        {.grid = {grid_x, grid_y, grid_z}, .arguments = arguments, .threads = launchThreads()});
  }));
}

const char *tilewire_launch_error() { return lastError(); }

int tilewire_launch_threads() {
  int threads = 0;
  catchError([&] { threads = launchThreads(); });
  return threads;
}
