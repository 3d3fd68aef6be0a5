// What the environment can change about a job.

#ifndef TILEWIRE_RUNTIME_BASE_SETTINGS_H
#define TILEWIRE_RUNTIME_BASE_SETTINGS_H

#include "runtime/base/network_settings.h"

#include <cstddef>
#include <cstdint>

namespace tilewire {

struct Settings {
  static constexpr uint64_t kSecond = 1'000'000'000;

  // What each PE can allocate. Zero shares the machine's memory among its PEs.
  size_t heapBytes = 0;
  // The longest that one wait may last, in nanoseconds.
  uint64_t timeout = 1800 * kSecond;
  // When `tilewire run --timeout` ends the job, on tilewire_program_clock().
  uint64_t deadline = UINT64_MAX;
  // The process of `tilewire run`, or 0.
  int supervisor = 0;
  // Whether a heap on GPUs has a multicast mapping too.
  bool multicast = false;
  NetworkSettings network;

  // A heap size other than 0 takes the place of the environment's.
  static Settings fromEnvironment(size_t heapBytes = 0);
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_SETTINGS_H
