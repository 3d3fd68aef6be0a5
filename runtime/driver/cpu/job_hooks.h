// All that a launch knows about the job that it runs in. Without hooks, kernels run outside a job.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_JOB_HOOKS_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_JOB_HOOKS_H

#include "abi/kernel_abi.h"

#include <string>

namespace tilewire {

struct JobHooks {
  // The state of the calling thread's current PE, or null. Called once for each launch, on the
  // launching thread.
  TilewireState *(*currentState)();

  // Why waiting is pointless (a dead peer, an aborted job, a passed deadline), or an empty string.
  // Called about once a millisecond by each waiting thread, which may be any thread.
  std::string (*failure)(TilewireState *state);

  // Called on the launching thread once every thread has left a launch that failed. May be null.
  void (*launchFailed)(TilewireState *state) = nullptr;
};

// `hooks` must outlive every launch. Null removes them.
void setJobHooks(const JobHooks *hooks);

TilewireState *currentJobState();
std::string jobFailure(TilewireState *state);
void reportFailedLaunch(TilewireState *state);

// Whether some program has ended in the launch that the calling thread is running.
bool launchHasEndedProgram();

// False if, in the last 100 ms or so, a thread of a kernel that can wait has only computed, or its
// grid has moved on. Either may yet end the waits of its programs.
bool launchesAreIdle();

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_JOB_HOOKS_H
