// A kernel that a driver has loaded, and the one way to launch it.

#ifndef TILEWIRE_RUNTIME_EXECUTABLE_EXECUTABLE_H
#define TILEWIRE_RUNTIME_EXECUTABLE_EXECUTABLE_H

#include "runtime/executable/signature.h"

namespace tilewire {

// What a kernel asks of the job and of the device.
struct Needs {
  // Its programs can wait for each other or for other PEs.
  bool canWait = false;
  // The sizes of job that it suits. The least is 0 for a kernel that does not ask for its PE.
  int64_t leastPes = 0, mostPes = 0;
  // The parameters of which it reaches other PEs' copies.
  std::vector<int64_t> symmetric;
};

// One launch. A driver ignores what means nothing on its device.
struct Launch {
  // The inputs and then the outputs.
  std::span<const TilewireMosaicArray> arrays = {};
  // The GPU's stream on which the launch is queued.
  void *stream = nullptr;
  // Polled on the launching thread while a CPU runs the kernel. True ends the launch.
  bool (*interrupted)() = nullptr;
};

class Executable {
public:
  Executable() = default;
  Executable(const Executable &) = delete;
  Executable &operator=(const Executable &) = delete;
  virtual ~Executable() = default;

  // What errors call an argument.
  [[nodiscard]] std::string describeArgument(size_t index) const;

  std::string name;
  Signature signature;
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
