// The C++ form of tilewire_launch, with the options that the Python binding needs.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_LAUNCH_REQUEST_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_LAUNCH_REQUEST_H

#include <tilewire/launch.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

namespace tilewire {

struct LaunchRequest {
  const TilewireKernel *kernel = nullptr;
  std::array<int32_t, 3> grid{1, 1, 1};
  const uint64_t *arguments = nullptr;
  int threads = 1;
  // Tells apart launches of one kernel and grid that may take different times, such as by a hash of
  // the integer arguments.
  uint64_t workload = 0;
  // Polled on the launching thread during a long launch. True ends the launch.
  bool (*interrupted)() = nullptr;
  // The kernel's machine code, if it is known to hold no lock. An interrupt can then stop a program
  // at any instruction there, and otherwise only where it waits or calls `stopIfInterrupted`.
  std::span<const std::byte> code = {};
  // How long every started program may wait, while no more can start, before the launch fails.
  // The default is longer in a job, where the programs may be waiting for a late peer.
  std::optional<std::chrono::milliseconds> stallLimit = std::nullopt;
};

// On failure, tilewire_launch_error() has the text.
TilewireLaunchStatus launch(const LaunchRequest &request) noexcept;

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_LAUNCH_REQUEST_H
