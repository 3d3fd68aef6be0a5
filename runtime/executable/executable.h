// A kernel that a driver has loaded, and the one way to launch it.

#ifndef TILEWIRE_RUNTIME_EXECUTABLE_EXECUTABLE_H
#define TILEWIRE_RUNTIME_EXECUTABLE_EXECUTABLE_H

#include "runtime/executable/signature.h"

#include <array>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>

namespace tilewire {

// What a kernel asks of the job and of the device.
struct Needs {
  // Its programs can wait for each other or for other PEs.
  bool canWait = false;
  // It has a barrier among all its programs, so a GPU must hold them all at once.
  bool allResident = false;
  // The sizes of job that it suits. The least is 0 for a kernel that does not ask for its PE.
  int64_t leastPes = 0, mostPes = 0;
};

// One launch. A driver ignores what means nothing to it.
struct Launch {
  [[nodiscard]] uint64_t programs() const { return uint64_t{1} * grid[0] * grid[1] * grid[2]; }

  // A kernel with no signature takes a grid, and a 64-bit slot for each argument.
  std::array<int32_t, 3> grid{1, 1, 1};
  const uint64_t *arguments = nullptr;
  // A kernel with a signature has its own grid, and takes its inputs and then its outputs.
  std::span<const TilewireMosaicArray> arrays = {};

  // These are for a CPU.
  int threads = 1;
  // Tells apart launches of one kernel and grid that may take different times, such as by a hash of
  // the integer arguments.
  uint64_t workload = 0;
  // Polled on the launching thread during a long launch. True ends the launch.
  bool (*interrupted)() = nullptr;
  // How long every started program may wait, while no more can start, before the launch fails.
  // The default is longer in a job, where the programs may be waiting for a late peer.
  std::optional<std::chrono::milliseconds> stallLimit = std::nullopt;

  // These are for a GPU.
  void *stream = nullptr;
  // The PEs that launch this kernel too, and are all that it waits for, if that is known.
  std::span<const int> team = {};
  // Triton packs the arguments of its own kernels, so it queues the function that it is given.
  const std::function<void(uintptr_t function)> *enqueue = nullptr;
};

class Executable {
public:
  virtual ~Executable() = default;

  // Null for a kernel that takes a grid and slots, whose caller vouches for their types.
  std::unique_ptr<Signature> signature;
  Needs needs;

private:
  friend void dispatch(const Executable &executable, const Launch &launch);

  // The driver's part of a launch that has passed the dispatcher's tests.
  virtual void run(const Launch &launch) const = 0;
};

// Launches on the calling thread's PE, once the arguments fit the signature and the job meets the
// needs. A CPU has run the kernel on return, and a GPU has queued it. Any thread may call this.
void dispatch(const Executable &executable, const Launch &launch);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_EXECUTABLE_EXECUTABLE_H
