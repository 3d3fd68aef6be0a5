// Starts a job's PEs, and ends them all as soon as one fails.

#ifndef TILEWIRE_RUNTIME_RUN_SUPERVISOR_H
#define TILEWIRE_RUNTIME_RUN_SUPERVISOR_H

#include <csignal>

namespace tilewire::run {

struct Job {
  int nPes;
  // In seconds, or 0 for none.
  double timeout;
  // Ends with a null.
  char **command;
  // The PEs stay in the user's process group, so that the terminal treats them as it would have.
  pid_t group;
  sigset_t signalMask;
};

inline constexpr int kLauncherDied = SIGUSR2;

// The signals that the supervisor takes by waiting, and that must be blocked when it starts.
// SIGUSR1 comes from a PE that aborts the job, and carries its status.
sigset_t supervisedSignals();

// Returns the job's exit status, once every process that it started is gone.
int supervise(const Job &job);

} // namespace tilewire::run

#endif // TILEWIRE_RUNTIME_RUN_SUPERVISOR_H
