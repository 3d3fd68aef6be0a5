#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_PROGRAM_RUNNER_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_PROGRAM_RUNNER_H

#include "runtime/driver/cpu/active_launch.h"

namespace tilewire {

// One thread's part in a launch. While it exists, it serves that thread's calls from compiled code.
class ProgramRunner {
public:
  explicit ProgramRunner(ActiveLaunch &launch);
  ProgramRunner(const ProgramRunner &) = delete;
  ProgramRunner &operator=(const ProgramRunner &) = delete;
  virtual ~ProgramRunner();

  // Null outside a launch.
  static ProgramRunner *ofThisThread();

  [[nodiscard]] virtual const TilewireProgram &program() const = 0;
  virtual void yield() = 0;
  // Leaves the running program without unwinding it: compiled code has no unwind tables.
  [[noreturn]] virtual void abandon() = 0;

  ActiveLaunch &launch;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_PROGRAM_RUNNER_H
